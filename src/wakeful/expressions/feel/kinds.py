"""FEEL's types, and the Python values that stand for them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from functools import cache
from typing import Any


class Kind(StrEnum):
    NULL = "null"
    BOOLEAN = "boolean"
    NUMBER = "number"
    STRING = "string"
    DATE = "date"
    TIME = "time"
    DATE_TIME = "date and time"
    DURATION = "days and time duration"
    MONTHS = "years and months duration"
    LIST = "list"
    CONTEXT = "context"
    RANGE = "range"
    FUNCTION = "function"
    OTHER = "other"


@dataclass(frozen=True, slots=True, order=True)
class Months:
    count: int


@dataclass(frozen=True, slots=True)
class Range:
    start: Any
    end: Any
    start_included: bool
    end_included: bool


UNBOUNDED = object()
"""The missing end of a range such as `< 5`."""


@dataclass(frozen=True, slots=True)
class Function:
    parameters: tuple[str, ...]
    apply: Callable[[list[Any]], Any]


# A subclass stands before its base.
_KINDS: tuple[tuple[type | tuple[type, ...], Kind], ...] = (
    (type(None), Kind.NULL),
    (bool, Kind.BOOLEAN),
    ((int, float, Decimal), Kind.NUMBER),
    (str, Kind.STRING),
    (datetime, Kind.DATE_TIME),
    (date, Kind.DATE),
    (time, Kind.TIME),
    (timedelta, Kind.DURATION),
    (Months, Kind.MONTHS),
    ((list, tuple), Kind.LIST),
    (Mapping, Kind.CONTEXT),
    (Range, Kind.RANGE),
    (Function, Kind.FUNCTION),
)


def kind_of(value: Any) -> Kind:
    python_type: type = type(value)
    return _kind_of_type(python_type)


@cache
def _kind_of_type(python_type: type) -> Kind:
    return next((kind for types, kind in _KINDS if issubclass(python_type, types)), Kind.OTHER)
