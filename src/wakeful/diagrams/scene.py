"""What a diagram shows: as a sketch, before anything has a place, and as a scene, with everything placed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import dist
from typing import Literal, NamedTuple

from wakeful.model import Node

Point = tuple[float, float]
Move = tuple[str, str] | tuple[str, str, int]
"""From one node of the model to another. If several flows lead that way, it has the position of one."""

Form = Literal[
    "start", "event", "end", "gateway", "task", "call", "frame", "pool", "lane", "group", "note", "data", "store"
]
Line = Literal["flow", "message", "association", "arrow"]
"""An `arrow` is an association that has a direction."""
Tail = Literal["", "default", "conditional"]

ROUND = ("start", "event", "end")
POINTED = (*ROUND, "gateway")
"""A line can meet each side of these in one point only, and their names stand outside."""
BACKDROPS = ("pool", "lane", "frame", "group")
BAND = 30
"""The width of the strip that holds the name of a pool or a lane."""


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def centre(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2

    def holds(self, point: Point) -> bool:
        return self.x <= point[0] <= self.right and self.y <= point[1] <= self.bottom

    def encloses(self, box: "Box") -> bool:
        return self.holds((box.x, box.y)) and self.holds((box.right, box.bottom))

    def grown(self, by: float) -> "Box":
        return Box(self.x - by, self.y - by, self.width + 2 * by, self.height + 2 * by)


def around(boxes: Iterable[Box]) -> Box:
    all = list(boxes) or [Box(0, 0, 0, 0)]
    x, y = min(box.x for box in all), min(box.y for box in all)
    return Box(x, y, max(box.right for box in all) - x, max(box.bottom for box in all) - y)


@dataclass(frozen=True, slots=True)
class Look:
    form: Form
    kind: str
    """In words, such as `service task`."""
    icon: str = ""
    throws: bool = False
    dashed: bool = False
    """An event that does not interrupt, or an event sub-process."""
    doubled: bool = False
    markers: tuple[str, ...] = ()


class Label(NamedTuple):
    lines: tuple[str, ...]
    box: Box
    anchor: Literal["start", "middle", "end"] = "middle"
    size: float = 12
    turned: bool = False
    """It reads upwards."""

    def moved(self, right: float, down: float) -> "Label":
        return self._replace(box=self.box._replace(x=self.box.x + right, y=self.box.y + down))


@dataclass(frozen=True, slots=True)
class Shape:
    element: str | None
    """None for what only explains the model, such as the clock on a jPDL node."""
    look: Look
    box: Box
    title: str
    label: Label | None = None
    hides: tuple[str, ...] = ()
    """The nodes inside a collapsed sub-process."""
    moves: frozenset[Move] = frozenset()
    """Where it is no node of the model, it lies on an instance's path if one of these does."""

    def clipped(self, points: list[Point]) -> list[Point]:
        """Some tools start a line at the centre of its shape. This starts it at the outline."""
        if self.look.form not in (*POINTED, "task", "call", "frame"):
            return points
        outside = next((n for n, point in enumerate(points) if self._depth(point) > 1), 0)
        if not outside or self._depth(points[0]) > 0.95:
            return points
        inner, outer = points[outside - 1], points[outside]
        for _ in range(16):
            middle = (inner[0] + outer[0]) / 2, (inner[1] + outer[1]) / 2
            inner, outer = (inner, middle) if self._depth(middle) > 1 else (middle, outer)
        return [inner, *points[outside:]]

    def _depth(self, point: Point) -> float:
        """0 at the centre of the shape, and 1 on its outline."""
        (x, y), box = self.box.centre, self.box
        across, down = 2 * abs(point[0] - x) / box.width, 2 * abs(point[1] - y) / box.height
        if self.look.form in ROUND:
            return dist((0, 0), (across, down))
        return across + down if self.look.form == "gateway" else max(across, down)


@dataclass(frozen=True, slots=True)
class Edge:
    line: Line
    points: tuple[Point, ...]
    title: str = ""
    label: Label | None = None
    tail: Tail = ""
    moves: frozenset[Move] = frozenset()


@dataclass(frozen=True, slots=True)
class Scene:
    shapes: tuple[Shape, ...]
    """From back to front."""
    edges: tuple[Edge, ...]
    box: Box

    @staticmethod
    def of(shapes: list[Shape], edges: list[Edge]) -> "Scene":
        parts: list[Shape | Edge] = [*shapes, *edges]
        boxes = [shape.box for shape in shapes] + [part.label.box for part in parts if part.label]
        boxes += (Box(x, y, 0, 0) for edge in edges for x, y in edge.points)
        return Scene(tuple(shapes), tuple(edges), around(boxes))


def moves_of(node: Node) -> list[Move]:
    """One for each of its flows."""
    targets = Counter(flow.target for flow in node.flows)
    return [
        (node.id, flow.target) if targets[flow.target] == 1 else (node.id, flow.target, position)
        for position, flow in enumerate(node.flows)
    ]


def title_of(name: str, look: Look, id: str = "") -> str:
    """Such as `Charge the card (service task charge)`."""
    kind = look.kind if id in ("", name) else f"{look.kind} {id}"
    return f"{name} ({kind})" if name else kind[0].upper() + kind[1:]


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
