"""The Java methods and functions that models commonly call, done on plain values. Each module adds its own."""

from wakeful.expressions.java import basic_types, spin, times
from wakeful.expressions.java.tables import FUNCTIONS, METHODS, Method
from wakeful.expressions.java.variables import ENGINE_OBJECTS, VARIABLE_METHODS, VARIABLE_PREFIXES

__all__ = [
    "ENGINE_OBJECTS",
    "FUNCTIONS",
    "METHODS",
    "VARIABLE_METHODS",
    "VARIABLE_PREFIXES",
    "Method",
    "basic_types",
    "spin",
    "times",
]
