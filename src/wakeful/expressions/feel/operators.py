"""FEEL's comparisons, three-valued logic and arithmetic. What is not defined for its operands gives null."""

import operator
from collections.abc import Callable, Hashable, Iterable
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from wakeful.expressions.budget import spend, spend_on, spend_on_text
from wakeful.expressions.feel import numbers
from wakeful.expressions.feel.kinds import UNBOUNDED, Kind, Months, Range, kind_of
from wakeful.expressions.feel.temporal import instant, shifted
from wakeful.expressions.time.durations import add_months

_DAYS = frozenset({Kind.DATE, Kind.DATE_TIME})
_POINTS = _DAYS | {Kind.TIME}
_ORDERED = _POINTS | {Kind.NUMBER, Kind.STRING, Kind.DURATION, Kind.MONTHS}


def identity(value: Any) -> tuple[Kind, Any]:
    """Equal for equal values, hashable, and in order among values of one ordered kind."""
    spend(1)
    kind = kind_of(value)
    key: Hashable = value
    if kind is Kind.NUMBER:
        key = value if type(value) is int else numbers.exact(value)
    elif kind is Kind.STRING:
        spend_on(value)
    elif kind in _POINTS:
        key = instant(value)
    elif kind is Kind.LIST:
        key = tuple([identity(item) for item in value])
    elif kind is Kind.CONTEXT:
        key = frozenset([(name, identity(item)) for name, item in value.items()])
    elif kind is Kind.RANGE:
        key = (identity(value.start), identity(value.end), value.start_included, value.end_included)
    elif isinstance(value, UUID):
        return Kind.STRING, str(value)
    return kind, key


def equal(left: Any, right: Any) -> bool | None:
    if left is None or right is None:
        return left is right
    if kind_of(left) is kind_of(right) is Kind.LIST and len(left) != len(right):
        return False
    first, second = identity(left), identity(right)
    return first == second if first[0] is second[0] else None


def invert(value: Any) -> bool | None:
    return not value if isinstance(value, bool) else None


def ordered(relation: Callable[[Any, Any], bool], left: Any, right: Any) -> bool | None:
    if not have_order((left, right)):
        return None
    try:
        return bool(relation(identity(left)[1], identity(right)[1]))
    except ArithmeticError:
        # Not a number.
        return None


def have_order(values: Iterable[Any]) -> bool:
    kinds = set(map(kind_of, values))
    return len(kinds) == 1 and kinds <= _ORDERED


COMPARISONS: dict[str, Callable[[Any, Any], bool | None]] = {
    "=": equal,
    "!=": lambda left, right: invert(equal(left, right)),
    "<": partial(ordered, operator.lt),
    "<=": partial(ordered, operator.le),
    ">": partial(ordered, operator.gt),
    ">=": partial(ordered, operator.ge),
}


def combine(values: Iterable[Any], decisive: bool) -> bool | None:
    """`or` if true is decisive, `and` if false is. It reads no further than the value that decides."""
    outcome: bool | None = not decisive
    for value in values:
        if not isinstance(value, bool):
            outcome = None
        elif value == decisive:
            return decisive
    return outcome


def contains(items: Iterable[Any], sought: Any) -> bool:
    return identity(sought) in map(identity, items)


def passes(value: Any, test: Any) -> bool | None:
    """The meaning of `value in test`."""
    if isinstance(test, Range):
        above = test.start is UNBOUNDED or COMPARISONS[">=" if test.start_included else ">"](value, test.start)
        below = test.end is UNBOUNDED or COMPARISONS["<=" if test.end_included else "<"](value, test.end)
        return None if above is None or below is None else bool(above and below)
    if kind_of(test) is Kind.LIST:
        spend_on(test)
        ranges = (passes(value, item) for item in test if isinstance(item, Range))
        return contains(test, value) or any(ranges) or equal(value, test) is True
    return equal(value, test)


_Operation = Callable[[Any, Any], Any]
_Table = dict[tuple[Kind, Kind], _Operation]

_MICROSECOND = timedelta(microseconds=1)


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


_TABLES: dict[str, _Table] = {
    "+": _either_way(
        {
            (Kind.NUMBER, Kind.NUMBER): numbers.add,
            (Kind.STRING, Kind.STRING): _joined,
            (Kind.DURATION, Kind.DURATION): operator.add,
            (Kind.MONTHS, Kind.MONTHS): lambda left, right: Months(numbers.whole(left.count + right.count)),
            **{(kind, Kind.DURATION): shifted for kind in _POINTS},
            **{(kind, Kind.MONTHS): lambda day, months: add_months(day, months.count) for kind in _DAYS},
        }
    ),
    "-": {
        (Kind.NUMBER, Kind.NUMBER): numbers.subtract,
        (Kind.DURATION, Kind.DURATION): operator.sub,
        (Kind.MONTHS, Kind.MONTHS): lambda left, right: Months(numbers.whole(left.count - right.count)),
        **{(kind, kind): lambda left, right: instant(left) - instant(right) for kind in _POINTS},
        **{(kind, Kind.DURATION): lambda point, delta: shifted(point, -delta) for kind in _POINTS},
        **{(kind, Kind.MONTHS): lambda day, months: add_months(day, -months.count) for kind in _DAYS},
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
        (Kind.DURATION, Kind.DURATION): lambda left, right: numbers.divide(left // _MICROSECOND, right // _MICROSECOND),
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
