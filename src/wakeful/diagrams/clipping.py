"""Ends a line at the outline of its shape."""

from math import dist

from wakeful.diagrams.scene import POINTED, ROUND, Point, Shape


def clipped(points: list[Point], shape: Shape | None) -> list[Point]:
    """Some tools start a line at the centre of its shape. This starts it at the outline."""
    if shape is None or shape.look.form not in (*POINTED, "task", "call", "frame"):
        return points
    outside = next((n for n, point in enumerate(points) if _depth(point, shape) > 1), 0)
    if not outside or _depth(points[0], shape) > 0.95:
        return points
    inner, outer = points[outside - 1], points[outside]
    for _ in range(16):
        middle = (inner[0] + outer[0]) / 2, (inner[1] + outer[1]) / 2
        inner, outer = (inner, middle) if _depth(middle, shape) > 1 else (middle, outer)
    return [inner, *points[outside:]]


def _depth(point: Point, shape: Shape) -> float:
    """0 at the centre of the shape, and 1 on its outline."""
    (x, y), box = shape.box.centre, shape.box
    across, down = 2 * abs(point[0] - x) / box.width, 2 * abs(point[1] - y) / box.height
    if shape.look.form in ROUND:
        return dist((0, 0), (across, down))
    return across + down if shape.look.form == "gateway" else max(across, down)
