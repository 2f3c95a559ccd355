"""Expressions and durations, compiled once."""

from wakeful.expressions.expression import MISSING, Dialect, Expression, Resolver

__all__ = ["MISSING", "Dialect", "Expression", "Resolver"]
