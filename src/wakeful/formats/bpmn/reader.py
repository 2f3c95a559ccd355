"""Reads the executable processes of a BPMN file, scope by scope."""

from collections import defaultdict
from collections.abc import Iterator

from wakeful.errors import Finding
from wakeful.formats.bpmn.audit import Audit
from wakeful.formats.bpmn.code import read_listeners, read_mappings
from wakeful.formats.bpmn.events import EventReader, trigger_of
from wakeful.formats.bpmn.flows import read_flows
from wakeful.formats.bpmn.tasks import names_code, read_parameters, read_task
from wakeful.formats.bpmn.vocabulary import (
    ACTIVITIES,
    BPMN,
    EVENTS,
    NODES,
    has_part,
    id_of,
    is_true,
    parts,
    reference,
)
from wakeful.formats.limits import MAX_NODES
from wakeful.formats.markup import Element, tag_of
from wakeful.formats.report import Report, line_of
from wakeful.model import Behaviour, Catch, Model, Node, Pass, Routing, Scope, Synchronize, Timer

_UNSUPPORTED_NODES = {
    "scriptTask": "a script task",
    "callActivity": "a call activity",
    "transaction": "a transaction",
    "adHocSubProcess": "an ad-hoc sub-process",
    "inclusiveGateway": "an inclusive gateway",
    "eventBasedGateway": "an event-based gateway",
    "complexGateway": "a complex gateway",
}


def is_root(root: Element) -> bool:
    return root.tag == f"{{{BPMN}}}definitions"


def read(root: Element, file: str) -> tuple[list[Model], list[Finding]]:
    report = Report(file, frozenset({"process", "sequenceFlow", *NODES}), "id")
    errors = {error.get("id", ""): error for error in parts(root, "error") if error.get("id")}
    models = []
    for process in _executable_processes(root, report):
        if model := _ProcessReader(process, errors, report).read():
            report.check(model)
            models.append(model)
    return models, report.findings


def _executable_processes(root: Element, report: Report) -> list[Element]:
    processes = list(parts(root, "process"))
    # Some tools give a pool that is drawn empty a process of its own.
    drawn = [process for process in processes if has_part(process, *NODES)]
    with_nodes = set(drawn)
    executable = [each for each in processes if is_true(each.get("isExecutable"), default=each in with_nodes)]
    if not executable and drawn:
        report.error(drawn[0], 'the diagram is only descriptive: its processes have isExecutable="false"')
    elif not executable:
        report.error(root, "the file holds no process to run")
    for process in drawn if executable else ():
        if not is_true(process.get("isExecutable"), default=True):
            report.warning(process, 'the process is not deployed: it has isExecutable="false"')
    return executable


def _label(element: Element) -> str:
    return " ".join(element.get("name", "").split())


def _refusal(element: Element) -> str | None:
    """What to call a node that cannot be run at all."""
    tag = tag_of(element)
    if tag == "subProcess" and is_true(element.get("triggeredByEvent")):
        return "an event sub-process"
    if tag == "businessRuleTask" and not names_code(element):
        return "a business rule task that names no service"
    return _UNSUPPORTED_NODES.get(tag)


class _ProcessReader:
    def __init__(self, process: Element, errors: dict[str, Element], report: Report) -> None:
        self._process = process
        self._report = report
        self._audit = Audit(process, report)
        self._events = EventReader(errors, self._audit, report)

    def read(self) -> Model | None:
        process = self._process
        if sum(1 for _ in process.iter(*(f"{{{BPMN}}}{tag}" for tag in NODES))) > MAX_NODES:
            self._report.error(process, f"the process has more nodes than the limit of {MAX_NODES:,}")
            return None
        self._audit.inspect(process)
        read_mappings(process, self._report)
        nodes = tuple(self._nodes(process, None))
        listeners = read_listeners(process, self._report)
        start = self._start(process)
        if start is None:
            return None
        return Model(
            name=id_of(process),
            start=start,
            nodes=nodes,
            title=_label(process),
            listeners=listeners,
            line=line_of(process),
        )

    def _start(self, scope: Element) -> str | None:
        starts = list(parts(scope, "startEvent"))
        if not starts:
            self._report.error(
                scope, f"the {'process' if scope is self._process else 'sub-process'} has no start event"
            )
            return None
        plain = [start for start in starts if trigger_of(start) == "none"]
        for extra in plain[1:]:
            self._report.error(extra, "only one start event without a trigger is allowed")
        return id_of((plain or starts)[0])

    def _nodes(self, scope: Element, parent: str | None) -> Iterator[Node]:
        elements = list(parts(scope, *NODES))
        tags = {id_of(element): tag_of(element) for element in elements}
        outgoing = self._outgoing(scope, tags)
        guards = self._guards(scope, tags)
        for element in elements:
            name = id_of(element)
            flows = read_flows(element, outgoing[name], self._report)
            if what := _refusal(element):
                # A stand-in keeps the flows around it from being reported too.
                self._report.unsupported(element, what)
                yield Node(id=name, behaviour=Pass(), parent=parent, flows=flows, line=line_of(element))
                continue
            self._audit.inspect(element)
            behaviour = self._behaviour(element)
            inputs, outputs = read_mappings(element, self._report)
            yield Node(
                id=name,
                behaviour=behaviour,
                name=_label(element),
                parent=parent,
                flows=flows,
                routing=Routing.FIRST if tag_of(element) == "exclusiveGateway" else Routing.ALL,
                timers=tuple(guard for guard in guards[name] if isinstance(guard, Timer)),
                catches=tuple(guard for guard in guards[name] if isinstance(guard, Catch)),
                listeners=read_listeners(element, self._report),
                inputs=inputs + read_parameters(element, self._report),
                outputs=outputs,
                line=line_of(element),
            )
            if isinstance(behaviour, Scope):
                yield from self._nodes(element, name)

    def _outgoing(self, scope: Element, tags: dict[str, str]) -> dict[str, list[Element]]:
        outgoing = defaultdict(list)
        for flow in parts(scope, "sequenceFlow"):
            self._audit.inspect(flow)
            source = flow.get("sourceRef", "").strip()
            if source not in tags:
                self._report.error(flow, f"the flow leaves {source!r}, which is no node of its scope")
            if tags.get(flow.get("targetRef", "").strip()) == "boundaryEvent":
                self._report.error(flow, "a flow cannot lead to a boundary event")
            outgoing[source].append(flow)
        return outgoing

    def _guards(self, scope: Element, tags: dict[str, str]) -> dict[str, list[Timer | Catch]]:
        """What the boundary events of a scope add to their hosts."""
        guards = defaultdict(list)
        for boundary in parts(scope, "boundaryEvent"):
            host = reference(boundary, "attachedToRef")
            if tags.get(host) not in ACTIVITIES:
                self._report.error(boundary, f"it is attached to {host!r}, which is no activity of its scope")
            if guard := self._events.guard(boundary):
                guards[host].append(guard)
        return guards

    def _behaviour(self, element: Element) -> Behaviour:
        tag = tag_of(element)
        if tag in ("exclusiveGateway", "boundaryEvent"):
            return Pass()
        if tag == "parallelGateway":
            return Synchronize()
        if tag == "subProcess":
            start = self._start(element)
            return Pass() if start is None else Scope(start=start)
        return self._events.behaviour(element) if tag in EVENTS else read_task(element, self._report)
