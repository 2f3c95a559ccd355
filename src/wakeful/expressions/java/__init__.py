"""The Java methods and functions that models commonly call, done on plain values. Each module adds its own."""

from wakeful.expressions.java import spin, times
from wakeful.expressions.java.tables import (
    ENGINE_OBJECTS,
    FUNCTIONS,
    METHODS,
    VARIABLE_METHODS,
    VARIABLE_PREFIXES,
    Method,
)

__all__ = [
    "ENGINE_OBJECTS",
    "FUNCTIONS",
    "METHODS",
    "VARIABLE_METHODS",
    "VARIABLE_PREFIXES",
    "Method",
    "spin",
    "times",
]
