"""Checks that hold for a model whatever it was written in, and the names that it needs bound."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from wakeful.errors import ExpressionError, Finding
from wakeful.expressions import (
    Expression,
    compile_expression,
    is_literal,
    parse_cycle,
    parse_duration,
    parse_moment,
)
from wakeful.model.actions import Handle, Part, Request, Timer
from wakeful.model.behaviours import Invoke, Scope
from wakeful.model.process import Model, Node

Severity = Literal["error", "warning"]


@dataclass(frozen=True, slots=True)
class Needs:
    """The names that a program must bind to run a model, sorted."""

    services: tuple[str, ...]
    handlers: tuple[str, ...]


def needs(model: Model) -> Needs:
    parts = [part for part, _, _ in _walk(model)]
    return Needs(
        services=tuple(sorted({part.service for part in parts if isinstance(part, Request)})),
        handlers=tuple(sorted({part.name for part in parts if isinstance(part, Handle)})),
    )


def check_model(model: Model, file: str = "", *, dangling: Severity = "error", partial: bool = False) -> list[Finding]:
    """All that is wrong or doubtful in a model, by line.

    `dangling` is the severity of a flow to a node that does not exist. `partial` says that the reader
    left out what it refused, so that nothing can be said about which nodes are reachable.
    """
    checker = _Checker(model, file, dangling)
    checker.check_ids()
    if model.start is not None:
        checker.check_start(model.start, None, model.name, model.line)
    for node in model.nodes:
        checker.check_references(node)
    checker.check_contents()
    if not partial and all(finding.severity != "error" for finding in checker.findings):
        checker.check_reachability()
    return sorted(dict.fromkeys(checker.findings), key=lambda finding: finding.line)


def _walk(value: object, element: str = "", line: int = 0) -> Iterator[tuple[Part | Expression, str, int]]:
    """Every part and expression within `value`, with the element and the line that it belongs to."""
    if isinstance(value, tuple):
        for item in value:
            yield from _walk(item, element, line)
    elif isinstance(value, Expression):
        yield value, element, line
    elif isinstance(value, Part):
        if isinstance(value, Model | Node):
            element = value.id if isinstance(value, Node) else value.name
        line = getattr(value, "line", 0) or line
        yield value, element, line
        for field in value.__struct_fields__:
            yield from _walk(getattr(value, field), element, line)


def _boundaries(node: Node) -> Iterator[str]:
    yield from (catch.boundary for catch in node.catches)
    yield from (timer.boundary for timer in node.timers if timer.boundary is not None)


def _repeated(names: Iterable[tuple[str, int]]) -> Iterator[tuple[str, int]]:
    seen: set[str] = set()
    for name, line in names:
        if name in seen:
            yield name, line
        seen.add(name)


def _check_repeat(text: str) -> None:
    duration = parse_duration(text)
    if duration.months <= 0 and duration.delta <= timedelta(0):
        raise ExpressionError(f"a timer must repeat after a positive duration, not {text!r}")


class _Checker:
    def __init__(self, model: Model, file: str, dangling: Severity) -> None:
        self.model = model
        self.file = file
        self.dangling = dangling
        self.nodes = {node.id: node for node in model.nodes}
        self.findings: list[Finding] = []

    def add(self, message: str, element: str, line: int, severity: Severity = "error") -> None:
        message, element = " ".join(message.split()), " ".join(element.split())
        self.findings.append(Finding(severity, message, self.file, line, element))

    def check_ids(self) -> None:
        if not self.model.name.strip():
            self.add("the process has no name", "", self.model.line)
        for name, line in _repeated((node.id, node.line) for node in self.model.nodes):
            self.add(f"two nodes are called {name!r}", name, line)
        flows = ((flow.id, flow.line or node.line) for node in self.model.nodes for flow in node.flows)
        for name, line in _repeated((name, line) for name, line in flows if name):
            self.add(f"two flows have the id {name!r}", name, line)

    def check_start(self, start: str, scope: str | None, element: str, line: int) -> None:
        if start not in self.nodes:
            self.add(f"the start node {start!r} does not exist", element, line)
        elif self.nodes[start].parent != scope:
            self.add(f"the start node {start!r} lies in another scope", element, line)

    def check_references(self, node: Node) -> None:
        if not node.id:
            self.add("a node has no name", self.model.name, node.line)
        if node.parent is not None:
            parent = self.nodes.get(node.parent)
            if parent is None or parent is node or not isinstance(parent.behaviour, Scope):
                self.add(f"its parent {node.parent!r} is not an enclosing scope", node.id, node.line)
        if isinstance(node.behaviour, Scope):
            self.check_start(node.behaviour.start, node.id, node.id, node.line)
        for flow in node.flows:
            self._check_neighbour(node, flow.target, "a flow", flow.line, self.dangling)
        for boundary in _boundaries(node):
            self._check_neighbour(node, boundary, "a boundary event", node.line, "error")
        for timer in node.timers:
            self._check_transition(node, timer.transition, "a timer", timer.line)
        if isinstance(node.behaviour, Invoke):
            self._check_transition(node, node.behaviour.failure_transition, "a failed call", node.line)

    def _check_neighbour(self, node: Node, target: str, way: str, line: int, missing: Severity) -> None:
        line = line or node.line
        if target not in self.nodes:
            self.add(f"{way} leads to {target!r}, which does not exist", node.id, line, missing)
        elif self.nodes[target].parent != node.parent:
            self.add(f"{way} leads to {target!r}, which lies in another scope", node.id, line)

    def _check_transition(self, node: Node, name: str | None, taker: str, line: int) -> None:
        if name is not None and not any(name in (flow.name, flow.id, flow.target) for flow in node.flows):
            message = f"{taker} takes the transition {name!r}, which this node does not have"
            self.add(message, node.id, line or node.line)

    def check_contents(self) -> None:
        for part, element, line in _walk(self.model):
            try:
                if isinstance(part, Expression):
                    compile_expression(part)
                elif isinstance(part, Timer):
                    self._check_timer(part, element, line)
                elif isinstance(part, Request) and not part.service.strip():
                    self.add("a call names no service", element, line)
                elif isinstance(part, Handle) and not part.name.strip():
                    self.add("an action names no handler", element, line)
            except ExpressionError as error:
                self.add(str(error), element, line)

    def _check_timer(self, timer: Timer, element: str, line: int) -> None:
        if timer.date is None and timer.duration is None and timer.cycle is None:
            self.add("a timer needs a date, a duration or a cycle", element, line)
        parsers: list[tuple[Expression | None, Callable[[str], object]]] = [
            (timer.date, parse_moment),
            (timer.duration, parse_duration),
            (timer.cycle, parse_cycle),
            (timer.repeat, _check_repeat),
        ]
        for expression, parse in parsers:
            try:
                if expression is not None and is_literal(expression):
                    parse(expression.text)
            except ExpressionError as error:
                self.add(str(error), element, line)

    def check_reachability(self) -> None:
        reached: set[str | None] = {None}
        pending = [self.model.start or ""]
        while pending:
            node = self.nodes.get(pending.pop())
            if node is None or node.id in reached:
                continue
            reached.add(node.id)
            pending += [flow.target for flow in node.flows]
            pending += _boundaries(node)
            if isinstance(node.behaviour, Scope):
                pending.append(node.behaviour.start)
        for node in self.model.nodes:
            # One warning speaks for all that an unreachable scope holds.
            if node.id not in reached and node.parent in reached:
                self.add("no path leads here from the start", node.id, node.line, "warning")
