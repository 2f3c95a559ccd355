"""Which element of one version stands for which of another."""

from collections.abc import Mapping

from wakeful import model
from wakeful.errors import InvalidArgument
from wakeful.model import Graph, Node

_KINDS: dict[type, str] = {
    model.Start: "a start",
    model.Pass: "a gateway or a step that does nothing",
    model.Sleep: "a timer",
    model.Invoke: "a service call",
    model.CallProcess: "a call of a process",
    model.Detach: "a detached start",
    model.Reinvoke: "a re-invoke",
    model.Tasks: "a user task",
    model.Act: "an action",
    model.Decide: "a decision",
    model.Fork: "a fork",
    model.Join: "a join",
    model.Group: "a super-state",
    model.Throw: "an error or an escalation",
    model.Broadcast: "a signal throw",
    model.Compensate: "a compensation throw",
    model.End: "an end",
}


def kind_of(node: Node) -> str:
    """Tokens at nodes of one kind keep the same sort of state."""
    match node.behaviour:
        case model.Await(kind):
            text = f"a wait for {'an' if kind == 'event' else 'a'} {kind}"
        case model.Synchronize(inclusive):
            text = "an inclusive gateway" if inclusive else "a parallel gateway"
        case model.Scope(_, on_event):
            text = "an event sub-process" if on_event else "a sub-process"
        case behaviour:
            text = _KINDS[type(behaviour)]
    if (loop := node.loop) is None:
        return text
    if loop.collection is None and loop.count is None:
        return f"{text} in a loop with a condition"
    return f"{text} in a {'parallel' if loop.parallel else 'sequential'} loop{' over items' if loop.item else ''}"


class Elements:
    """Equal ids stand for one another unless the mapping says otherwise. Raises if an entry of it is wrong."""

    def __init__(self, old: Graph, new: Graph, version: int, mapping: Mapping[str, str]) -> None:
        self._old, self._new, self._version = old, new, version
        self._given = {source: target for source, target in mapping.items() if source in old.nodes}
        self.found: dict[str, str] = {"": ""}
        self.obstacles: dict[str, str] = {}
        """Why each of the other elements has no counterpart."""
        for id in sorted(old.nodes, key=lambda id: len(list(old.outwards(id)))):
            target = self._given.get(id) or self._implied(id)
            if not (obstacle := self._obstacle(id, target)):
                self.found[id] = target
            elif id in self._given:
                raise InvalidArgument(f"{id!r} cannot be mapped to {target!r}: {obstacle}")
            else:
                self.obstacles[id] = obstacle

    def _implied(self, id: str) -> str:
        """The builder and jPDL make ids from those of other elements, as in `approval.timeout` and `phase/review`."""
        if id not in self._new.nodes:
            for source in sorted(self._given, key=len, reverse=True):
                if id.startswith((f"{source}.", f"{source}/")):
                    derived = self._given[source] + id.removeprefix(source)
                    return derived if derived in self._new.nodes else id
        return id

    def _obstacle(self, id: str, target: str) -> str | None:
        if target not in self._new.nodes:
            return f"version {self._version} has no element {target!r}"
        was, now = kind_of(self._old.nodes[id]), kind_of(self._new.nodes[target])
        if was != now:
            return f"{id!r} is {was}, but in version {self._version} {target!r} is {now}"
        scopes = self._old.scope_of(id), self._new.scope_of(target)
        if self.found.get(scopes[0] or "") != (scopes[1] or ""):
            was, now = (f"in {scope!r}" if scope else "at the top" for scope in scopes)
            return f"{id!r} is {was}, but in version {self._version} {target!r} is {now}, which is another scope"
        return None
