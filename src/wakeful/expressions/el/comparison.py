"""EL's equality and ordering."""

from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from wakeful.errors import ExpressionError
from wakeful.expressions.el.coercion import as_boolean, as_decimal, as_number, as_text, is_number
from wakeful.expressions.quoting import describe
from wakeful.expressions.time.durations import parse_duration
from wakeful.expressions.time.instants import parse_moment

_ORDERED = (str, int, float, Decimal, date, timedelta)
_COMPARED_AS_THEY_ARE = frozenset({str, int, float, bool})


def equal(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is right
    first, second = _alike(left, right)
    return bool(first == second)


def unequal(left: Any, right: Any) -> bool:
    return not equal(left, right)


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
