"""What the stages of the layout hand to each other: blocks with their sizes, and the lines between them."""

from dataclasses import dataclass, field
from typing import Literal

from wakeful.diagrams.scene import POINTED, Box, Figure, Label, Point
from wakeful.diagrams.text import SMALL, label, widest_part, width_of

Side = Literal["top", "bottom", "level"]
"""A `level` line leaves a block on the right, or enters it on the left."""
Use = Literal["in", "out"]

BOUNDARY_SIZE = 30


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
    boundaries: list[Figure] = field(default_factory=list)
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
    boundary: Figure | None = None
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


_EVENT, _GATEWAY = 34, 44
_TASK_WIDTH, _TASK_HEIGHT, _WIDEST_TASK = 112, 72, 168
_DOCK = BOUNDARY_SIZE + 6


def small_label(text: str, most: int = 3) -> Label | None:
    width = max(96, min(widest_part(text), 150), min(width_of(text[:99], SMALL) / 2.4, 150))
    return label(text, width, most, SMALL)


def least_width(block: Block) -> float:
    """Room on the bottom for the boundary events, and for one line in and one out."""
    return (len(block.boundaries) + 2) * _DOCK if block.boundaries else 0


def measure(block: Block, figure: Figure) -> None:
    """Of anything but a frame."""
    if block.is_pointed:
        block.width = _GATEWAY if figure.look.form == "gateway" else _EVENT
        block.above = block.below = block.width / 2
        block.label = small_label(figure.text)
        return
    wanted = max(widest_part(figure.text), width_of(figure.text[:99]) / 1.8) + 20
    block.width = 2 * round(max(_TASK_WIDTH, min(wanted, _WIDEST_TASK), least_width(block)) / 2)
    made = label(figure.text, block.width - 16, 4)
    block.above = block.below = round(max(_TASK_HEIGHT, made.box.height + 42 if made else 0) / 2)
    block.label = made and made.moved(-made.box.width / 2, -made.box.height / 2)


def put_label(block: Block) -> None:
    """The name of an event or a gateway goes to a side that no line uses, or else into a corner."""
    if not (block.is_pointed and block.label and block.figure):
        return
    label, (_, _, width, height) = block.label, block.label.box
    free = [side for side, uses in block.uses.items() if not uses]
    if "bottom" in free and not (block.figure.look.form == "gateway" and "top" in free):
        block.label = label.moved(-width / 2, block.below + 5)
    elif free:
        block.label = label.moved(-width / 2, -block.above - height - 5)
    else:
        block.label = label._replace(anchor="end").moved(-width - 10, -block.above - height + 2)


def reach(block: Block) -> tuple[float, float, float]:
    """Sideways, up and down from the middle of its axis, with its name and boundary events."""
    box = block.label.box if block.label else Box(0, 0, 0, 0)
    below = block.below + (BOUNDARY_SIZE / 2 if block.boundaries else 0)
    return max(block.width / 2, -box.x, box.right), max(block.above, -box.y), max(below, box.bottom)


def dock(block: Block, side: Side, user: Use | Figure) -> float:
    """How far right of the middle a boundary event sits, or a line meets the top or the bottom."""
    uses = block.uses[side]
    boundaries = block.boundaries[::-1] if side == "bottom" else []
    has_exit = "out" in uses or (side == "bottom" and any(leg.drops and not leg.boundary for leg in block.legs[:99]))
    users: list[Use | Figure] = [
        *(("in",) if "in" in uses else ()),
        *boundaries,
        *(("out",) if has_exit or user == "out" else ()),
    ]
    position = users.index(user)
    if boundaries:
        return block.width / 2 - _DOCK * (len(users) - position - 0.5) - 4
    return _DOCK * (position - (len(users) - 1) / 2)
