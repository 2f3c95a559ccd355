"""Finds an event's definition, and the message, signal, error or escalation that it refers to."""

from wakeful.expressions import Expression
from wakeful.formats.bpmn.document import Document
from wakeful.formats.bpmn.languages import feel_or_el, has_el, strict
from wakeful.formats.bpmn.vocabulary import EVENT_DEFINITIONS, attribute, is_event_scope, parts, setting
from wakeful.formats.xml import Element, tag_of, text_of

# For each kind of event: how a finding calls it, and the triggers that BPMN allows it.
_KINDS = {
    "startEvent": ("start", "none timer message signal conditional"),
    "endEvent": ("end", "none terminate error message signal escalation cancel compensate"),
    "intermediateCatchEvent": ("catch", "timer message signal conditional link"),
    "intermediateThrowEvent": ("throw", "none message signal escalation link compensate"),
    "boundaryEvent": ("boundary", "timer error message signal escalation conditional cancel compensate"),
}
_OF_AN_EVENT_SCOPE = "timer message signal conditional error escalation compensate"


def definitions_of(document: Document, event: Element) -> list[Element]:
    shared = (document.find(text_of(ref), *EVENT_DEFINITIONS) for ref in parts(event, "eventDefinitionRef"))
    return [*parts(event, *EVENT_DEFINITIONS), *(each for each in shared if each is not None)]


def trigger_of(definition: Element | None) -> str:
    return "none" if definition is None else tag_of(definition).removesuffix("EventDefinition")


def read_definition(document: Document, event: Element) -> tuple[str, Element]:
    """The trigger and its definition. The trigger may be `none`, or `refused`: the element is then the event."""
    definitions = definitions_of(document, event)
    trigger = trigger_of(next(iter(definitions), None))
    if len(definitions) < len(list(parts(event, *EVENT_DEFINITIONS, "eventDefinitionRef"))):
        document.report.error(event, "its eventDefinitionRef names no event definition")
    elif len(definitions) > 1:
        document.report.unsupported(event, "an event with several definitions")
    elif problem := _misplaced(event, trigger):
        document.report.error(event, problem)
    else:
        return trigger, definitions[0] if definitions else event
    return "refused", event


def _misplaced(event: Element, trigger: str) -> str | None:
    kind, allowed = _KINDS[tag_of(event)]
    scope = next(event.iterancestors())
    what = f"{'an' if trigger[0] == 'e' else 'a'} {trigger} {kind} event"
    if kind == "start" and is_event_scope(scope):
        allowed = _OF_AN_EVENT_SCOPE
        if trigger == "none":
            return "the start event of an event sub-process needs an event definition, such as a message"
    elif kind == "start" and trigger != "none" and tag_of(scope) != "process":
        return f"{what} is not allowed in an embedded sub-process"
    if trigger not in allowed.split():
        needs = f"a {kind} event needs an event definition, such as a timer"
        return needs if trigger == "none" else f"{what} is not allowed here"
    if (trigger, kind) == ("cancel", "end") and tag_of(scope) != "transaction":
        return f"{what} is allowed only in a transaction"
    return None


def message_name(document: Document, holder: Element) -> str:
    """Empty if the definition or the task refers to no message that has a name."""
    message = document.find(attribute(holder, "messageRef"), "message")
    return attribute(message, "name") or setting(holder, "messageExpression") or ""


def signal_name(document: Document, definition: Element) -> Expression | None:
    ref = attribute(definition, "signalRef")
    signal = document.find(ref, "signal")
    name = attribute(signal, "name") or setting(definition, "signalExpression") or setting(definition, "signalName")
    # jBPM writes the name itself in place of a reference.
    name = name or ("" if document.for_camunda_7 else ref)
    if not name:
        document.report.error(definition, "a signal event must refer to a signal that has a name")
        return None
    if signal is not None and setting(signal, "scope") == "processInstance":
        # Under a name of its own, it reaches only the instance that sends it.
        return strict(f"{name}@${{execution.processInstanceId}}")
    return feel_or_el(name)


def error_code(document: Document, definition: Element) -> str | None:
    ref = attribute(definition, "errorRef")
    error = document.find(ref, "error")
    code = ref if error is None else attribute(error, "errorCode")
    if has_el(code):
        document.report.warning(definition, f"the error code {code!r} is plain text, and is not evaluated")
    return code or None


def escalation_code(document: Document, definition: Element) -> str | None:
    ref = attribute(definition, "escalationRef")
    escalation = document.find(ref, "escalation")
    if ref and escalation is None:
        document.report.error(definition, f"there is no escalation with the id {ref!r}")
        return ref
    return attribute(escalation, "escalationCode") or None
