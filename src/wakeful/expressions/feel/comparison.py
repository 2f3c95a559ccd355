"""FEEL's equality, ordering and three-valued logic. Values of different types give null."""

import operator
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any
from uuid import UUID

from wakeful.expressions.budget import spend, spend_on
from wakeful.expressions.feel.kinds import UNBOUNDED, Kind, Range, kind_of
from wakeful.expressions.feel.numbers import exact
from wakeful.expressions.feel.temporal import instant

_POINTS = frozenset({Kind.DATE, Kind.TIME, Kind.DATE_TIME})
_ORDERED = _POINTS | {Kind.NUMBER, Kind.STRING, Kind.DURATION, Kind.MONTHS}


def identity(value: Any) -> tuple[Kind, Any]:
    """Equal for equal values, hashable, and in order among values of one ordered kind."""
    spend(1)
    kind = kind_of(value)
    key: Hashable = value
    if kind is Kind.NUMBER:
        key = value if type(value) is int else exact(value)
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
