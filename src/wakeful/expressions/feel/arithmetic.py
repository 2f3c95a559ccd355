"""FEEL's arithmetic. An operation that is not defined for its operands gives null."""

import operator
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from wakeful.expressions.budget import spend_on_text
from wakeful.expressions.el.coercion import Number
from wakeful.expressions.feel import numbers
from wakeful.expressions.feel.kinds import Kind, Months, kind_of
from wakeful.expressions.feel.temporal import instant, months_later, shifted

_Operation = Callable[[Any, Any], Any]
_Table = dict[tuple[Kind, Kind], _Operation]

_MICROSECOND = timedelta(microseconds=1)
_DAYS = (Kind.DATE, Kind.DATE_TIME)
_POINTS = (*_DAYS, Kind.TIME)


def _joined(left: str, right: str) -> str:
    spend_on_text(len(left) + len(right))
    return left + right


def _scaled_duration(scale: _Operation) -> _Operation:
    return lambda delta, number: numbers.whole(scale(delta // _MICROSECOND, number)) * _MICROSECOND


def _scaled_months(scale: _Operation) -> _Operation:
    return lambda months, number: Months(numbers.whole(scale(months.count, number)))


def _either_way(table: _Table) -> _Table:
    def swapped(operation: _Operation) -> _Operation:
        return lambda left, right: operation(right, left)

    return {(second, first): swapped(operation) for (first, second), operation in table.items()} | table


def _ratio(left: timedelta, right: timedelta) -> Number:
    return numbers.divide(left // _MICROSECOND, right // _MICROSECOND)


_TABLES: dict[str, _Table] = {
    "+": _either_way(
        {
            (Kind.NUMBER, Kind.NUMBER): numbers.add,
            (Kind.STRING, Kind.STRING): _joined,
            (Kind.DURATION, Kind.DURATION): operator.add,
            (Kind.MONTHS, Kind.MONTHS): lambda left, right: Months(numbers.whole(left.count + right.count)),
            **{(kind, Kind.DURATION): shifted for kind in _POINTS},
            **{(kind, Kind.MONTHS): lambda day, months: months_later(day, months.count) for kind in _DAYS},
        }
    ),
    "-": {
        (Kind.NUMBER, Kind.NUMBER): numbers.subtract,
        (Kind.DURATION, Kind.DURATION): operator.sub,
        (Kind.MONTHS, Kind.MONTHS): lambda left, right: Months(numbers.whole(left.count - right.count)),
        **{(kind, kind): lambda left, right: instant(left) - instant(right) for kind in _POINTS},
        **{(kind, Kind.DURATION): lambda point, delta: shifted(point, -delta) for kind in _POINTS},
        **{(kind, Kind.MONTHS): lambda day, months: months_later(day, -months.count) for kind in _DAYS},
    },
    "*": _either_way(
        {
            (Kind.NUMBER, Kind.NUMBER): numbers.multiply,
            (Kind.DURATION, Kind.NUMBER): _scaled_duration(numbers.multiply),
            (Kind.MONTHS, Kind.NUMBER): _scaled_months(numbers.multiply),
        }
    ),
    "/": {
        (Kind.NUMBER, Kind.NUMBER): numbers.divide,
        (Kind.DURATION, Kind.NUMBER): _scaled_duration(numbers.divide),
        (Kind.MONTHS, Kind.NUMBER): _scaled_months(numbers.divide),
        (Kind.DURATION, Kind.DURATION): _ratio,
        (Kind.MONTHS, Kind.MONTHS): lambda left, right: numbers.divide(left.count, right.count),
    },
    "**": {(Kind.NUMBER, Kind.NUMBER): numbers.power},
}


def calculate(sign: str, left: Any, right: Any) -> Any:
    operation = _TABLES[sign].get((kind_of(left), kind_of(right)))
    try:
        return operation(left, right) if operation else None
    except (ArithmeticError, ValueError):
        # Division by zero, or a date outside the calendar.
        return None


def negate(value: Any) -> Any:
    return calculate("*", value, -1)
