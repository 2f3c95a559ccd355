"""java.lang.Number and Boolean, and what tests a BigDecimal."""

from decimal import Decimal

from wakeful.expressions.el.coercion import as_decimal
from wakeful.expressions.java.tables import as_integer, methods, sign

NUMBERS = (int, float, Decimal)

methods(NUMBERS, 0, intValue=as_integer, longValue=as_integer, doubleValue=float, floatValue=float)
methods(NUMBERS, 0, signum=lambda number: sign(number, 0))
methods(NUMBERS, 1, compareTo=lambda number, other: sign(as_decimal(number), as_decimal(other)))
methods((bool,), 0, booleanValue=bool)
