"""Reads BPMN events: their definitions, timers and errors."""

from wakeful.formats.bpmn.audit import Audit
from wakeful.formats.bpmn.code import formal_text, has_el, strict
from wakeful.formats.bpmn.vocabulary import (
    EVENT_DEFINITIONS,
    has_part,
    id_of,
    is_true,
    parts,
    reference,
    setting,
)
from wakeful.formats.markup import Element, tag_of
from wakeful.formats.report import Report, line_of
from wakeful.model import Behaviour, Catch, End, Pass, Sleep, Start, Throw, Timer

# For each kind of event: how a finding calls it, and the triggers that BPMN allows it.
_KINDS = {
    "startEvent": ("start", "none timer message signal conditional"),
    "endEvent": ("end", "none terminate error message signal escalation cancel compensate"),
    "intermediateCatchEvent": ("catch", "timer message signal conditional link"),
    "intermediateThrowEvent": ("throw", "none message signal escalation link compensate"),
    "boundaryEvent": ("boundary", "timer error message signal escalation conditional cancel compensate"),
}
_SUPPORTED = {
    "startEvent": ("none",),
    "endEvent": ("none", "terminate", "error"),
    "intermediateCatchEvent": ("timer",),
    "intermediateThrowEvent": ("none",),
    "boundaryEvent": ("timer", "error"),
}
_PLAIN: dict[str, Behaviour] = {"startEvent": Start(), "endEvent": End()}


def trigger_of(event: Element) -> str:
    definition = next(parts(event, *EVENT_DEFINITIONS), None)
    return "none" if definition is None else tag_of(definition).removesuffix("EventDefinition")


class EventReader:
    def __init__(self, errors: dict[str, Element], audit: Audit, report: Report) -> None:
        self._errors = errors
        self._audit = audit
        self._report = report

    def behaviour(self, event: Element) -> Behaviour:
        """Of any event but a boundary event, which has its effect on its host."""
        definition = self._definition(event)
        if definition is None:
            return _PLAIN.get(tag_of(event), Pass())
        match trigger_of(event):
            case "terminate":
                return End(ends="instance" if is_true(setting(definition, "terminateAll")) else "scope")
            case "error":
                return self._throw(definition)
            case _:
                timer = self._timer(event, definition)
                return Sleep(timer=timer) if timer else Pass()

    def guard(self, boundary: Element) -> Timer | Catch | None:
        definition = self._definition(boundary)
        if definition is None:
            return None
        if trigger_of(boundary) == "timer":
            return self._timer(boundary, definition)
        if not is_true(boundary.get("cancelActivity"), default=True):
            self._report.warning(boundary, "an error boundary event always interrupts its activity")
        return Catch(
            boundary=id_of(boundary),
            code=self._error_code(definition),
            code_variable=setting(definition, "errorCodeVariable"),
            message_variable=setting(definition, "errorMessageVariable"),
        )

    def _definition(self, event: Element) -> Element | None:
        """The event's definition. None if it has none, or one that gets an error."""
        definitions = list(parts(event, *EVENT_DEFINITIONS))
        tag, trigger = tag_of(event), trigger_of(event)
        kind, allowed = _KINDS[tag]
        what = f"{'an' if trigger[0] == 'e' else 'a'} {trigger} {kind} event"
        holder = event.getparent()
        if has_part(event, "eventDefinitionRef"):
            self._report.unsupported(event, "<eventDefinitionRef>")
        elif len(definitions) > 1:
            self._report.unsupported(event, "an event with several definitions")
        elif trigger == "none" and trigger not in allowed.split():
            self._report.error(event, f"a {kind} event needs an event definition, such as a timer")
        elif trigger not in allowed.split():
            self._report.error(event, f"{what} is not allowed here")
        elif kind == "start" and definitions and holder is not None and tag_of(holder) != "process":
            self._report.error(event, f"{what} is not allowed in an embedded sub-process")
        elif trigger == "cancel" and kind == "end" and holder is not None and tag_of(holder) != "transaction":
            self._report.error(event, f"{what} is allowed only in a transaction")
        elif trigger not in _SUPPORTED[tag]:
            self._report.unsupported(event, what)
        elif definitions:
            self._audit.inspect(definitions[0])
            return definitions[0]
        return None

    def _timer(self, event: Element, definition: Element) -> Timer | None:
        texts = {
            tag_of(time): formal_text(time, self._report)
            for time in parts(definition, "timeDate", "timeDuration", "timeCycle")
        }
        if None in texts.values():
            return None
        times = {tag: strict(text) for tag, text in texts.items() if text}
        if len(times) != 1:
            self._report.error(definition, "a timer needs exactly one of timeDate, timeDuration and timeCycle")
            return None
        cycle = times.get("timeCycle")
        if cycle and not has_el(cycle.text) and len(cycle.text.split()) >= 5:
            self._report.unsupported(definition, f"a cron expression as a cycle ({cycle.text!r})")
            return None
        name, on_boundary = id_of(event), tag_of(event) == "boundaryEvent"
        return Timer(
            name=name,
            date=times.get("timeDate"),
            duration=times.get("timeDuration"),
            cycle=cycle,
            boundary=name if on_boundary else None,
            interrupting=not on_boundary or is_true(event.get("cancelActivity"), default=True),
            line=line_of(definition),
        )

    def _throw(self, definition: Element) -> Behaviour:
        code = self._error_code(definition)
        if code is None:
            self._report.error(definition, "an error end event must refer to an error that has an errorCode")
            return End()
        error = self._errors.get(reference(definition, "errorRef"))
        message = None if error is None else setting(error, "errorMessage")
        return Throw(code=code, message=strict(message) if message else None)

    def _error_code(self, definition: Element) -> str | None:
        error = self._errors.get(reference(definition, "errorRef"))
        code = (definition.get("errorRef", "") if error is None else error.get("errorCode", "")).strip()
        if has_el(code) or code.startswith("="):
            self._report.unsupported(definition, f"an expression as an error code ({code!r})")
        return code or None
