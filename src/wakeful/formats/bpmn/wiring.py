"""Works out how the nodes of one scope are connected: by flows, links, boundary events and compensation."""

from collections import defaultdict

from wakeful.formats.bpmn.catch_events import read_catch_event
from wakeful.formats.bpmn.definitions import read_definition
from wakeful.formats.bpmn.document import Document
from wakeful.formats.bpmn.vocabulary import (
    ACTIVITIES,
    CONTAINERS,
    EVENTS,
    NODES,
    attribute,
    id_of,
    is_event_scope,
    is_true,
    label_of,
    parts,
    reference,
)
from wakeful.formats.xml import Element, tag_of
from wakeful.model import CatchEvent

_ESCALATING = (*CONTAINERS, "callActivity", "userTask")


class Wiring:
    def __init__(self, document: Document, scope: Element) -> None:
        self._document = document
        self._report = document.report
        self._scope = scope
        self.elements = list(parts(scope, *NODES))
        self._by_id = {id_of(element): element for element in self.elements}
        self.definitions = {each: read_definition(document, each) for each in parts(scope, *EVENTS)}
        self.outgoing: dict[str, list[Element]] = defaultdict(list)
        self._incoming: dict[str, list[Element]] = defaultdict(list)
        self.catch_events: dict[str, list[CatchEvent]] = defaultdict(list)
        """What boundary events add to their hosts, and catch events to the gateways before them."""
        self.chosen: set[str] = set()
        """The catch events for which a gateway does the waiting."""
        self.compensations: dict[str, str] = {}
        self.links: dict[str, str] = {}
        for flow in parts(scope, "sequenceFlow"):
            self._connect(flow)
        for boundary in parts(scope, "boundaryEvent"):
            self._attach(boundary)
        for gateway in parts(scope, "eventBasedGateway"):
            self._choose(gateway)
        self._link()

    def trigger(self, element: Element) -> str:
        return self.definitions[element][0] if element in self.definitions else ""

    def _connect(self, flow: Element) -> None:
        source, target = attribute(flow, "sourceRef"), attribute(flow, "targetRef")
        self.outgoing[source].append(flow)
        self._incoming[target].append(flow)
        if source not in self._by_id:
            self._report.error(flow, f"the flow leaves {source!r}, which is no node of its scope")
        if target in self._by_id and tag_of(self._by_id[target]) == "boundaryEvent":
            self._report.error(flow, "a flow cannot lead to a boundary event")
        if source in self._by_id and is_event_scope(self._by_id[source]):
            self._report.error(flow, "a flow cannot leave an event sub-process")
        if any(is_true(self._by_id[end].get("isForCompensation")) for end in (source, target) if end in self._by_id):
            self._report.error(flow, "a flow cannot lead to or from an activity that is for compensation")

    def _attach(self, boundary: Element) -> None:
        name = reference(boundary, "attachedToRef")
        host, (trigger, definition) = self._by_id.get(name), self.definitions[boundary]
        if host is None or tag_of(host) not in ACTIVITIES:
            self._report.error(boundary, f"it is attached to {name!r}, which is no activity of its scope")
        elif is_true(host.get("isForCompensation")):
            self._report.error(boundary, "an activity that is for compensation cannot have a boundary event")
        elif trigger == "cancel" and tag_of(host) != "transaction":
            self._report.error(boundary, "a cancel boundary event is allowed only on a transaction")
        elif trigger == "escalation" and tag_of(host) not in _ESCALATING and self._document.for_camunda_7:
            self._report.error(boundary, "an escalation comes only from a sub-process, a call activity or a user task")
        elif trigger == "compensate":
            self._compensate(boundary, name)
        elif catch_event := read_catch_event(self._document, boundary, trigger, definition, id_of(boundary)):
            self.catch_events[name].append(catch_event)

    def _compensate(self, boundary: Element, host: str) -> None:
        if host in self.compensations:
            self._report.error(boundary, "an activity can have only one compensation boundary event")
        for flow in self.outgoing[id_of(boundary)]:
            self._report.warning(flow, "a flow that leaves a compensation boundary event is never taken")
        targets = (reference(each, "targetRef") for each in self._document.associations_from(boundary))
        handlers = [self._by_id[target] for target in targets if target in self._by_id]
        self.compensations[host] = id_of(handlers[-1]) if handlers else ""
        if not handlers:
            self._report.warning(boundary, "no association leads to an activity of its scope, so it undoes nothing")
        elif not all(is_true(handler.get("isForCompensation")) for handler in handlers):
            self._report.error(boundary, 'the activity that it leads to needs isForCompensation="true"')
        elif len(handlers) > 1:
            self._report.warning(boundary, "it leads to several activities, and only the last is run")

    def _choose(self, gateway: Element) -> None:
        if attribute(gateway, "eventGatewayType") == "Parallel":
            self._report.unsupported(gateway, "a parallel event-based gateway")
        for flow in self.outgoing[id_of(gateway)]:
            name = attribute(flow, "targetRef")
            event = self._by_id.get(name)
            if event is None:
                continue
            if tag_of(event) != "intermediateCatchEvent" or self.trigger(event) == "link":
                self._report.error(
                    flow, "an event-based gateway must lead to a timer, message, signal or condition event"
                )
                continue
            for other in self._incoming[name]:
                if attribute(other, "sourceRef") != id_of(gateway):
                    self._report.error(other, "only its event-based gateway can lead to this catch event")
            self.chosen.add(name)
            if catch_event := read_catch_event(self._document, event, *self.definitions[event], name):
                self.catch_events[id_of(gateway)].append(catch_event)

    def _link(self) -> None:
        names = {
            event: attribute(definition, "name") or label_of(event)
            for event, (trigger, definition) in self.definitions.items()
            if trigger == "link"
        }
        targets: dict[str, str] = {}
        for event in parts(self._scope, "intermediateCatchEvent"):
            if event in names and targets.setdefault(names[event], id_of(event)) != id_of(event):
                self._report.error(event, f"two catch events have the link {names[event]!r}")
        for event in parts(self._scope, "intermediateThrowEvent"):
            if event not in names:
                continue
            for flow in self.outgoing.pop(id_of(event), ()):
                self._report.error(flow, "a flow cannot leave a link throw event")
            if names[event] in targets:
                self.links[id_of(event)] = targets[names[event]]
            elif self._incoming[id_of(event)]:
                self._report.error(event, f"no catch event of its scope has the link {names[event]!r}")
