"""Which joins lie ahead of a token, so that a move or a migration does not leave one waiting for ever."""

from collections.abc import Iterable
from functools import lru_cache

from wakeful.core.data.tokens import Token
from wakeful.core.flow import gateways
from wakeful.core.kernel.step import Step
from wakeful.model import Fork, Graph, Join, Synchronize
from wakeful.model.checks.warnings import may_fork

Position = tuple[str, bool]
"""A node, and whether the token has yet to pass it."""

_MAX_NESTED_FORKS = 50


def position(step: Step, token: Token) -> Position:
    target = gateways.destination(step, token)
    return target or token.node, bool(target or token.wait)


def deadlocks(graph: Graph, positions: Iterable[Position]) -> set[str]:
    """The parallel joins at which the tokens of one scope cannot all be matched up."""
    positions = list(positions)
    return {
        join
        for join in _parallel_joins(graph)
        if sum(1 if (node, True) == (join, ahead) else _inflows(graph, node, join) for node, ahead in positions)
        % graph.incoming[join]
    }


@lru_cache(64)
def _parallel_joins(graph: Graph) -> list[str]:
    return [id for id, node in graph.nodes.items() if node.behaviour == Synchronize() and graph.incoming[id] > 1]


@lru_cache(16_384)
def _inflows(graph: Graph, start: str, join: str) -> int:
    """How many of the flows into the join can be reached from that node."""
    seen, pending, count = {start, join}, [start], 0
    while pending:
        node = graph.nodes.get(pending.pop())
        targets = [flow.target for flow in node.flows] if node else []
        count += targets.count(join)
        pending += set(targets) - seen
        seen.update(targets)
    return count


def leaves_fork(graph: Graph, fork: str, target: str) -> bool:
    """Whether the fork's branches meet at a join that a token at `target` would not get to."""
    own, _ = _branches(graph, fork)
    return bool(own) and own.isdisjoint(_walk(graph, [target])[0])


def fork_around(graph: Graph, target: str) -> str | None:
    """The fork in whose branch it lies, if a token there would get to the join."""
    if ahead := _walk(graph, [target])[0]:
        for id, node in graph.nodes.items():
            if isinstance(node.behaviour, Fork):
                own, inside = _branches(graph, id)
                if own & ahead and target in inside:
                    return id
    return None


def unforked_joins(graph: Graph, start: str, forks: int) -> set[str]:
    """Those that a token inside so many forks can get to with no fork left, and with no handler that could make one."""
    return _walk(graph, [start], forks, stops_at_handlers=True)[0]


def _branches(graph: Graph, fork: str) -> tuple[set[str], set[str]]:
    return _walk(graph, [flow.target for flow in graph.nodes[fork].flows])


def _walk(
    graph: Graph, starts: list[str], forks: int = 0, stops_at_handlers: bool = False
) -> tuple[set[str], set[str]]:
    """The joins that come with no fork of their own before them, and the nodes up to those."""
    found: set[str] = set()
    seen = {(start, forks) for start in starts}
    pending = list(seen)
    while pending:
        id, depth = pending.pop()
        if node := graph.nodes.get(id):
            depth += isinstance(node.behaviour, Fork) - isinstance(node.behaviour, Join)
            if depth < 0:
                found.add(id)
            elif stops_at_handlers and may_fork(node) and not isinstance(node.behaviour, Fork):
                continue
            elif depth <= _MAX_NESTED_FORKS:
                new = {(flow.target, depth) for flow in node.flows} - seen
                seen |= new
                pending += new
    return found, {id for id, depth in seen if depth == 0}
