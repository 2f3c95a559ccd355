"""Refuses events that compete for the same thing in the same place, as Camunda 7 does."""

from collections.abc import Iterable

from wakeful.formats.bpmn.document import Document
from wakeful.formats.bpmn.vocabulary import BPMN, attribute, id_of, parts
from wakeful.formats.xml import Element, tag_of
from wakeful.model import Catch, CatchEvent, Trigger

_NOUNS = {"message": "message", "broadcast": "signal", "condition": "condition"}


def check_triggers(
    document: Document, at: Element, catch_events: Iterable[CatchEvent], *, starting: bool = False
) -> None:
    seen = set()
    for trigger in catch_events:
        if isinstance(trigger, Trigger) and (starting or trigger.kind != "condition"):
            key = (trigger.kind, trigger.expression.source or trigger.expression.text)
            if key in seen:
                events = "start events" if starting else "events"
                document.report.error(at, f"two {events} here wait for the {_NOUNS[trigger.kind]} {key[1]!r}")
            seen.add(key)


def check_catches(document: Document, at: Element, catch_events: Iterable[CatchEvent]) -> None:
    """For the boundary events of one activity, or the event sub-processes of one scope."""
    catches = [catch_event for catch_event in catch_events if isinstance(catch_event, Catch)]
    if sum(catch.kind == "cancel" for catch in catches) > 1:
        document.report.error(at, "a transaction can have only one cancel boundary event")
    codes = [catch.code for catch in catches if catch.kind == "escalation"]
    if len(set(codes)) < len(codes) or (None in codes and len(codes) > 1 and document.for_camunda_7):
        document.report.error(at, "two events here catch the same escalation")


def check_root_elements(document: Document, root: Element) -> None:
    if not document.for_camunda_7:
        return
    for element in parts(root, "error", "escalation"):
        if not id_of(element):
            document.report.error(element, f"an {tag_of(element)} needs an id")
    if next(root.iter(f"{{{BPMN}}}signalEventDefinition"), None) is None:
        return
    names = set()
    for signal in parts(root, "signal"):
        name = attribute(signal, "name")
        if not id_of(signal) or not name:
            document.report.error(signal, "a signal needs an id and a name")
        elif name in names:
            document.report.error(signal, f"two signals are called {name!r}")
        names.add(name)
