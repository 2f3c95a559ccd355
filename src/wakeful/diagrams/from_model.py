"""Turns a model into the figures and links that its author would draw."""

import re

from wakeful.diagrams import node_styles
from wakeful.diagrams.notation import Notation
from wakeful.diagrams.scene import POINTED, Figure, Link, Look, Sketch, Tail, moves_of, title_of
from wakeful.model import Await, End, Flow, Group, Invoke, Model, Node, Pass, Routing, Scope, Timer
from wakeful.model.checks.traversal import Layout, catch_events_of, timers_of

_BRANCH_END = re.compile(r".*\.branch-\d+\.end(-\d+)?", re.DOTALL)
_ANSWERS = {"true": "yes", "false": "no", None: "no"}
_FAILURE = Look("event", "failure", "error")
_UNDOING = Look("event", "compensation", "compensate")

_TimerKey = tuple[str, int, str | None]


class Sketcher:
    def __init__(self, model: Model, notation: Notation | None, built: bool) -> None:
        self._layout, self._notation, self._built = Layout(model), notation, built
        # The builder ends each parallel branch in a node that only the join's count needs.
        self._skipped = {node.id: node.flows[0].target for node in model.nodes if built and _ends_branch(node)}
        first = sorted(model.nodes, key=lambda node: node.id != model.start)
        self._nodes = {node.id: node for node in first if node.id not in self._skipped}
        self._figures = {id: self._figure(node) for id, node in self._nodes.items()}
        self._extras: dict[tuple[Figure, object], Figure] = {}
        self._links: dict[tuple[Figure, int], Link] = {}
        self._shared: dict[Figure, set[_TimerKey]] = {}
        """The timers of each super-state, which the model repeats in every node inside."""

    def sketch(self) -> Sketch:
        for node in self._nodes.values():
            self._figures[node.id].parent = self._figures.get(node.parent or "")
        for node in self._nodes.values():
            self._attach_boundaries(node)
            if not isinstance(node.behaviour, Group | End):
                keys = {_key(timer) for timer in node.timers}
                for group in self._groups(node):
                    self._shared[group] = self._shared.get(group, keys) & keys
        for node in self._nodes.values():
            self._add_flows(node)
            self._add_compensation(node)
        return Sketch([*self._figures.values(), *self._extras.values()], list(self._links.values()))

    def _figure(self, node: Node) -> Figure:
        element = self._notation.elements.get(node.id) if self._notation else None
        written = self._notation.look(element) if self._notation and element is not None else None
        look = written or node_styles.look_of(node)
        text = node.name or (node_styles.built_text(node) if self._built else node.id)
        if written and not node.name and look.form == "gateway":
            text = ""
        return Figure(node.id, look, text, title_of(text, look, node.id))

    def _groups(self, node: Node) -> list[Figure]:
        """Innermost first."""
        return [self._figures[group.id] for group in self._layout.groups(node)]

    def _attach_boundaries(self, node: Node) -> None:
        for catch_event, boundary in catch_events_of(node):
            target = self._nodes.get(boundary)
            if target is None or isinstance(target.behaviour, Scope):
                continue
            figure = self._figures[target.id]
            figure.text = target.name or node_styles.catch_event_text(catch_event)
            figure.look = figure.look if self._notation else node_styles.catch_event_look(catch_event)
            figure.title = title_of(figure.text, figure.look, target.id)
            if node.behaviour != Await(kind="event"):
                figure.host = self._figures[node.id]

    def _extra(self, host: Figure, key: object, look: Look, text: str = "") -> Figure:
        return self._extras.setdefault((host, key), Figure(None, look, text, title_of(text, look), host.parent, host))

    def _causes(self, node: Node, owners: list[Figure]) -> dict[str, Figure]:
        """jPDL has no boundary events, but its timers and failures read best as such. By transition."""
        causes = {}
        for timer in timers_of(node):
            owner = next((each for each in owners[:0:-1] if _key(timer) in self._shared.get(each, ())), owners[0])
            if not timer.boundary and owner.look.form not in POINTED:
                look = Look("event", "timer", "timer", dashed=not timer.transition)
                text = node_styles.catch_event_text(timer)
                causes[timer.transition or ""] = self._extra(owner, _key(timer), look, text)
        if isinstance(node.behaviour, Invoke) and node.behaviour.failure_transition:
            causes[node.behaviour.failure_transition] = self._extra(owners[0], "failure", _FAILURE)
        return causes

    def _add_flows(self, node: Node) -> None:
        owners = [self._figures[node.id], *self._groups(node)]
        causes = self._causes(node, owners)
        has_usual = node.routing is Routing.DEFAULT and any(not (f.name or f.distance) for f in node.flows)
        firsts: dict[int, int] = {}
        for position, (flow, move) in enumerate(zip(node.flows, moves_of(node), strict=True)):
            number = position - firsts.setdefault(flow.distance, position)
            target = self._figures.get(self._skipped.get(flow.target, flow.target))
            if target is None:
                continue
            source = owner = owners[flow.distance]
            cause = causes.get(flow.name or flow.alias or flow.target)
            # The first flow is also taken without that cause.
            if cause and cause.host is owner and position:
                source = cause
            if (owner, number) not in self._links:
                link = self._links[owner, number] = self._link(node, flow, source, target)
                link.is_detour = has_usual and bool(flow.name)
            self._links[owner, number].moves.add(move)
            if source is cause:
                source.moves.add(move)

    def _link(self, node: Node, flow: Flow, source: Figure, target: Figure) -> Link:
        condition = node_styles.bare(flow.condition.text) if flow.condition else ""
        text = flow.name or condition
        if self._built and source.look.icon == "exclusive":
            text = "yes" if condition else _ANSWERS.get(flow.name, text)
        if source.host and source.text != text:
            text = ": ".join(filter(None, (source.text, text)))
        title = text if condition in text else f"{text} ({condition})"
        tail: Tail = (
            "default" if flow.default else "conditional" if condition and source.look.form not in POINTED else ""
        )
        is_jump = source.look.icon == "link" and source.look.throws
        return Link(source, target, text, title, "arrow" if is_jump else "flow", tail)

    def _add_compensation(self, node: Node) -> None:
        handler = self._figures.get(node.compensation or "")
        host = self._figures[node.id]
        if handler and handler.element and handler.parent is host.parent:
            boundary = self._extra(host, "compensation", _UNDOING)
            boundary.moves.add((node.id, handler.element))
            self._links[boundary, 0] = Link(boundary, handler, line="arrow", moves=boundary.moves)


def _ends_branch(node: Node) -> bool:
    return node.behaviour == Pass() and len(node.flows) == 1 and bool(_BRANCH_END.fullmatch(node.id))


def _key(timer: Timer) -> _TimerKey:
    return timer.name, timer.line, timer.transition
