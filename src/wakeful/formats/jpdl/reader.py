"""Reads a jPDL process definition into a model."""

import msgspec
from msgspec.structs import replace

from wakeful.errors import Finding
from wakeful.expressions import Dialect, Expression
from wakeful.formats.findings import Report, line_of
from wakeful.formats.jpdl.access import read_process_state
from wakeful.formats.jpdl.actions import ActionReader, TransitionReader
from wakeful.formats.jpdl.mail import read_mail
from wakeful.formats.jpdl.outline import Outline, Place
from wakeful.formats.jpdl.tasks import TaskReader
from wakeful.formats.jpdl.vocabulary import ACTIONS, NODES, ROOT, is_async, warn_of_unknown
from wakeful.formats.limits import MAX_NODES, MAX_XML_BYTES, MEGABYTE
from wakeful.formats.xml import Element, attribute, child, children, tag_of
from wakeful.model import (
    Act,
    Await,
    Behaviour,
    Decide,
    End,
    Fork,
    Group,
    Invoke,
    Join,
    Model,
    Node,
    Pass,
    Routing,
    Start,
    Throw,
    Timer,
)


def is_root(root: Element) -> bool:
    return tag_of(root) == ROOT


def read(root: Element, file: str) -> tuple[list[Model], list[Finding]]:
    report = Report(file, frozenset({ROOT, *NODES}), "name")
    outline = Outline(root)
    if len(outline.places) > MAX_NODES:
        report.error(root, f"the process has more nodes than the limit of {MAX_NODES:,}")
        return [], report.findings
    warn_of_unknown(root, report)
    model = _DefinitionReader(outline, report).read()
    if model is None:
        return [], report.findings
    # jBPM deploys a bad expression or a transition that leads nowhere, and fails only the token that meets it.
    report.check(model, lenient=True)
    return [model], report.findings


