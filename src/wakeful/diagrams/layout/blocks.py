"""What the stages of the layout hand to each other."""

from dataclasses import dataclass, field
from typing import Literal

from wakeful.diagrams.scene import POINTED, Label, Point
from wakeful.diagrams.sketch import Figure

Side = Literal["top", "bottom", "level"]
"""A `level` line leaves a block on the right, or enters it on the left."""
Use = Literal["in", "out"]

GUARD_SIZE = 30


@dataclass(eq=False, slots=True)
class Block:
    """A figure in its scope. Without a figure it is a gate: the point where a line crosses the scope's border."""

    figure: Figure | None
    width: float = 0
    above: float = 0
    below: float = 0
    """How far it reaches from its axis, on which level lines meet it."""
    label: Label | None = None
    """Relative to where the axis has its middle."""
    guards: list[Figure] = field(default_factory=list)
    legs: "list[Leg]" = field(default_factory=list)
    uses: dict[Side, set[Use]] = field(default_factory=lambda: {"top": set(), "bottom": set()})
    promise: int = 0
    """How much the best way on from here looks like the main path."""
    column: int = 0
    row: int = 0
    x: float = 0
    y: float = 0

    @property
    def is_pointed(self) -> bool:
        return self.figure is not None and self.figure.look.form in POINTED


@dataclass(eq=False, slots=True)
class Leg:
    """The part of a link that lies in one scope. It runs along one row, and turns off that to its two ends."""

    source: Block
    target: Block
    guard: Figure | None = None
    source_gate: Block | None = None
    target_gate: Block | None = None
    """The gates through which the link goes on inside the two blocks."""
    label: Label | None = None
    is_detour: bool = False
    drops: bool = False
    """It must leave by the bottom."""
    is_back: bool = False
    row: int = 0
    exit: Side = "level"
    entry: Side = "level"
    points: list[Point] = field(default_factory=list)

    @property
    def goal(self) -> Block:
        """Legs with one goal may merge."""
        return self.target_gate or self.target


def rise(gate: Block | None) -> float:
    """How far under the axis of its frame a gate lies."""
    return gate.y if gate else 0
