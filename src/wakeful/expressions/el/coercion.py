"""How EL turns a value into text, a boolean or a number."""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal

import isodate
import msgspec

from wakeful.errors import ExpressionError
from wakeful.expressions.quoting import describe
from wakeful.json_values import exact_number

Number = int | float | Decimal

MAX_DIGITS = 1000
"""No number read from text or computed is longer, so that no expression can run for long."""

_INTEGER = re.compile(r"[+-]?[0-9]+")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")


def as_text(value: object) -> str:
    """Null is empty, booleans are lower case, times are ISO 8601, lists and mappings are JSON."""
    try:
        match value:
            case str():
                return value
            case None:
                return ""
            case bool():
                return "true" if value else "false"
            case Decimal() if abs(value.adjusted()) < MAX_DIGITS:
                return format(value, "f")
            case date():
                return value.isoformat()
            case timedelta():
                return str(isodate.duration_isoformat(value))
            case bytes():
                return value.decode()
            case Mapping():
                return msgspec.json.encode(dict(value)).decode()
            case list() | tuple():
                return msgspec.json.encode(value).decode()
            case _:
                return str(value)
    except (ValueError, TypeError, RecursionError) as error:
        raise ExpressionError(f"{describe(value)} cannot be written as text: {error}") from error


def as_boolean(value: object) -> bool:
    if value is True or value is False:
        return value
    if value is None:
        return False
    if isinstance(value, str):
        return value.lower() == "true"
    raise ExpressionError(f"{describe(value)} is not a boolean")


def is_number(value: object) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool)


def as_number(value: object) -> Number:
    if isinstance(value, Number) and not isinstance(value, bool):
        return value
    if value is None or value == "":
        return 0
    if isinstance(value, str) and len(value) <= MAX_DIGITS and _NUMBER.fullmatch(value):
        return int(value) if _INTEGER.fullmatch(value) else exact_number(value)
    raise ExpressionError(f"{describe(value)} is not a number")


def as_decimal(value: object) -> Decimal:
    number = as_number(value)
    if isinstance(number, float):
        # Whoever wrote 0.1 meant 0.1, not the binary fraction nearest to it.
        return Decimal(value if isinstance(value, str) else repr(number))
    return Decimal(number)
