"""Reads what a catching event listens for."""

from typing import Literal

from msgspec.structs import replace

from wakeful.errors import ExpressionError
from wakeful.expressions import MISSING, Expression, as_text, evaluate, parse_cycle, parse_duration, parse_moment
from wakeful.expressions.time.cron import with_monday_first
from wakeful.formats.bpmn.definitions import error_code, escalation_code, message_name, signal_name
from wakeful.formats.bpmn.document import Document
from wakeful.formats.bpmn.languages import (
    feel_or_el,
    feel_or_text,
    handled,
    has_el,
    literal,
    plain_value,
    read_condition,
)
from wakeful.formats.bpmn.timers import read_timer
from wakeful.formats.bpmn.vocabulary import (
    SPIFF,
    ZEEBE,
    attribute,
    extension,
    extensions,
    id_of,
    is_true,
    part,
    setting,
)
from wakeful.formats.findings import line_of
from wakeful.formats.xml import Element, child, text_of
from wakeful.model import Catch, CatchEvent, Timer, Trigger

_CHANGES: tuple[Literal["create", "update", "delete"], ...] = ("create", "update", "delete")


def read_catch_event(
    document: Document, event: Element, trigger: str, definition: Element, boundary: str
) -> CatchEvent | None:
    """What sends a token to `boundary`: the event itself, or the event sub-process that it starts."""
    interrupting = is_true(event.get("cancelActivity", event.get("isInterrupting")), default=True)
    if trigger in ("error", "cancel") and not interrupting:
        if boundary == id_of(event):
            document.report.warning(event, f"this {trigger} boundary event always interrupts its activity")
        else:
            document.report.error(event, "an error start event must interrupt")
    if trigger == "cancel":
        return Catch(boundary=boundary, kind="cancel")
    if trigger in ("error", "escalation"):
        return _catch(document, trigger, definition, Catch(boundary=boundary), interrupting)
    awaited = read_awaited(document, event, trigger, definition)
    return replace(awaited, boundary=boundary, interrupting=interrupting) if awaited else None


def _catch(document: Document, trigger: str, definition: Element, catch: Catch, interrupting: bool) -> Catch:
    code = (error_code if trigger == "error" else escalation_code)(document, definition)
    if code and code.startswith("="):
        document.report.error(definition, f"the code that an event catches cannot be an expression ({code!r})")
    catch = replace(catch, code=code, code_variable=setting(definition, f"{trigger}CodeVariable"))
    if trigger == "escalation":
        return replace(catch, kind="escalation", interrupting=interrupting)
    message_variable = setting(definition, "errorMessageVariable")
    return replace(
        catch,
        code_variable=catch.code_variable or setting(definition, "errorVariableName"),
        message_variable=message_variable,
        null_if_blank=bool(message_variable),
    )


def read_awaited(document: Document, event: Element, trigger: str, definition: Element) -> Timer | Trigger | None:
    match trigger:
        case "timer":
            return read_timer(document, definition, id_of(event))
        case "message":
            message = read_message(document, event, definition)
            if message is None:
                document.report.error(definition, "a message event must refer to a message that has a name")
            return message
        case "signal":
            name = signal_name(document, definition)
            return Trigger(kind="broadcast", expression=name, line=line_of(definition)) if name else None
        case "conditional":
            return _condition(document, definition)
    return None


def read_message(document: Document, node: Element, holder: Element) -> Trigger | None:
    """`holder` has the messageRef: the definition of an event, or a receive task."""
    name = message_name(document, holder)
    if not name:
        return None
    key = _correlation_key(document, node, holder)
    return Trigger(kind="message", expression=feel_or_el(name), key=key, line=line_of(holder))


def _correlation_key(document: Document, node: Element, holder: Element) -> Expression | None:
    message = document.find(attribute(holder, "messageRef"), "message")
    if message is not None and (key := attribute(extension(message, ZEEBE, "subscription"), "correlationKey")):
        return feel_or_text(key)
    correlations = [
        each for at in dict.fromkeys((node, holder)) for each in extensions(at, SPIFF, "processVariableCorrelation")
    ]
    for extra in correlations[1:]:
        document.report.warning(extra, "a message has one key, so only the first correlation counts")
    if correlations and (code := text_of(child(correlations[0], "expression"))):
        return plain_value(code) or handled(document, node, "key", code)
    return None


def _condition(document: Document, definition: Element) -> Trigger | None:
    condition = read_condition(document, part(definition, "condition"))
    if condition is None:
        document.report.error(definition, "a conditional event needs a condition")
        return None
    written = setting(definition, "variableEvents") or ""
    changes = {change.strip() for change in written.split(",")} - {""}
    for unknown in sorted(changes.difference(_CHANGES)):
        document.report.warning(definition, f"{unknown!r} is none of the variable events create, update and delete")
    return Trigger(
        kind="condition",
        expression=condition,
        variable=setting(definition, "variableName"),
        changes=tuple(change for change in _CHANGES if change in changes),
        line=line_of(definition),
    )


def _start_timer(document: Document, event: Element, timer: Timer) -> Timer | None:
    """With its times worked out, as no instance is there yet to give them variables."""
    parsers = {"date": parse_moment, "duration": parse_duration, "cycle": parse_cycle, "repeat": parse_duration}
    times = {}
    try:
        for field, parse in parsers.items():
            if expression := getattr(timer, field):
                text = as_text(evaluate(expression, lambda _: MISSING))
                times[field] = literal(with_monday_first(text) if timer.monday_first else text)
                parse(times[field].text)
    except ExpressionError as error:
        document.report.warning(event, f"the timer does not fire, as its time must be known at deployment: {error}")
        return None
    return replace(timer, monday_first=False, counts_firings=False, **times)


def read_start_trigger(document: Document, event: Element, trigger: str, definition: Element) -> Trigger | Timer | None:
    """What starts an instance at a start event of a process."""
    awaited = read_awaited(document, event, trigger, definition)
    if isinstance(awaited, Timer):
        return _start_timer(document, event, awaited)
    if awaited is None:
        return None
    if awaited.kind == "condition":
        return awaited
    name = awaited.expression
    if awaited.kind == "message" and has_el(name.text):
        document.report.error(definition, f"the message of a start event cannot be an expression ({name.text!r})")
        return None
    try:
        return replace(awaited, expression=literal(as_text(evaluate(name, lambda _: MISSING))), key=None)
    except ExpressionError as error:
        document.report.error(definition, f"the name that starts a process must be known at deployment: {error}")
        return None
