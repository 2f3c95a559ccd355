"""The names that a part of an expression sees, and what it can reach inside their values."""

from collections.abc import Callable, Mapping
from typing import Any

from wakeful.expressions.budget import spend
from wakeful.expressions.expression import MISSING, Resolver, variable
from wakeful.expressions.feel.kinds import UNBOUNDED, Kind, kind_of
from wakeful.expressions.feel.temporal import temporal_property


class Scope:
    __slots__ = ("_layers", "_variables", "resolve")

    def __init__(
        self, resolve: Resolver, layers: tuple[Mapping[str, Any], ...] = (), variables: dict[str, Any] | None = None
    ) -> None:
        self.resolve = resolve
        self._layers = layers
        # The resolver decodes a variable each time, which a loop should not pay for.
        self._variables = {} if variables is None else variables

    def within(self, *layers: Mapping[str, Any]) -> "Scope":
        return Scope(self.resolve, layers + self._layers, self._variables)

    def look_up(self, name: str) -> Any:
        for layer in self._layers:
            if name in layer:
                return layer[name]
        if name not in self._variables:
            value = variable(self.resolve, name)
            self._variables[name] = None if value is MISSING else value
        return self._variables[name]


Term = Callable[[Scope], Any]


def member(owner: Any, name: str) -> Any:
    match kind_of(owner):
        case Kind.CONTEXT:
            return owner.get(name)
        case Kind.LIST:
            spend(len(owner))
            return [member(item, name) for item in owner]
        case Kind.DATE | Kind.TIME | Kind.DATE_TIME | Kind.DURATION | Kind.MONTHS:
            return temporal_property(owner, name)
        case Kind.RANGE:
            ends = {"start": owner.start, "end": owner.end}
            found = (ends | {"start included": owner.start_included, "end included": owner.end_included}).get(name)
            return None if found is UNBOUNDED else found
    return None
