"""Reads a process or a sub-process, with all that it holds."""

from dataclasses import dataclass, field
from typing import TypeVar

from msgspec.structs import replace

from wakeful.formats.bpmn.catch_events import read_catch_event
from wakeful.formats.bpmn.conflicts import check_catches, check_triggers
from wakeful.formats.bpmn.document import Document, Target
from wakeful.formats.bpmn.flows import read_flows
from wakeful.formats.bpmn.nodes import read_node
from wakeful.formats.bpmn.unsupported import inspect
from wakeful.formats.bpmn.vocabulary import CONTAINERS, id_of, is_event_scope, parts
from wakeful.formats.bpmn.wiring import Wiring
from wakeful.formats.findings import line_of
from wakeful.formats.xml import Element, tag_of
from wakeful.model import Catch, CatchEvent, Compensate, Flow, Model, Node, Pass, Scope, Timer, Trigger

_Owner = TypeVar("_Owner", Node, Model)

_UNSUPPORTED = {"adHocSubProcess": "an ad-hoc sub-process", "complexGateway": "a complex gateway"}


@dataclass(slots=True)
class Content:
    """What a scope holds."""

    wiring: Wiring
    nodes: list[Node] = field(default_factory=list)
    catch_events: list[CatchEvent] = field(default_factory=list)
    """Those that start its event sub-processes."""
    compensation: str | None = None


def with_catch_events(owner: _Owner, catch_events: list[CatchEvent]) -> _Owner:
    return replace(
        owner,
        timers=owner.timers + tuple(catch_event for catch_event in catch_events if isinstance(catch_event, Timer)),
        triggers=owner.triggers
        + tuple(catch_event for catch_event in catch_events if isinstance(catch_event, Trigger)),
        catches=owner.catches + tuple(catch_event for catch_event in catch_events if isinstance(catch_event, Catch)),
    )


def read_content(document: Document, scope: Element, parent: str | None) -> Content:
    content = Content(Wiring(document, scope))
    wiring = content.wiring
    for element in (*parts(scope, "sequenceFlow"), *(definition for _, definition in wiring.definitions.values())):
        inspect(document, element)
    for element in wiring.elements:
        name, tag = id_of(element), tag_of(element)
        flows = read_flows(document, element, wiring.outgoing[name])
        if name in wiring.links:
            flows = (Flow(target=wiring.links[name], line=line_of(element)),)
        if tag in _UNSUPPORTED:
            # A stand-in keeps the flows around it from being reported too.
            document.report.unsupported(element, _UNSUPPORTED[tag])
            content.nodes.append(Node(id=name, behaviour=Pass(), parent=parent, flows=flows, line=line_of(element)))
            continue
        inspect(document, element)
        if (tag, wiring.trigger(element)) == ("boundaryEvent", "compensate"):
            continue
        node = read_node(document, element, wiring)
        node = replace(node, parent=parent, flows=flows, compensation=wiring.compensations.get(name) or None)
        if node.loop and node.compensation and document.target is Target.ZEEBE:
            node = replace(node, loop=replace(node.loop, is_undone_once=True))
        node, inner = _container(document, element, node, content) if tag in CONTAINERS else (node, [])
        content.nodes += [_with_boundaries(document, element, node, wiring.catch_events[name]), *inner]
    check_catches(document, scope, content.catch_events)
    check_triggers(document, scope, content.catch_events)
    return content


def _with_boundaries(document: Document, element: Element, node: Node, catch_events: list[CatchEvent]) -> Node:
    check_catches(document, element, catch_events)
    # Boundary events cover a loop as a whole, and so do not compete with what each pass waits for.
    check_triggers(
        document, element, catch_events if node.loop or not catch_events else [*node.triggers, *catch_events]
    )
    return with_catch_events(node, catch_events)


def _container(document: Document, element: Element, node: Node, outer: Content) -> tuple[Node, list[Node]]:
    content = read_content(document, element, node.id)
    starts = list(parts(element, "startEvent"))
    if not starts:
        document.report.error(element, "the sub-process has no start event")
        return node, []
    for extra in starts[1:]:
        document.report.error(extra, "only one start event is allowed in a sub-process")
    if content.compensation and node.id in outer.wiring.compensations:
        document.report.error(element, "it has both a compensation boundary event and a compensation sub-process")
    _check_cancel(document, element, content, outer.wiring.catch_events[node.id])
    node = replace(
        with_catch_events(node, content.catch_events),
        behaviour=Scope(start=id_of(starts[0]), on_event=is_event_scope(element)),
        compensation=content.compensation or node.compensation,
    )
    if is_event_scope(element):
        _start_on_event(document, element, starts[0], content.wiring, outer)
        keeps = any(inner.keeps_results for inner in content.nodes if inner.id == id_of(starts[0]))
        node = replace(node, keeps_results=node.keeps_results or keeps)
    return node, content.nodes


def _start_on_event(document: Document, scope: Element, start: Element, wiring: Wiring, outer: Content) -> None:
    trigger, definition = wiring.definitions[start]
    if trigger != "compensate":
        catch_event = read_catch_event(document, start, trigger, definition, id_of(scope))
        outer.catch_events += [catch_event] if catch_event else []
    elif tag_of(next(scope.iterancestors())) == "process":
        document.report.error(start, "a compensation event sub-process is allowed only in a sub-process")
    elif outer.compensation:
        document.report.error(start, "a scope can have only one compensation event sub-process")
    else:
        outer.compensation = id_of(scope)


def _check_cancel(document: Document, scope: Element, content: Content, catch_events: list[CatchEvent]) -> None:
    own = (node for node in content.nodes if node.parent == id_of(scope))
    cancels = any(node.behaviour == Compensate(cancels=True) for node in own)
    if cancels and not any(
        isinstance(catch_event, Catch) and catch_event.kind == "cancel" for catch_event in catch_events
    ):
        document.report.warning(scope, "the transaction has a cancel end event, but no cancel boundary event")
