"""Checks of one part on its own: its expressions, its times and its names."""

from collections.abc import Callable, Iterator

from wakeful.errors import ExpressionError, InvalidArgument
from wakeful.expressions import (
    Dialect,
    Expression,
    compile_expression,
    is_literal,
    parse_cycle,
    parse_duration,
    parse_moment,
)
from wakeful.model.actions import Handle, Part, Request, Timer, Trigger
from wakeful.model.behaviours import Broadcast, CallProcess
from wakeful.model.process import Model, Node
from wakeful.values import check_name

MAX_ID = 1_600
"""In bytes. With the name of its process, it fits an entry of PostgreSQL's index."""
_WITHOUT_SYNTAX = (Dialect.TEXT, Dialect.HANDLER, Dialect.LIST, Dialect.MAP)


def unreadable(part: Part | Expression) -> Iterator[str]:
    """Why an expression or a time cannot be parsed. That fails only a token which comes to it."""
    try:
        if isinstance(part, Expression) and part.dialect not in _WITHOUT_SYNTAX:
            compile_expression(part)
    except ExpressionError as error:
        yield str(error)
    if isinstance(part, Timer):
        yield from _unreadable_times(part)


def _unreadable_times(timer: Timer) -> Iterator[str]:
    if timer.date is None and timer.duration is None and timer.cycle is None:
        yield "a timer needs a date, a duration or a cycle"
    parsers: list[tuple[Expression | None, Callable[[str], object]]] = [
        (timer.date, parse_moment),
        (timer.duration, parse_duration),
        (timer.cycle, parse_cycle),
        (timer.repeat, _check_repeat),
    ]
    for expression, parse in parsers:
        try:
            if expression is not None and is_literal(expression):
                parse(expression.text)
        except ExpressionError as error:
            yield str(error)


def _check_repeat(text: str) -> None:
    if not parse_duration(text).is_positive:
        raise ExpressionError(f"a timer must repeat after a positive duration, not {text!r}")


def bad_names(part: Part | Expression) -> Iterator[str]:
    """Why a name or a key could never be stored or bound."""
    match part:
        case Expression(dialect=Dialect.HANDLER):
            yield from _bad_name(part.text, "a handler's name", "an expression names no handler")
        case Handle():
            yield from _bad_name(part.name, "a handler's name", "an action names no handler")
        case Request(computed_service=None):
            yield from _bad_name(part.service, "a service's name", "a call names no service")
        case Trigger(kind="message"):
            yield from _bad_literal(part.expression, "a message's name", "a message has no name")
            yield from _bad_literal(part.key, "a correlation key")
        case Trigger(kind="broadcast", expression=name) | Broadcast(name=name):
            yield from _bad_literal(name, "a signal's name", "a signal has no name")
        case CallProcess():
            yield from _bad_literal(part.process, "a process's name", "a call names no process")
            yield from _bad_literal(part.key, "a business key")
        case Node() if len(part.id.encode(errors="replace")) > MAX_ID:
            yield f"an element's id may have up to {MAX_ID:,} bytes"
        case Model():
            yield from _bad_name(part.name, "a process's name", "the process has no name")
            yield from _bad_name(part.tag or "", "a version tag")


def _bad_literal(expression: Expression | None, what: str, if_blank: str = "") -> Iterator[str]:
    if expression is not None and is_literal(expression):
        yield from _bad_name(expression.text, what, if_blank)


def _bad_name(name: str, what: str, if_blank: str = "") -> Iterator[str]:
    try:
        if name.strip():
            check_name(name, what)
        elif if_blank:
            yield if_blank
    except InvalidArgument as error:
        yield str(error)