class _DefinitionReader:
    def __init__(self, outline: Outline, report: Report) -> None:
        self._outline = outline
        self._root = outline.top.element
        self._report = report
        self._actions = ActionReader(outline, report)
        self._transitions = TransitionReader(outline, self._actions, report)
        self._tasks = TaskReader(self._root, self._actions, report)

    def read(self) -> Model | None:
        root, name = self._root, self._outline.top.name
        written = {place: self._node(place) for place in self._outline.places}
        listeners = self._actions.listeners(root, name)
        exception_handlers = self._actions.exception_handlers(root, name)
        self._tasks.warn_of_uncreated(root)
        start = self._start()
        if start is None or not self._has_room_to_repeat(written):
            return None
        return Model(
            name=name,
            start=start,
            nodes=tuple(self._completed(place, written) for place in written),
            silent_start=True,
            swimlanes=tuple(self._tasks.swimlanes.values()),
            listeners=listeners,
            exception_handlers=exception_handlers,
            line=line_of(root),
        )

    def _start(self) -> str | None:
        starts = [place for place in self._outline.places if place.tag == "start-state"]
        for extra in starts[1:]:
            self._report.error(extra.element, "a process can have only one start-state")
        initial = self._root.get("initial")
        if initial and (named := self._outline.find(initial, self._outline.top)):
            return named.entry().id
        if not starts:
            lack = f"initial names {initial!r}, which does not exist" if initial else "the process has no start-state"
            self._report.error(self._root, lack)
            return None
        if initial:
            self._report.warning(self._root, f"initial has no effect: there is no node {initial!r}")
        return starts[0].id

    def _node(self, place: Place) -> Node:
        """As it is written, without what it gets from its super-states."""
        element = place.element
        behaviour = self._behaviour(place)
        by_conditions = place.tag == "decision" and isinstance(behaviour, Pass)
        return Node(
            id=place.id,
            behaviour=behaviour,
            name="" if place.name == place.id else place.name,
            parent=next((outer.id for outer in place.super_states()), None),
            flows=self._transitions.flows(place),
            routing=Routing.CONDITIONS if by_conditions else Routing.DEFAULT,
            timers=tuple(self._timer(timer, place.name) for timer in children(element, "timer")),
            listeners=self._actions.listeners(element, place.name),
            exception_handlers=self._actions.exception_handlers(element, place.name),
            defers_before=self._defers(place),
            line=line_of(element),
        )

    def _timer(self, element: Element, owner: str) -> Timer:
        if element.get("cancel-event") is not None:
            self._report.warning(element, "cancel-event has no effect on a timer outside a task")
        return self._actions.timer(element, owner)

    def _defers(self, place: Place) -> bool:
        defers = is_async(place.element, self._report)
        if defers and place.tag in ("start-state", "super-state"):
            self._report.warning(place.element, f"async has no effect on a <{place.tag}>")
            return False
        return defers

    def _has_room_to_repeat(self, written: dict[Place, Node]) -> bool:
        """What super-states share is stored once for each node inside, so a small file could give a huge model."""
        sizes = {
            place: len(msgspec.json.encode((node.flows, node.timers)))
            for place, node in written.items()
            if place.inside
        }
        if sum(sizes[outer] for place in written for outer in place.super_states()) <= MAX_XML_BYTES:
            return True
        what = "the transitions and timers of super-states, counted once for each node inside"
        self._report.error(self._root, f"{what}, are larger than the limit of {MAX_XML_BYTES // MEGABYTE} MB")
        return False

    def _completed(self, place: Place, written: dict[Place, Node]) -> Node:
        node = written[place]
        if place.tag == "super-state":
            return replace(node, flows=(), timers=())
        for distance, outer in enumerate(() if place.tag == "end-state" else place.super_states(), 1):
            shared = tuple(replace(flow, distance=distance) for flow in written[outer].flows)
            node = replace(node, flows=node.flows + shared, timers=node.timers + written[outer].timers)
        match node.behaviour:
            case Invoke(failure_transition=str(name)) as call if not any(
                name in (flow.name, flow.target, flow.alias) for flow in node.flows
            ):
                self._report.warning(place.element, f"there is no transition {name!r}, so a fault opens an incident")
                return replace(node, behaviour=replace(call, failure_transition=None))
        return node

    def _behaviour(self, place: Place) -> Behaviour:
        element = place.element
        actions = list(children(element, *ACTIONS))
        if place.tag == "node":
            for extra in actions[1:]:
                self._actions.ignored_action(extra, "a node has only one action of its own")
            return self._actions.own_action(actions[0], place.name) if actions else Pass()
        for action in actions:
            self._actions.ignored_action(action, f"in a <{place.tag}> it belongs inside an <event>")
        match place.tag:
            case "start-state":
                self._tasks.warn_of_uncreated(element)
                return Start()
            case "decision":
                return self._decision(element)
            case "fork":
                return Fork()
            case "join":
                return Join()
            case "end-state":
                return self._end(element)
            case "super-state":
                return Group() if place.inside else self._empty_super_state(element)
            case "process-state":
                return read_process_state(element, self._report)
            case "task-node":
                return self._tasks.task_node(element, place.name)
            case "mail-node":
                mail = read_mail(element, self._report)
                return Act(action=mail) if mail else Pass()
            case _:
                return self._actions.call_on_entry(element) or Await()

    def _empty_super_state(self, element: Element) -> Throw:
        problem = "the super-state has no node to enter"
        self._report.warning(element, f"{problem}, so a token fails here")
        return Throw(code="empty-super-state", message=Expression(problem, Dialect.TEXT))

    def _decision(self, element: Element) -> Behaviour:
        handler = child(element, "handler")
        if text := attribute(element, "expression"):
            if handler is not None:
                self._actions.ignored_action(handler, "the decision has an expression")
            return Decide(expression=Expression(text))
        if handler is None:
            return Pass()
        if attribute(handler, "class"):
            return Decide(handler=self._actions.handler(handler))
        self._report.warning(handler, "a <handler> without a class has no effect")
        return Pass()

    def _end(self, element: Element) -> End:
        setting = element.get("end-complete-process", "false")
        if setting.lower() in ("yes", "on"):
            self._report.warning(element, f"end-complete-process={setting!r} has no effect: write 'true'")
        return End(ends="instance" if setting.lower() == "true" else "token")
