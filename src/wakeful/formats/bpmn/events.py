"""Reads what an event does when a token arrives at it."""

from msgspec.structs import replace

from wakeful.formats.bpmn.calls import read_transfers
from wakeful.formats.bpmn.catch_events import read_awaited, read_start_trigger
from wakeful.formats.bpmn.definitions import error_code, escalation_code, signal_name
from wakeful.formats.bpmn.document import Document, Target
from wakeful.formats.bpmn.languages import feel, strict
from wakeful.formats.bpmn.services import read_service
from wakeful.formats.bpmn.vocabulary import ACTIVITIES, WAKEFUL, attribute, is_event_scope, is_true, reference, setting
from wakeful.formats.xml import Element, tag_of
from wakeful.model import (
    Await,
    Behaviour,
    Broadcast,
    Compensate,
    Copy,
    End,
    Event,
    Node,
    Pass,
    Sleep,
    Start,
    Throw,
    Timer,
    Transfer,
)


def read_event(document: Document, event: Element, node: Node, trigger: str, definition: Element) -> Node:
    """Of any event but a boundary event, which has its effect on its host."""
    if tag_of(event) == "startEvent":
        at_top = tag_of(next(event.iterancestors())) == "process"
        started_by = read_start_trigger(document, event, trigger, definition) if at_top else None
        start = Start(timer=started_by) if isinstance(started_by, Timer) else Start(trigger=started_by)
        return replace(node, behaviour=start)
    if tag_of(event) == "intermediateCatchEvent":
        awaited = read_awaited(document, event, trigger, definition)
        if isinstance(awaited, Timer):
            return replace(node, behaviour=Sleep(timer=awaited))
        return replace(node, behaviour=Await(kind=awaited.kind), triggers=(awaited,)) if awaited else node
    if trigger == "message":
        if sending := read_service(document, event, node, definition):
            return sending
        document.report.warning(event, "the event sends nothing: it names no topic, job type, class or expression")
    # With no flows a Pass ends its token too, but leaves first, and so has outputs.
    plain = End() if tag_of(event) == "endEvent" and not node.outputs else Pass()
    behaviour = _thrown(document, event, trigger, definition) or plain
    if isinstance(behaviour, End) or (isinstance(behaviour, Throw) and not behaviour.escalates):
        node = _never_left(node)
    return replace(node, behaviour=behaviour)


def _never_left(node: Node) -> Node:
    """The token ends inside the node, so its outputs and end listeners go before that."""
    is_heard = any(listener.event == Event.NODE_LEAVE for listener in node.listeners)
    return replace(node, leaves_early=is_heard or bool(node.outputs))


def _thrown(document: Document, event: Element, trigger: str, definition: Element) -> Behaviour | None:
    match trigger:
        case "terminate":
            return End(ends="instance" if is_true(setting(definition, "terminateAll")) else "scope")
        case "error" | "escalation":
            return _throw(document, trigger, definition)
        case "signal":
            name = signal_name(document, definition)
            # Zeebe sends the event's own variables, which its input mappings make.
            own = (Transfer(local=True),) if document.target is Target.ZEEBE else ()
            return Broadcast(name=name, variables=own + read_transfers(document, definition, "in")) if name else None
        case "compensate":
            return _compensate(document, event, definition)
        case "cancel":
            return Compensate(cancels=True)
    return None


def _throw(document: Document, trigger: str, definition: Element) -> Throw | None:
    code = (error_code if trigger == "error" else escalation_code)(document, definition)
    if code is None:
        document.report.error(definition, f"the event must refer to an {trigger} that has an {trigger}Code")
        return None
    error = document.find(attribute(definition, "errorRef"), "error")
    message = None if error is None else setting(error, "errorMessage")
    names = (setting(definition, "data", WAKEFUL) or "").replace(",", " ").split()
    return Throw(
        code=code,
        message=strict(message) if message else None,
        computed_code=feel(code) if code.startswith("=") else None,
        escalates=trigger == "escalation",
        data=(Transfer(mappings=tuple(Copy(source=(name,), target=(name,)) for name in names)),) if names else (),
    )


def _compensate(document: Document, event: Element, definition: Element) -> Compensate:
    if not is_true(definition.get("waitForCompletion"), default=True):
        document.report.warning(definition, "the event always waits for the compensation to end")
    name = reference(definition, "activityRef")
    if not name:
        return Compensate()
    activity, scope = document.find(name, *ACTIVITIES), next(event.iterancestors())
    scopes = (scope, scope.getparent()) if is_event_scope(scope) else (scope,)
    if activity is None or activity.getparent() not in scopes:
        document.report.error(definition, f"it compensates {name!r}, which is no activity of its scope")
        return Compensate()
    return Compensate(activity=name)
