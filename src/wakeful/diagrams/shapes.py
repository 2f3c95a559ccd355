"""The SVG of outlines, icons, lines and labels. Outlines and lines inherit the colours of the group around them."""

import re
from itertools import groupby
from math import cos, dist, pi, sin
from typing import NamedTuple

from wakeful.diagrams.scene import BAND, ROUND, Box, Edge, Label, Point, Shape
from wakeful.diagrams.text import LEADING

PAPER, SUNKEN, TEXT, MUTED, INK, FAINT = "#ffffff", "#f6f7f9", "#1c2330", "#566072", "#667085", "#c4cad4"


class Tint(NamedTuple):
    line: str
    fill: str


TINTS = {
    "waiting": Tint("#2563eb", "#e9f0fe"),
    "failed": Tint("#d12f2f", "#fdecec"),
    "taken": Tint("#188050", "#e8f6ee"),
    "running": Tint("#2563eb", PAPER),
    "skipped": Tint("#935c00", "#fdf2d9"),
    "cancelled": Tint(MUTED, "#e4e7ee"),
    "dim": Tint(FAINT, PAPER),
}

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = {ord(letter): f"&#{ord(letter)};" for letter in "\"'\t\n\r"} | {38: "&amp;", 60: "&lt;", 62: "&gt;"}


def escape(text: str) -> str:
    """So that any text stays text."""
    return _NOT_XML.sub("\ufffd", text).translate(_ENTITIES)


