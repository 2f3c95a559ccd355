"""What a diagram shows, before anything has a place."""

from dataclasses import dataclass, field

from wakeful.diagrams.scene import Line, Look, Move, Tail


@dataclass(eq=False, slots=True)
class Figure:
    element: str | None
    look: Look
    text: str
    title: str
    parent: "Figure | None" = None
    host: "Figure | None" = None
    """The figure on whose border it sits."""
    moves: set[Move] = field(default_factory=set)


@dataclass(eq=False, slots=True)
class Link:
    source: Figure
    target: Figure
    text: str = ""
    title: str = ""
    line: Line = "flow"
    tail: Tail = ""
    is_detour: bool = False
    """It is not the usual way out of its source."""
    moves: set[Move] = field(default_factory=set)


@dataclass(slots=True)
class Sketch:
    figures: list[Figure]
    """The start is the first."""
    links: list[Link]
