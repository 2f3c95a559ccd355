"""EL's arithmetic operators."""

import math
import operator
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation, Overflow
from typing import Any

from wakeful.errors import ExpressionError
from wakeful.expressions.el.coercion import MOST_DIGITS, Number, as_decimal, as_number
from wakeful.expressions.time.instants import parse_moment

# Contexts of our own, so that no application's decimal settings change what a model computes.
_EXACT = Context(prec=MOST_DIGITS, traps=[Inexact, InvalidOperation, Overflow])
_QUOTIENT = Context(prec=34, rounding="ROUND_HALF_EVEN", traps=[InvalidOperation, Overflow])
_TOO_LARGE = 10**MOST_DIGITS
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
