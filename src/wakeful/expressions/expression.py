"""An expression as a model stores it."""

from collections.abc import Callable
from enum import Enum, StrEnum
from typing import Any, Final

from msgspec import Struct


class Dialect(StrEnum):
    EL = "el"
    """An unknown name is null, as in jBPM."""
    STRICT_EL = "strict-el"
    """An unknown name is an error, as in Camunda, except in `empty x`, `x == void` and `x != void`."""


class Expression(Struct, frozen=True, omit_defaults=True):
    """Text with `#{...}` or `${...}` parts. Text outside the braces is literal."""

    text: str
    dialect: Dialect = Dialect.EL


class Missing(Enum):
    MISSING = "missing"


MISSING: Final = Missing.MISSING

Resolver = Callable[[str], Any]
"""Gives the value of a name, or MISSING."""