def number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def tag(name: str, content: str = "", /, **attributes: str | float | None) -> str:
    """`content` is markup. An attribute is named with `_` for `-`, and left out if it is None."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(value) if isinstance(value, str) else number(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{name}{written}>{content}</{name}>" if content else f"<{name}{written}/>"


def title(text: str) -> str:
    return tag("title", escape(text)) if text else ""


def lettered(label: Label | None, *, outside: bool, dim: bool) -> str:
    """A label `outside` of a shape has a rim in the colour of the paper, against lines that pass behind it."""
    if label is None:
        return ""
    (middle, centre), step = label.box.centre, label.size * LEADING
    x = {"start": label.box.x, "middle": middle, "end": label.box.right}[label.anchor]
    first = centre - step * (len(label.lines) - 1) / 2 + label.size * 0.35
    return tag(
        "text",
        " ".join(tag("tspan", escape(line), x=x, y=first + n * step) for n, line in enumerate(label.lines)),
        class_="d-caption" if outside else "d-name",
        fill=INK if dim else MUTED if outside else TEXT,
        stroke=PAPER if outside else "none",
        stroke_width=3 if outside else None,
        paint_order="stroke" if outside else None,
        font_size=label.size,
        text_anchor=label.anchor,
        transform=f"rotate(-90 {number(middle)} {number(centre)})" if label.turned else None,
    )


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


def _circle(radius: float, y: float = 0) -> str:
    return f"M{-radius} {y}a{radius} {radius} 0 1 0 {2 * radius} 0a{radius} {radius} 0 1 0 {-2 * radius} 0Z"


def _polygon(corners: list[tuple[float, float]]) -> str:
    """Each corner is a radius and a part of a turn."""
    points = (f"{number(r * sin(2 * pi * turn))} {number(-r * cos(2 * pi * turn))}" for r, turn in corners)
    return f"M{'L'.join(points)}Z"


_TOOTH = ((5.3, -0.3), (7.3, -0.16), (7.3, 0.16), (5.3, 0.3))
_GEAR = _polygon([(radius, (n + part) / 8) for n in range(8) for radius, part in _TOOTH]) + _circle(2.2)
_ENVELOPE = "M-7-5H7V5H-7Z", "M-7-5L0 1L7-5"
_SOLID_ENVELOPE = "M-7-2.6L0 3L7-2.6V5H-7ZM-6.2-5H6.2L0 0Z"

# Each is the paths of a 16 by 16 square around the origin.
# What is filled when the event throws, and what is only ever a line.
_ICONS = {
    "message": _ENVELOPE,
    "timer": ("", _circle(7.5) + "M0-4.5V0L3 2"),
    "error": ("M-6.5 7L-2.5-6.5L2 1L6.5-7L2.8 6.5L-2-0.5Z", ""),
    "escalation": ("M0-7.5L5.5 6.5L0 1.5L-5.5 6.5Z", ""),
    "signal": ("M0-7.5L7 4.8H-7Z", ""),
    "conditional": ("", "M-5.5-7H5.5V7H-5.5ZM-3-3.5H3M-3 0H3M-3 3.5H3"),
    "link": ("M-6-2.5H1V-6L7.5 0L1 6V2.5H-6Z", ""),
    "compensate": ("M-8 0L-1.2-5V5ZM-1.2 0L5.6-5V5Z", ""),
    "cancel": ("M-6.5-4L-4-6.5L0-2.5L4-6.5L6.5-4L2.5 0L6.5 4L4 6.5L0 2.5L-4 6.5L-6.5 4L-2.5 0Z", ""),
    "terminate": (_circle(7.5), ""),
    "multiple": (_polygon([(7.5, n / 5) for n in range(5)]), ""),
    "service": ("", _GEAR),
    "user": ("", _circle(3, -3.5) + "M-6 7V6Q-6 2-2 2H2Q6 2 6 6V7"),
    "script": ("", "M-3.5-4L-7.5 0L-3.5 4M3.5-4L7.5 0L3.5 4M1.3-6L-1.3 6"),
    "businessRule": ("", "M-7-5.5H7V5.5H-7ZM-7-2H7M-7 1.8H7M-2.8-2V5.5"),
    "manual": ("", "M-7-1L-3-5.5H0L-2-2.5H6.5Q8-1.2 6.5 0H1H6Q7.4 1.3 6 2.6H1H4.5Q6 4 4.5 5.3H-5L-7 4Z"),
    "receive": _ENVELOPE,
    "send": (_SOLID_ENVELOPE, ""),
    "wait": ("", _circle(7) + "M-2-2.8V2.8M2-2.8V2.8"),
    "launch": ("", "M-1-5H-6V6H5V1M2-7H7V-2M7-7L-0.5 0.5"),
    "exclusive": ("", "M-5.5-5.5L5.5 5.5M5.5-5.5L-5.5 5.5"),
    "parallel": ("", "M0-8V8M-8 0H8"),
    "inclusive": ("", _circle(7.5)),
    "complex": ("", "M0-8V8M-8 0H8M-5.5-5.5L5.5 5.5M5.5-5.5L-5.5 5.5"),
    "eventBased": ("", _circle(10.5) + _circle(8.3) + _polygon([(5.3, n / 5) for n in range(5)])),
    "loop": ("", "M2.5 5.5A6 6 0 1 0-4.2 4.2M-4.2 0.2V4.6H-8.2"),
    "at-once": ("", "M-4.5-6V6M0-6V6M4.5-6V6"),
    "in-turn": ("", "M-6-4.5H6M-6 0H6M-6 4.5H6"),
    "collapsed": ("", "M-7-7H7V7H-7ZM0-3.8V3.8M-3.8 0H3.8"),
    "ad-hoc": ("", "M-7 2Q-3.5-5 0 0T7-2"),
}
_HEAVY = ("exclusive", "parallel", "inclusive", "complex", "at-once", "in-turn")


def icon(name: str, at: Point, scale: float = 1, *, solid: bool = False) -> str:
    if name not in _ICONS:
        return ""
    solid = solid or name == "send"
    area, lines = _ICONS["send" if solid and name == "message" else name]
    filled = tag("path", d=area, fill="currentColor") if solid and area else ""
    outline = lines if filled else area + lines
    return tag(
        "g",
        filled + (tag("path", d=outline) if outline else ""),
        transform=f"translate({number(at[0])} {number(at[1])}) scale({scale:.2f})",
        fill="none",
        stroke_width=1.9 if name in _HEAVY else 1.1,
    )
