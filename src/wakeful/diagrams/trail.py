"""Works out which flows an instance took. Its history names only the nodes, with parallel tokens mixed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from wakeful.diagrams.looks import Guard
from wakeful.diagrams.scene import Move
from wakeful.model import Await, Fork, Model, Node, Routing


class Trail(NamedTuple):
    nodes: set[str]
    moves: set[Move]


def follow(model: Model, path: Sequence[str], staying: Collection[str]) -> Trail:
    """Each arrival came from the latest node before it that had a token to give.

    The last token to enter a node in `staying` is still there.
    """
    tokens = _Tokens(model)
    last_visits = {id: time for time, id in enumerate(path)}
    trail = Trail(set(path), set())
    for time, id in enumerate(path):
        source = tokens.take_towards(id)
        if source is None:
            # A loop over nothing is passed without being entered.
            for loop in tokens.loops_before[id]:
                if earlier := tokens.take_towards(loop):
                    trail.nodes.add(loop)
                    trail.moves.add((earlier, loop))
                    source = loop
                    break
        if source is not None:
            trail.moves.add((source, id))
        tokens.enter(id, time, stays=id in staying and last_visits[id] == time)
    trail.moves.update((n.id, n.compensation) for n in model.nodes if n.compensation and n.compensation in last_visits)
    return trail


class _Tokens:
    def __init__(self, model: Model) -> None:
        self._nodes = {node.id: node for node in model.nodes}
        self._entered: dict[str, int] = {}
        self._spare: Counter[Move] = Counter()
        self._offers: dict[str, dict[str, None]] = defaultdict(dict)
        """For each node, those that may have a token for it."""
        self._interrupted: dict[str, str] = {}
        self.loops_before: dict[str, list[str]] = defaultdict(list)
        for node in model.nodes:
            guards: list[Guard] = [*node.timers, *node.triggers, *node.catches]
            if node.behaviour != Await(kind="event"):
                self._interrupted |= {
                    guard.boundary: node.id for guard in guards if guard.boundary and guard.interrupting
                }
            for flow in node.flows if node.loop else ():
                self.loops_before[flow.target].append(node.id)

    def enter(self, id: str, time: int, *, stays: bool) -> None:
        if host := self._interrupted.get(id):
            self._spend(self._nodes[host], None)
        node = self._nodes.get(id)
        if node is None or stays:
            return
        self._entered[id] = time
        for target in {flow.target for flow in node.flows}:
            # The runs of a loop enter it one by one, and leave it as one.
            self._spare[id, target] = 1 if node.loop else self._spare[id, target] + 1
            self._offers[target][id] = None

    def take_towards(self, target: str) -> str | None:
        offers = self._offers[target] = {id: None for id in self._offers[target] if self._spare[id, target]}
        source = max(offers, key=self._entered.__getitem__, default=None)
        if source is not None:
            self._spend(self._nodes[source], target)
        return source

    def _spend(self, node: Node, target: str | None) -> None:
        splits = isinstance(node.behaviour, Fork) or (node.routing is Routing.ALL and node.behaviour != Await("event"))
        for each in {target} if splits and target else {flow.target for flow in node.flows}:
            self._spare[node.id, each] = max(0, self._spare[node.id, each] - 1)
