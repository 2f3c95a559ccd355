"""Works out which flows an instance took. Its history names only the nodes, with parallel tokens mixed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from wakeful.diagrams.looks import Guard
from wakeful.diagrams.scene import Move
from wakeful.model import Await, Fork, Model, Node, Routing, Scope

_CHOICE_OF_EVENTS = Await("event")


class Trail(NamedTuple):
    nodes: set[str]
    moves: set[Move]


def follow(model: Model, path: Sequence[str], staying: Collection[str]) -> Trail:
    """Each arrival came from the latest node before it that had a token to give.

    The last token to enter a node in `staying` is still there.
    """
    last_visits = {id: time for time, id in enumerate(path)}
    tokens = _Tokens(model, last_visits)
    trail = Trail(set(path), set())
    for time, id in enumerate(path):
        if source := tokens.take_towards(id, time):
            trail.moves.add((source, id))
        else:
            # A loop over nothing is passed without being entered.
            for loop in tokens.loops_before[id]:
                if source := tokens.take_towards(loop, time):
                    trail.nodes.add(loop)
                    trail.moves.update([(source, loop), (loop, id)])
                    break
        tokens.enter(id, time, stays=id in staying and last_visits[id] == time)
    trail.moves.update((n.id, n.compensation) for n in model.nodes if n.compensation and n.compensation in last_visits)
    return trail


def _splits(node: Node) -> bool:
    return isinstance(node.behaviour, Fork) or (node.routing is Routing.ALL and node.behaviour != _CHOICE_OF_EVENTS)


class _Tokens:
    def __init__(self, model: Model, last_visits: dict[str, int]) -> None:
        self._nodes = {node.id: node for node in model.nodes}
        self._last_visits = last_visits
        self._entered: dict[str, int] = {}
        self._spare: Counter[Move] = Counter()
        self._offers: dict[str, set[str]] = defaultdict(set)
        """For each node, those that may have a token for it."""
        self._interrupted: dict[str | None, Node] = {}
        self.loops_before: dict[str, list[str]] = defaultdict(list)
        for node in model.nodes:
            guards: list[Guard] = [*node.timers, *node.triggers, *node.catches]
            if node.behaviour != _CHOICE_OF_EVENTS:
                self._interrupted |= {guard.boundary: node for guard in guards if guard.interrupting}
            for flow in node.flows if node.loop else ():
                self.loops_before[flow.target].append(node.id)

    def enter(self, id: str, time: int, *, stays: bool) -> None:
        node = self._nodes.get(id)
        if node is None:
            return
        # After an event sub-process, its host is still left by its flows.
        if id in self._interrupted and not isinstance(node.behaviour, Scope):
            self._spend(self._interrupted[id], None)
        if stays:
            return
        self._entered[id] = time
        for target in {flow.target for flow in node.flows}:
            # The runs of a loop enter it one by one, and leave it as one.
            self._spare[id, target] = 1 if node.loop else self._spare[id, target] + 1
            self._offers[target].add(id)

    def take_towards(self, target: str, time: int) -> str | None:
        def likelihood(id: str) -> tuple[bool, int]:
            node = self._nodes[id]
            others = () if _splits(node) else (flow.target for flow in node.flows if flow.target != target)
            is_needed_later = any(self._last_visits.get(other, 0) > time for other in others)
            return not is_needed_later, self._entered[id]

        offers = self._offers[target] = {id for id in self._offers[target] if self._spare[id, target]}
        source = max(offers, key=likelihood, default=None)
        if source is not None:
            self._spend(self._nodes[source], target)
        return source

    def _spend(self, node: Node, target: str | None) -> None:
        for each in {target} if target and _splits(node) else {flow.target for flow in node.flows}:
            self._spare[node.id, each] = max(0, self._spare[node.id, each] - 1)
