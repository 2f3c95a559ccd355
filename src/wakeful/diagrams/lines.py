"""The line of an edge, with its ends. They are drawn in place, as SVG's markers would need ids."""

from itertools import groupby
from math import dist

from wakeful.diagrams.scene import Edge, Point
from wakeful.diagrams.svg_writer import number, tag

_CORNER = 8
_DASHES = {"message": "6 5", "association": "1 4", "arrow": "1 4"}


def line(edge: Edge) -> str:
    points = [point for point, _ in groupby(edge.points)]
    if len(points) < 2:
        return ""
    start, end = (points[0], points[1]), (points[-1], points[-2])
    if edge.line in ("flow", "message"):
        points[-1] = _towards(*end, min(8, dist(*end)))
    parts = [tag("path", d=_rounded(points), fill="none", stroke_dasharray=_DASHES.get(edge.line))]
    head = _sign(*end, (8, -3.2), (1, 0), (8, 3.2))
    if edge.line == "flow":
        parts.append(tag("path", d=f"{head}Z", fill="currentColor"))
    elif edge.line == "message":
        parts += tag("path", d=f"{head}Z"), tag("circle", cx=start[0][0], cy=start[0][1], r=3.5)
    elif edge.line == "arrow":
        parts.append(tag("path", d=head, fill="none"))
    if edge.tail == "default":
        parts.append(tag("path", d=_sign(*start, (6, 4), (12, -4))))
    elif edge.tail == "conditional":
        parts.append(tag("path", d=_sign(*start, (0, 0), (7, 4), (14, 0), (7, -4)) + "Z"))
    return "".join(parts)


def _pair(point: Point) -> str:
    return f"{number(point[0])} {number(point[1])}"


def _towards(origin: Point, goal: Point, along: float, aside: float = 0) -> Point:
    length = dist(origin, goal) or 1
    x, y = (goal[0] - origin[0]) / length, (goal[1] - origin[1]) / length
    return origin[0] + x * along - y * aside, origin[1] + y * along + x * aside


def _sign(origin: Point, goal: Point, *corners: Point) -> str:
    return "M" + "L".join(_pair(_towards(origin, goal, *corner)) for corner in corners)


def _rounded(points: list[Point]) -> str:
    steps = [f"M{_pair(points[0])}"]
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        radius = min(_CORNER, dist(before, corner) / 2, dist(corner, after) / 2)
        bend = _pair(_towards(corner, before, radius)), _pair(corner), _pair(_towards(corner, after, radius))
        steps.append("L{}Q{} {}".format(*bend))
    return "".join(steps) + f"L{_pair(points[-1])}"
