"""What an expression asks of its resolver: a variable, the time, or a handler's value."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from wakeful.errors import ExpressionError
from wakeful.expressions.expression import ASK, BOUND, FACT, MISSING, NOW, Resolver
from wakeful.expressions.quoting import quote
from wakeful.expressions.time.instants import parse_moment

Evaluator = Callable[[Resolver], Any]


class Compiled(NamedTuple):
    evaluator: Evaluator
    asked: tuple[str, ...] = ()


class HandlerFailed(Exception):
    """Carries what a handler raised past the code that blames failures on the expression."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def ask(resolve: Resolver, name: str, arguments: list[Any]) -> Any:
    handler = resolve(ASK)
    if handler is MISSING:
        raise ExpressionError(f"the handler {quote(name)} cannot be asked here")
    try:
        return handler(name, arguments)
    except Exception as error:
        raise HandlerFailed(error) from error


def is_bound(resolve: Resolver, name: str) -> bool:
    knows = resolve(BOUND)
    return knows is not MISSING and bool(knows(name))


def variable(resolve: Resolver, name: str) -> Any:
    """MISSING for all but a variable, whatever else the resolver knows by that name."""
    value = MISSING if name.startswith("\n") else resolve(name)
    if value is MISSING:
        return MISSING
    is_fact = resolve(FACT)
    return MISSING if is_fact is not MISSING and is_fact(name) else value


def current_time(resolve: Resolver) -> datetime:
    now = resolve(NOW)
    if now is MISSING:
        raise ExpressionError("the time is not known here")
    return parse_moment(now)


def constant(value: Any) -> Evaluator:
    return lambda resolve: value


def asked_by(parts: Iterable[Compiled]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for part in parts for name in part.asked))
