"""Writes SVG elements, in which any text stays text."""

import re
from typing import NamedTuple

from wakeful.diagrams.scene import Label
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
