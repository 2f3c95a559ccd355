"""Warnings for whoever asks for a check. They are about a model's design, so a deployment does not repeat them."""

from collections.abc import Iterator

from wakeful.errors import Finding
from wakeful.model.actions import CreateTimer
from wakeful.model.behaviours import Await, Tasks
from wakeful.model.checks.dead_joins import dead_joins
from wakeful.model.checks.traversal import Layout, timers_of
from wakeful.model.process import Model, Node

_AWAITED = {
    "signal": "a signal",
    "task": "a task",
    "message": "a message",
    "broadcast": "a signal event",
    "condition": "a condition",
    "event": "one of its events",
}


def advise(model: Model, file: str = "") -> list[Finding]:
    """The model must be free of errors."""
    layout = Layout(model)
    reached = layout.reachable()
    doubts = [*dead_joins(layout, reached), *_endless_waits(layout, reached)]
    findings = [Finding("warning", message, file, node.line, " ".join(node.id.split())) for node, message in doubts]
    return sorted(findings, key=lambda finding: finding.line)


def _endless_waits(layout: Layout, reached: set[str]) -> Iterator[tuple[Node, str]]:
    timed = _after_token_timers(layout)
    for node in layout.model.nodes:
        awaited = _awaited(node)
        if awaited and node.id in reached and node.id not in timed and not _has_timer(layout, node):
            yield node, f"it waits for {awaited} with no timeout, so an instance can rest here for ever"


def _awaited(node: Node) -> str | None:
    """A call has its tries and their time limit, and a called process has its own waits."""
    match node.behaviour:
        case Await(kind=kind):
            return _AWAITED[kind]
        case Tasks(leave="unsynchronized") | Tasks(tasks=(), leave="first" | "last"):
            return None
        case Tasks():
            return _AWAITED["task"]
    return None


def _has_timer(layout: Layout, node: Node) -> bool:
    outwards = [node, *layout.ancestors(node)]
    inside = {each.id for each in outwards}
    owners: list[Node | Model] = [*outwards, layout.model]
    # The timer that started an event scope has fired already for the waits in it.
    return any(timer.boundary not in inside for owner in owners for timer in timers_of(owner))


def _after_token_timers(layout: Layout) -> set[str]:
    """The nodes to which a token may bring a timer that an action has set."""
    setters = {element for part, element, _ in layout.parts() if isinstance(part, CreateTimer)}
    if layout.model.name in setters:
        return set(layout.nodes)
    if not setters:
        return set()
    return layout.reachable_from(
        node.id for node in layout.model.nodes if any(each.id in setters for each in (node, *layout.groups(node)))
    )
