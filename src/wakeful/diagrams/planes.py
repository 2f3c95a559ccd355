"""Reads the coordinates of a BPMN file, and judges whether they show a process."""

from dataclasses import dataclass

from wakeful.diagrams.scene import Box, Point, around
from wakeful.formats.bpmn.vocabulary import attribute, is_true, reference
from wakeful.formats.markup import Element, child, children
from wakeful.model import Model, Scope

_FARTHEST = 10_000_000
_SMALLEST = 8
_ROOM, _ROOM_PER_SHAPE = 5_000, 500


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
        return box if box and (box.x or box.y) and _lies_in(box, self.reach) else None

    def waypoints(self, id: str) -> list[Point]:
        written = (
            [_numbers(each, "x", "y") for each in children(self.drawn[id], "waypoint")] if id in self.drawn else []
        )
        points = [(each[0], each[1]) for each in written if each]
        return points if len(points) == len(written) and all(map(self.reach.holds, points)) else []

    def is_upright(self, id: str) -> bool:
        box = self.boxes[id]
        return not is_true(self.drawn[id].get("isHorizontal"), default=box.width >= box.height)


def find_plane(root: Element, model: Model) -> Plane | None:
    """The first that shows every node of the model in a place that makes sense."""
    for diagram in children(root, "BPMNDiagram"):
        for element in children(diagram, "BPMNPlane"):
            if plane := _read(element, model):
                return plane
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
    return Plane(drawn, {id: box for id, box in boxes.items() if _lies_in(box, reach)}, hidden, reach)


def _hidden(model: Model, drawn: dict[str, Element], boxes: dict[str, Box]) -> dict[str, str]:
    """Tools disagree on `isExpanded`, so what counts is whether the content is drawn inside."""
    inside: dict[str | None, list[Box]] = {}
    for node in model.nodes:
        if node.id in boxes:
            inside.setdefault(node.parent, []).append(boxes[node.id])
    collapsed = set()
    hidden: dict[str, str] = {}
    for node in model.nodes:
        if node.parent in collapsed or node.parent in hidden:
            assert node.parent
            hidden[node.id] = hidden.get(node.parent, node.parent)
        elif isinstance(node.behaviour, Scope) and node.id in boxes:
            content = inside.get(node.id, [])
            fits = all(_lies_in(box, boxes[node.id].grown(20)) for box in content)
            if not content or not (fits or is_true(drawn[node.id].get("isExpanded"))):
                collapsed.add(node.id)
    return hidden


def _lies_in(box: Box, outer: Box) -> bool:
    return outer.holds((box.x, box.y)) and outer.holds((box.right, box.bottom))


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
