"""EL's arithmetic, equality and ordering."""

import math
import operator
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation, Overflow
from typing import Any
from uuid import UUID

from wakeful.errors import ExpressionError
from wakeful.expressions.el.coercion import MAX_DIGITS, Number, as_boolean, as_decimal, as_number, as_text, is_number
from wakeful.expressions.quoting import describe
from wakeful.expressions.time.durations import parse_duration
from wakeful.expressions.time.instants import parse_moment

# Contexts of our own, so that no application's decimal settings change what a model computes.
_EXACT = Context(prec=MAX_DIGITS, traps=[Inexact, InvalidOperation, Overflow])
_QUOTIENT = Context(prec=34, rounding="ROUND_HALF_EVEN", traps=[InvalidOperation, Overflow])
_TOO_LARGE = 10**MAX_DIGITS
_OUT_OF_RANGE = "the result is out of range"


def add(left: Any, right: Any) -> Any:
    if isinstance(left, timedelta) and isinstance(right, date):
        return parse_moment(right) + left
    if isinstance(left, date) and isinstance(right, timedelta):
        return parse_moment(left) + right
    if isinstance(left, timedelta) and isinstance(right, timedelta):
        return left + right
    return _compute(left, right, operator.add, _EXACT.add)


def subtract(left: Any, right: Any) -> Any:
    if isinstance(left, date) and isinstance(right, date):
        return parse_moment(left) - parse_moment(right)
    if isinstance(left, date | timedelta) and isinstance(right, timedelta):
        return add(left, -right)
    return _compute(left, right, operator.sub, _EXACT.subtract)


def multiply(left: Any, right: Any) -> Number:
    return _compute(left, right, operator.mul, _EXACT.multiply)


def divide(left: Any, right: Any) -> Number:
    _refuse_zero(right)
    return _compute(left, right, operator.truediv, _QUOTIENT.divide)


def remainder(left: Any, right: Any) -> Number:
    _refuse_zero(right)
    return _compute(left, right, _remainder_with_sign_of_dividend, _EXACT.remainder)


def negate(value: Any) -> Number | timedelta:
    if isinstance(value, timedelta):
        return -value
    number = as_number(value)
    return _EXACT.minus(number) if isinstance(number, Decimal) else -number


def _refuse_zero(divisor: Any) -> None:
    if not as_number(divisor):
        raise ExpressionError("division by zero")


def _remainder_with_sign_of_dividend(dividend: float, divisor: float) -> float:
    rest = abs(dividend) % abs(divisor)
    return -rest if dividend < 0 else rest


def _compute(
    left: Any,
    right: Any,
    plain: Callable[[float, float], float],
    exact: Callable[[Decimal, Decimal], Decimal],
) -> Number:
    first, second = as_number(left), as_number(right)
    try:
        if isinstance(first, Decimal) or isinstance(second, Decimal):
            return exact(as_decimal(left), as_decimal(right))
        result = plain(first, second)
    except (DecimalException, OverflowError) as error:
        raise ExpressionError(_OUT_OF_RANGE) from error
    in_range = abs(result) < _TOO_LARGE if isinstance(result, int) else math.isfinite(result)
    if not in_range:
        raise ExpressionError(_OUT_OF_RANGE)
    return result


_ORDERED = (str, int, float, Decimal, date, timedelta)
_COMPARED_AS_THEY_ARE = frozenset({str, int, float, bool})


def equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is right
    first, second = _alike(left, right)
    return bool(first == second)


def ordered(relation: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    if left is None or right is None:
        # Null stands in no order to a value, but `null <= null` holds.
        return left is right and relation(0, 0)
    first, second = _alike(left, right)
    if not (isinstance(first, _ORDERED) and isinstance(second, _ORDERED)):
        raise ExpressionError(f"{describe(left)} and {describe(right)} have no order")
    return relation(first, second)


def same(left: Any, right: Any) -> bool:
    """Equality for `equals` and `contains`, which convert nothing but one kind of number to another."""
    if is_number(left) and is_number(right):
        return equal(left, right)
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _alike(left: Any, right: Any) -> tuple[Any, Any]:
    """Converts both sides to one type. The order of the cases is EL's, with times added."""
    if type(left) is type(right) and type(left) in _COMPARED_AS_THEY_ARE:
        return left, right
    if is_number(left) or is_number(right):
        first, second = as_number(left), as_number(right)
        if isinstance(first, Decimal) or isinstance(second, Decimal):
            return as_decimal(left), as_decimal(right)
        return first, second
    for kind, convert in _CONVERSIONS:
        if isinstance(left, kind) or isinstance(right, kind):
            return convert(left), convert(right)
    return left, right


def _as_timedelta(value: object) -> timedelta:
    duration = parse_duration(value)
    if duration.months or duration.business:
        raise ExpressionError(f"{describe(value)} has no fixed length to compare")
    return duration.delta


_CONVERSIONS: tuple[tuple[type, Callable[[Any], Any]], ...] = (
    (bool, as_boolean),
    (date, parse_moment),
    (timedelta, _as_timedelta),
    (UUID, lambda value: as_text(value).lower()),
    (str, as_text),
)
