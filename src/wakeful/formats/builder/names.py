"""Gives callables the names under which a model refers to them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from wakeful.errors import ModelError
from wakeful.formats.builder.errors import Place

Role = Literal["service", "handler"]
NameOf = Callable[[Role, Callable[..., Any]], str | None]
"""Gives the name under which a callable is already registered, if it is."""


class Reference(NamedTuple):
    """A service or handler as a step was given it."""

    target: str | Callable[..., Any]
    place: Place

    @property
    def label(self) -> str:
        return self.target if isinstance(self.target, str) else self.target.__name__


@dataclass(frozen=True, slots=True)
class Bindings:
    """The callables of a process that the engine has yet to bind, by name."""

    services: dict[str, Callable[..., Any]] = field(default_factory=dict)
    handlers: dict[str, Callable[..., Any]] = field(default_factory=dict)


class Names:
    def __init__(self, process: str, name_of: NameOf | None) -> None:
        self.bindings = Bindings()
        self._process = process
        self._name_of = name_of

    def service(self, reference: Reference) -> str:
        return self._name("service", reference, self.bindings.services)

    def handler(self, reference: Reference) -> str:
        return self._name("handler", reference, self.bindings.handlers)

    def _name(self, role: Role, reference: Reference, unbound: dict[str, Callable[..., Any]]) -> str:
        target = reference.target
        if isinstance(target, str):
            return target
        if self._name_of and (registered := self._name_of(role, target)):
            return registered
        name = f"{self._process}.{reference.label}"
        # Not `is`: each mention of a bound method makes a new object.
        if unbound.setdefault(name, target) != target:
            message = f"two different callables would be bound as {name!r}; rename or register one of them"
            raise ModelError([reference.place.finding(message)])
        return name
