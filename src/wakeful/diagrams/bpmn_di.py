"""Reads the coordinates of a BPMN file, and judges whether they show a process."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from math import dist

from wakeful.diagrams.notation import Notation, line_of, tail_of
from wakeful.diagrams.scene import BAND, Box, Edge, Label, Look, Move, Point, Scene, Shape, around, moves_of, title_of
from wakeful.diagrams.text import SMALL, centred, heading, label, widest_part, width_of
from wakeful.formats.bpmn.vocabulary import CONTAINERS, NODES, parts, reference
from wakeful.formats.xml import Element, attribute, child, children, id_of, is_true, tag_of
from wakeful.model import Model, Scope

_FARTHEST = 10_000_000
_SMALLEST = 8
_ROOM, _ROOM_PER_SHAPE = 5_000, 500
_DEPTHS = {"pool": 0, "lane": 1, "frame": 2, "group": 3}


@dataclass(slots=True)
class Plane:
    drawn: dict[str, Element]
    """The BPMNShape or BPMNEdge of each element."""
    boxes: dict[str, Box]
    hidden: dict[str, str]
    """For each node that is not shown, the collapsed sub-process that is."""
    reach: Box
    """Whatever lies outside of this is a mistake."""

    def label_box(self, id: str) -> Box | None:
        label = child(self.drawn[id], "BPMNLabel") if id in self.drawn else None
        box = None if label is None else _bounds(label)
        # Some tools write zeros for a label that was never placed.
        return box if box and (box.x or box.y) and self.reach.encloses(box) else None

    def waypoints(self, id: str) -> list[Point]:
        written = (
            [_numbers(each, "x", "y") for each in children(self.drawn[id], "waypoint")] if id in self.drawn else []
        )
        points = [(each[0], each[1]) for each in written if each]
        return points if len(points) == len(written) and all(map(self.reach.holds, points)) else []


def drawn_scene(notation: Notation, model: Model) -> Scene | None:
    """From the first plane that shows every node of the model in a place that makes sense."""
    for diagram in children(notation.root, "BPMNDiagram"):
        for element in children(diagram, "BPMNPlane"):
            if plane := _read(element, model):
                return _Reader(notation, plane, model).scene()
    return None


def _read(element: Element, model: Model) -> Plane | None:
    drawn = {reference(each, "bpmnElement"): each for each in children(element, "BPMNShape", "BPMNEdge")}
    boxes = {id: box for id, each in drawn.items() if (box := _bounds(each)) and min(box[2:]) >= _SMALLEST}
    if not model.nodes or model.nodes[0].id not in boxes:
        return None
    hidden = _hidden(model, drawn, boxes)
    shown = [node for node in model.nodes if node.id not in hidden]
    if any(node.id not in boxes for node in shown):
        return None
    own = [boxes[node.id] for node in shown]
    extent, room = around(own), _ROOM + _ROOM_PER_SHAPE * len(boxes)
    is_piled = len({box[:2] for box in own}) <= len(own) / 2
    has_strays = any(node.parent and not boxes[node.parent].grown(20).holds(boxes[node.id].centre) for node in shown)
    if is_piled or has_strays or max(extent.width, extent.height) > room:
        return None
    reach = extent.grown(room)
    return Plane(drawn, {id: box for id, box in boxes.items() if reach.encloses(box)}, hidden, reach)


def _hidden(model: Model, drawn: dict[str, Element], boxes: dict[str, Box]) -> dict[str, str]:
    """Tools disagree on `isExpanded`, so what counts is whether the content is drawn inside."""
    inside: dict[str | None, list[Box]] = defaultdict(list)
    for node in model.nodes:
        if node.id in boxes:
            inside[node.parent].append(boxes[node.id])
    collapsed = set()
    hidden: dict[str, str] = {}
    for node in model.nodes:
        if node.parent in collapsed or node.parent in hidden:
            assert node.parent
            hidden[node.id] = hidden.get(node.parent, node.parent)
        elif isinstance(node.behaviour, Scope) and node.id in boxes:
            content = inside[node.id]
            fits = all(boxes[node.id].grown(20).encloses(box) for box in content)
            if not content or not (fits or is_true(drawn[node.id].get("isExpanded"))):
                collapsed.add(node.id)
    return hidden


def _bounds(element: Element) -> Box | None:
    numbers = _numbers(child(element, "Bounds"), "x", "y", "width", "height")
    return Box(*numbers) if numbers else None


def _numbers(element: Element | None, *names: str) -> list[float] | None:
    try:
        numbers = [float(attribute(element, name)) for name in names]
    except ValueError:
        return None
    # NaN fails this test too.
    return numbers if all(abs(number) < _FARTHEST for number in numbers) else None


class _Reader:
    def __init__(self, notation: Notation, plane: Plane, model: Model) -> None:
        self._notation, self._plane = notation, plane
        self._own = {node.id for node in model.nodes}
        self._moves = {
            flow.id: move for node in model.nodes for flow, move in zip(node.flows, moves_of(node), strict=True)
        }
        self._undoing = {node.id: (node.id, node.compensation) for node in model.nodes if node.compensation}
        self._hides: dict[str, list[str]] = defaultdict(list)
        for id, owner in plane.hidden.items():
            self._hides[owner].append(id)
        self._shapes: dict[str, Shape] = {}
        self._ends: dict[str, list[Point]] = defaultdict(list)
        """Where lines meet each shape."""
        for id, element in notation.elements.items():
            if points := plane.waypoints(id):
                self._ends[reference(element, "sourceRef")].append(points[0])
                self._ends[reference(element, "targetRef")].append(points[-1])

    def scene(self) -> Scene:
        shown = {id: element for id, element in self._notation.elements.items() if not self._is_hidden(element)}
        for id, element in shown.items():
            if id in self._plane.boxes and (look := self._notation.look(element, expanded=self._is_open(element))):
                self._shapes[id] = self._shape(id, element, look)
        edges = [edge for id, each in shown.items() if (edge := self._edge(id, each))]
        # The larger lie behind, so a boundary event is on top of its host.
        order = sorted(self._shapes.values(), key=lambda s: (_DEPTHS.get(s.look.form, 4), -s.box.width * s.box.height))
        return Scene.of(order, edges)

    def _is_hidden(self, element: Element) -> bool:
        return any(id_of(outer) in self._hides for outer in element.iterancestors() if not _is_own_link(element, outer))

    def _is_open(self, element: Element) -> bool:
        if tag_of(element) not in CONTAINERS or id_of(element) in self._hides:
            return False
        return any(id_of(inner) in self._plane.boxes for inner in parts(element, *NODES))

    def _shape(self, id: str, element: Element, look: Look) -> Shape:
        name, box = self._notation.name(element), self._plane.boxes[id]
        text = name or (id if look.form in ("task", "call") else "")
        label = self._band(id, text, element) if look.form in ("pool", "lane") else self._label(id, text, look)
        moves = self._undoes(element) if look.icon == "compensate" else frozenset()
        title = title_of(name, look, id if id in self._own else "")
        return Shape(id, look, box, title, label, tuple(self._hides.get(id, ())), moves)

    def _undoes(self, boundary: Element | None) -> frozenset[Move]:
        move = None if boundary is None else self._undoing.get(reference(boundary, "attachedToRef"))
        return frozenset([move] if move else [])

    def _label(self, id: str, text: str, look: Look) -> Label | None:
        box = self._plane.boxes[id]
        if look.form in ("task", "call"):
            return _inside(text, box, look)
        if look.form in ("frame", "group"):
            return heading(text, box)
        if look.form == "note":
            most = max(2, int(box.height / 13) + 1)
            made = label(text, max(box.width - 6, 60), most, SMALL, "start")
            return made and made.moved(box.x + 6, box.y + max(0, box.height - made.box.height) / 2)
        host = self._plane.boxes.get(reference(self._notation.elements[id], "attachedToRef"))
        ends = self._ends[id]
        is_under_busy = host.centre[1] > box.bottom if host else any(y > box.bottom - 4 for _, y in ends)
        if is_under_busy and (host or not any(y < box.y + 4 for _, y in ends)):
            return self._outside(id, text, (box.centre[0], box.y - 4), above=True)
        return self._outside(id, text, (box.centre[0], box.bottom + 5))

    def _outside(self, id: str, text: str, top: Point, *, above: bool = False) -> Label | None:
        placed = self._plane.label_box(id)
        width = max(placed.width + 8 if placed else 0, 92, min(widest_part(text), 160))
        made = label(text, width, 6, SMALL)
        if made is None:
            return None
        x, y = (placed.centre[0], placed.y) if placed else (top[0], top[1] - above * made.box.height)
        return made.moved(x - made.box.width / 2, y)

    def _band(self, id: str, text: str, element: Element) -> Label | None:
        box = self._plane.boxes[id]
        if tag_of(element) == "participant" and not attribute(element, "processRef"):
            return centred(text, box.grown(-4))
        if not is_true(self._plane.drawn[id].get("isHorizontal"), default=box.width >= box.height):
            return centred(text, Box(box.x + 4, box.y, box.width - 8, BAND))
        made = centred(text, Box(0, 0, box.height - 8, BAND - 4))
        if made is None:
            return None
        across, along = made.box.height, made.box.width
        return made._replace(
            box=Box(box.x + (BAND - across) / 2, box.centre[1] - along / 2, across, along), turned=True
        )

    def _edge(self, id: str, element: Element) -> Edge | None:
        if (line := line_of(element)) is None:
            return None
        source, target = reference(element, "sourceRef"), reference(element, "targetRef")
        first, last, points = self._shapes.get(source), self._shapes.get(target), self._plane.waypoints(id)
        if len(set(points)) < 2:
            if not (first and last) or first is last or line != "flow":
                return None
            points = [first.box.centre, last.box.centre]
        points = first.clipped(points) if first else points
        points = last.clipped(points[::-1])[::-1] if last else points
        origin, name = self._notation.elements.get(source), self._notation.name(element)
        moves = frozenset([self._moves.get(id, (source, target))]) if line == "flow" else self._undoes(origin)
        label = self._outside(id, name, _beside(points, name), above=True)
        return Edge(line, tuple(points), name, label, tail_of(element, origin), moves)


def _inside(text: str, box: Box, look: Look) -> Label | None:
    """In the middle, unless a long name must keep clear of the icon and the markers."""
    made = centred(text, box.grown(-6))
    top, bottom = 19 if look.icon else 4, 16 if look.markers else 3
    is_clear = made is None or (made.box.y >= box.y + top and made.box.bottom <= box.bottom - bottom)
    if is_clear or box.height < 60:
        return made
    return centred(text, Box(box.x + 5, box.y + top, box.width - 10, box.height - top - bottom))


def _is_own_link(element: Element, outer: Element) -> bool:
    """The data associations of a sub-process are written inside it, but drawn outside."""
    return element.getparent() is outer and tag_of(element).endswith("putAssociation")


def _beside(points: list[Point], text: str) -> Point:
    """Over the middle of the longest stretch, or to its right if that is steep."""
    (x1, y1), (x2, y2) = max(pairwise(points), key=lambda ends: dist(*ends))
    if abs(x2 - x1) >= abs(y2 - y1):
        return (x1 + x2) / 2, (y1 + y2) / 2 - 3
    return (x1 + x2) / 2 + min(width_of(text[:50], SMALL), 92) / 2 + 6, (y1 + y2) / 2 + 7
