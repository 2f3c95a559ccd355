"""The outline of each node and the line of each edge. Colours are inherited from the group around them."""

from itertools import groupby
from math import dist

from wakeful.diagrams.icons import icon
from wakeful.diagrams.scene import BAND, ROUND, Box, Edge, Point, Shape
from wakeful.diagrams.svg_writer import number, tag


def body(shape: Shape) -> str:
    box, form = shape.box, shape.look.form
    x, y, right, bottom = map(number, (box.x, box.y, box.right, box.bottom))
    if form in ROUND:
        return _event(shape)
    match form:
        case "gateway":
            middle, centre = map(number, box.centre)
            diamond = tag("path", d=f"M{middle} {y}L{right} {centre}L{middle} {bottom}L{x} {centre}Z")
            return diamond + icon(shape.look.icon, box.centre, min(box.width, box.height) / 44)
        case "pool":
            return _rectangle(box, 4) + _band(shape)
        case "lane":
            return _rectangle(box, 0, fill="none")
        case "group":
            return _rectangle(box, 10, fill="none", stroke_dasharray="8 4 1 4")
        case "note":
            return tag("path", d=f"M{x} {y}m10 0h-10V{bottom}h10", fill="none")
        case "data":
            return tag(
                "path", d=f"M{x} {y}H{number(box.right - 11)}l11 11V{bottom}H{x}Zm{number(box.width - 11)} 0v11h11"
            )
        case "store":
            width, side = number(box.width), number(max(0, box.height - 12))
            arc = f"a{number(box.width / 2)} 6 0 0 0"
            drum = tag("path", d=f"M{x} {y}m0 6v{side}{arc} {width} 0v-{side}{arc} -{width} 0Z")
            return drum + tag("path", d=f"M{x} {y}m0 6{arc} {width} 0M{x} {y}m0 11{arc} {width} 0", fill="none")
    return _activity(shape)


def _rectangle(box: Box, radius: float, **attributes: str | float | None) -> str:
    return tag("rect", x=box.x, y=box.y, width=max(0, box.width), height=max(0, box.height), rx=radius, **attributes)


def _event(shape: Shape) -> str:
    look, (x, y) = shape.look, shape.box.centre
    radius = min(shape.box.width, shape.box.height) / 2
    dashes = "4 3" if look.dashed else None
    if look.form == "end":
        rings = tag("circle", cx=x, cy=y, r=radius - 1, stroke_width=3)
    else:
        rings = tag("circle", cx=x, cy=y, r=radius, stroke_dasharray=dashes)
    if look.form == "event":
        rings += tag("circle", cx=x, cy=y, r=radius - 2.8, stroke_dasharray=dashes and "3.3 2.5", stroke_width=1)
    return rings + icon(look.icon, (x, y), radius / 16.5, solid=look.throws)


def _activity(shape: Shape) -> str:
    look, box = shape.look, shape.box
    parts = [
        _rectangle(
            box,
            10,
            stroke_width=2.5 if look.form == "call" else None,
            stroke_dasharray="2 4" if look.dashed else None,
        )
    ]
    if look.doubled:
        parts.append(_rectangle(box.grown(-3), 7, fill="none"))
    parts.append(icon(look.icon, (box.x + 14, box.y + 13), 0.85))
    first = box.centre[0] - 8 * (len(look.markers) - 1)
    parts += (icon(marker, (first + 16 * n, box.bottom - 10), 0.75) for n, marker in enumerate(look.markers))
    return "".join(parts)


def _band(pool: Shape) -> str:
    """The line between a pool's name and its content, unless the name stands in the middle of an empty one."""
    box, label = pool.box, pool.label
    if label and label.turned:
        return tag("path", d=f"M{number(box.x + BAND)} {number(box.y)}V{number(box.bottom)}")
    if label and label.box.centre[1] < box.centre[1] - 1:
        return tag("path", d=f"M{number(box.x)} {number(box.y + BAND)}H{number(box.right)}")
    return ""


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
