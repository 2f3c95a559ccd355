"""Reads execution listeners, task listeners, and the scripts that jBPM and Spiff run around a node."""

from collections.abc import Iterator

from msgspec.structs import replace

from wakeful.expressions import Expression
from wakeful.formats.bpmn.document import Document
from wakeful.formats.bpmn.expressions import is_computed
from wakeful.formats.bpmn.languages import (
    Code,
    bound_script,
    is_inline,
    read_fields,
    read_implementation,
    read_inline_script,
    source_of,
)
from wakeful.formats.bpmn.timers import read_timer
from wakeful.formats.bpmn.vendors import CAMUNDA, DROOLS, SPIFF, ZEEBE, extensions, setting
from wakeful.formats.bpmn.vocabulary import ACTIVITIES, LOOPS, part
from wakeful.formats.findings import line_of
from wakeful.formats.xml import Element, attribute, child, children, is_true, tag_of, text_of
from wakeful.model import AnyAction, Event, Handle, Listener, Loop, Timer

_OF_A_PROCESS = {"start": Event.PROCESS_START, "end": Event.PROCESS_END}
_OF_A_NODE = {"start": Event.NODE_ENTER, "end": Event.NODE_LEAVE}
_OF_A_LOOP = {"start": Event.LOOP_ENTER, "end": Event.LOOP_LEAVE}
_OF_A_TASK = {
    **dict.fromkeys(("create", "creating"), Event.TASK_CREATE),
    **dict.fromkeys(("assignment", "assigning"), Event.TASK_ASSIGN),
    **dict.fromkeys(("complete", "completing"), Event.TASK_END),
    **dict.fromkeys(("delete", "canceling"), Event.TASK_CANCEL),
}
_SCRIPTS = (
    (DROOLS, "onEntry-script", "start"),
    (DROOLS, "onExit-script", "end"),
    (SPIFF, "preScript", "start"),
    (SPIFF, "postScript", "end"),
)
_WAITING = (*ACTIVITIES, "intermediateCatchEvent", "eventBasedGateway")


def read_listeners(document: Document, element: Element, loop: Loop | None = None) -> tuple[Listener, ...]:
    events = _OF_A_PROCESS if tag_of(element) == "process" else _OF_A_NODE
    is_multi_instance = loop is not None and loop.condition is None
    if is_multi_instance:
        events = events | {"beforeAll": Event.LOOP_ENTER}
    listeners = []
    for listener, name in _declared(element, "executionListener"):
        if name == "beforeAll" and not is_multi_instance:
            document.report.error(listener, "only a multi-instance activity can have a listener on 'beforeAll'")
        elif name not in events:
            document.report.error(listener, "the event of this execution listener must be 'start' or 'end'")
        elif action := _action(document, listener, name):
            if isinstance(action, Handle) and listener.get("eventType") and tag_of(element) != "process":
                action = replace(action, writes="outside" if name == "end" else "inside")  # As Zeebe's jobs do.
            listeners.append(Listener(event=events[name], actions=(action,)))
            if is_multi_instance and document.for_activiti and name in _OF_A_LOOP:
                listeners.append(Listener(event=_OF_A_LOOP[name], actions=(action,)))
            # Camunda 7 also runs it when the activity is interrupted; Zeebe does not.
            if listener.get("event") == "end" and tag_of(element) in _WAITING:
                listeners.append(Listener(event=Event.NODE_CANCEL, actions=(action,)))
    marker = part(element, *LOOPS) if loop else None
    is_around = marker is not None and not is_true(setting(marker, "scriptsOnInstances", SPIFF))
    for vendor, tag, name in _SCRIPTS:
        event = (_OF_A_LOOP if is_around and vendor == SPIFF else events)[name]
        for script in extensions(element, vendor, tag):
            if text := text_of(script) or text_of(child(script, "script")):
                listeners.append(Listener(event=event, actions=(bound_script(document, script, name, text),)))
    return tuple(listeners)


def read_flow_actions(document: Document, flow: Element) -> tuple[AnyAction, ...]:
    """As in Camunda, every listener of a flow runs when it is taken, whatever event it names."""
    actions = (_action(document, listener, "take") for listener in extensions(flow, CAMUNDA, "executionListener"))
    return tuple(action for action in actions if action)


def read_task_listeners(document: Document, task: Element) -> tuple[tuple[Listener, ...], tuple[Timer, ...]]:
    listeners, timers = [], []
    for listener, name in _declared(task, "taskListener"):
        if name == "updating":
            document.report.warning(listener, "a task listener on 'updating' never runs: a task can only be assigned")
        elif name not in (*_OF_A_TASK, "all", "update", "timeout"):
            message = "the event of a task listener must be create, assignment, complete, update, delete or timeout"
            document.report.error(listener, message)
        elif (action := _action(document, listener, name)) is None:
            continue
        elif name == "timeout":
            timers += _timeout(document, listener, action)
        elif name == "update":
            listeners.append(Listener(event=Event.TASK_UPDATE, actions=(action,)))
        else:
            events = [*dict.fromkeys(_OF_A_TASK.values())] if name == "all" else [_OF_A_TASK[name]]
            if document.for_activiti and Event.TASK_CANCEL in events:
                events.append(Event.TASK_DELETE)
            listeners += [Listener(event=event, actions=(action,)) for event in events]
    return tuple(listeners), tuple(timers)


def _timeout(document: Document, listener: Element, action: Code) -> list[Timer]:
    definition, name = part(listener, "timerEventDefinition"), attribute(listener, "id")
    if definition is None or not name:
        document.report.error(listener, "a timeout listener needs an id and a timerEventDefinition")
        return []
    timer = read_timer(document, definition, name)
    return [replace(timer, actions=(action,))] if timer else []


def _declared(element: Element, tag: str) -> Iterator[tuple[Element, str]]:
    """Each listener, with the name of its event."""
    for listener in extensions(element, CAMUNDA, tag):
        yield listener, attribute(listener, "event")
    for holder in extensions(element, ZEEBE, f"{tag}s"):
        for listener in children(holder, tag):
            yield listener, attribute(listener, "eventType")


def _action(document: Document, listener: Element, role: str) -> Code | None:
    fields = read_fields(document, children(listener, "field"))
    code = _code(document, listener, role)
    if not isinstance(code, Handle):
        return code
    return replace(
        code,
        config={name: value for name, value in fields.items() if isinstance(value, str)},
        fields={name: value for name, value in fields.items() if isinstance(value, Expression)},
    )


def _code(document: Document, listener: Element, role: str) -> Code | None:
    if code := read_implementation(document, listener, role, attribute):
        return code
    if (script := child(listener, "script")) is not None:
        return _script(document, script, role)
    if job := attribute(listener, "type"):
        if is_computed(job):
            return bound_script(document, listener, role, job)
        return Handle(name=job, line=line_of(listener))
    document.report.error(listener, "a listener needs a class, a delegateExpression, an expression or a script")
    return None


def _script(document: Document, script: Element, role: str) -> Code | None:
    language = attribute(script, "scriptFormat") or attribute(script, "language")
    if not language:
        document.report.error(script, "a script needs a scriptFormat")
        return None
    if not is_inline(script):
        return bound_script(document, script, role, source_of(script))
    return read_inline_script(document, script, role, language, text_of(script)) if text_of(script) else None
