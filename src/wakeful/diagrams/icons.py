"""The small signs of BPMN, each as the paths of a 16 by 16 square around the origin."""

from math import cos, pi, sin

from wakeful.diagrams.scene import Point
from wakeful.diagrams.svg_writer import number, tag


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
