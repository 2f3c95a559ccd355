"""Evaluates the expressions of a model."""

from functools import lru_cache
from typing import Any

from wakeful.errors import ExpressionError
from wakeful.expressions.coercion import as_boolean, as_text
from wakeful.expressions.compiler import Evaluator, compile_code, constant
from wakeful.expressions.expression import Dialect, Expression, Resolver
from wakeful.expressions.quoting import describe, quote
from wakeful.expressions.syntax import has_braces, split

# Besides our own refusals, what Python raises for a date out of range, a list used as a key,
# or a value that is nested without end.
_FAILURES = (ExpressionError, ArithmeticError, TypeError, ValueError, RecursionError)


def is_literal(expression: Expression) -> bool:
    """Whether the expression's value is simply its text."""
    return not has_braces(expression.text)


@lru_cache(maxsize=4096)
def compile_expression(expression: Expression) -> Evaluator:
    """Raises ExpressionError for bad syntax, and so does the result when evaluation fails."""
    if is_literal(expression):
        return constant(expression.text)
    strict = expression.dialect == Dialect.STRICT_EL
    parts = [
        constant(part) if isinstance(part, str) else compile_code(part, strict=strict)
        for part in split(expression.text)
    ]
    whole = parts[0] if len(parts) == 1 else _joined(parts)

    def evaluator(resolve: Resolver) -> Any:
        try:
            return whole(resolve)
        except _FAILURES as error:
            raise ExpressionError(f"cannot evaluate {quote(expression.text)}: {error}") from error

    return evaluator


def _joined(parts: list[Evaluator]) -> Evaluator:
    return lambda resolve: "".join([as_text(part(resolve)) for part in parts])


def evaluate(expression: Expression, resolve: Resolver) -> Any:
    return compile_expression(expression)(resolve)


def holds(expression: Expression, resolve: Resolver) -> bool:
    """Evaluates a condition. Plain EL also reads null and text as booleans; strict EL does not."""
    value = compile_expression(expression)(resolve)
    if value is True or value is False:
        return value
    if expression.dialect == Dialect.EL and (value is None or isinstance(value, str)):
        return as_boolean(value)
    raise ExpressionError(f"the condition {quote(expression.text)} gives {describe(value)}, not a boolean")
