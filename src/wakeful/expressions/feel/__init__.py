"""FEEL, as Camunda 8 evaluates it."""

from wakeful.expressions.feel.compiler import compile_feel

__all__ = ["compile_feel"]
