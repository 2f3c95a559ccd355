"""What a model needs from the program that runs it."""

from dataclasses import dataclass

from wakeful.model.actions import Handle, Request
from wakeful.model.checks_walk import Layout
from wakeful.model.process import Model


@dataclass(frozen=True, slots=True)
class Needs:
    """The names that a program must bind to run a model, sorted."""

    services: tuple[str, ...]
    handlers: tuple[str, ...]


def needs(model: Model) -> Needs:
    parts = [placed.part for placed in Layout(model).parts()]
    return Needs(
        services=tuple(sorted({part.service for part in parts if isinstance(part, Request)})),
        handlers=tuple(sorted({part.name for part in parts if isinstance(part, Handle)})),
    )
