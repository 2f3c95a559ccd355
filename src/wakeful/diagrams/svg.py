"""Paints a scene and the badges on its nodes, with the classes by which `diagram.css` changes their colours."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import ceil, floor
from typing import NamedTuple

from wakeful.diagrams.scene import BACKDROPS, POINTED, ROUND, Box, Edge, Point, Scene, Shape, around
from wakeful.diagrams.shapes import FAINT, INK, PAPER, SUNKEN, TINTS, Tint, body, escape, lettered, line, tag, title
from wakeful.diagrams.trail import Trail

_HEIGHT = 20
SIGNS = {"skipped": "m-4.5 -3.5 3.5 3.5-3.5 3.5m5 -7 3.5 3.5-3.5 3.5", "cancelled": "m-3.5 -3.5 7 7m0 -7-7 7"}
"""They tell these states from `taken` without colour. Each is a path from the centre."""


@dataclass(frozen=True)
class Mark:
    """How many wait and how many have failed at an element, and where a click on each count leads."""

    waiting: int = 0
    failed: int = 0
    waiting_link: str | None = None
    failed_link: str | None = None


class Badge(NamedTuple):
    box: Box
    markup: str


def mark_of(shape: Shape, marks: Mapping[str, Mark]) -> Mark | None:
    """With what a collapsed sub-process hides. Each link is that of the element with the most."""
    found = [marks[id] for id in (shape.element, *shape.hides) if id is not None and id in marks]
    if not found:
        return None
    return Mark(
        sum(mark.waiting for mark in found),
        sum(mark.failed for mark in found),
        max(found, key=lambda mark: mark.waiting).waiting_link,
        max(found, key=lambda mark: mark.failed).failed_link,
    )


def short(count: int) -> str:
    """Such as 999, 1.2k, 12.3k and 123k. It is never rounded up."""
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= size:
            whole, tenth = divmod(count * 10 // size, 10)
            return f"{whole}.{tenth}{unit}" if tenth and whole < 100 else f"{whole}{unit}"
    return str(count)


def _corner(shape: Shape, width: float) -> Point:
    """Where the badges begin. To the right of a gateway stand the names of its flows."""
    box = shape.box
    if shape.look.form == "gateway":
        return box.centre[0] - 5 - width, box.y - 4
    if shape.look.form in ROUND:
        return box.centre[0] + 7, box.y - 9
    return box.right + 9 - width, box.y - _HEIGHT / 2


def sign(shape: Shape, state: str) -> Badge:
    box, words = Box(*_corner(shape, _HEIGHT), _HEIGHT, _HEIGHT), f"{state.capitalize()}: {shape.title}"
    disc = tag("rect", x=box.x, y=box.y, width=_HEIGHT, height=_HEIGHT, rx=_HEIGHT / 2, fill=TINTS[state].line)
    lines = tag("path", d="M{:.1f} {:.1f}".format(*box.centre) + SIGNS[state], fill="none")
    looks = {"class_": f"d-badge d-{state}", "role": "img", "aria_label": words}
    return Badge(box, tag("g", title(words) + disc + lines, **looks, stroke=PAPER, stroke_width=1.5))


def badges(shape: Shape, mark: Mark) -> Iterator[Badge]:
    # The sign tells failures from waits without colour.
    counts = [
        (state, count, text, link, max(_HEIGHT, 12 + 6.6 * len(text)))
        for state, count, text, link in (
            ("waiting", mark.waiting, short(mark.waiting), mark.waiting_link),
            ("failed", mark.failed, f"! {short(mark.failed)}", mark.failed_link),
        )
        if count > 0
    ]
    x, y = _corner(shape, sum(each[-1] + 2 for each in counts))
    for state, count, text, link, width in counts:
        box, words = Box(x, y, width, _HEIGHT), f"{count:,} {state} at {shape.title}"
        pill = tag("rect", x=x, y=y, width=width, height=_HEIGHT, rx=_HEIGHT / 2, fill=TINTS[state].line, stroke=PAPER)
        figure = tag("text", escape(text), x=box.centre[0], y=y + 14, fill=PAPER, stroke="none")
        markup = tag(
            "a" if link else "g",
            title(words) + pill + figure,
            class_=f"d-badge d-{state}",
            href=link or None,
            role=None if link else "img",
            aria_label=words,
            font_size=11,
            font_weight=600,
            text_anchor="middle",
            stroke_width=1.5,
        )
        yield Badge(box, markup)
        x += width + 2


_MARGIN = 24
_FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"
_PLAIN = Tint(INK, PAPER)
_ROLES = {
    "pool": ("pool", Tint(FAINT, PAPER)),
    "lane": ("pool", Tint(FAINT, PAPER)),
    "frame": ("frame", Tint(INK, SUNKEN)),
    **dict.fromkeys(("group", "note", "data", "store"), ("artifact", _PLAIN)),
}


def render(scene: Scene, name: str, marks: Mapping[str, Mark], trail: Trail | None) -> str:
    behind: list[str] = []
    in_front: list[str] = []
    counts: list[Badge] = []
    for shape in scene.shapes:
        mark = mark_of(shape, marks)
        state = _state(shape, mark, trail)
        (behind if shape.look.form in BACKDROPS else in_front).append(_shape(shape, state))
        counts += badges(shape, mark) if mark else ()
        if state in SIGNS:
            counts.append(sign(shape, state))
    # Lines share stretches, and the one that was taken must be on top.
    states = [(edge, "" if not trail else "taken" if edge.moves & trail.moves else "dim") for edge in scene.edges]
    lines = [_edge(edge, state) for edge, state in sorted(states, key=lambda each: each[1] == "taken")]
    box = around([scene.box.grown(_MARGIN), *(badge.box.grown(4) for badge in counts)])
    # The half pixel keeps thin lines sharp.
    x, y = floor(box.x) - 0.5, floor(box.y) - 0.5
    width, height = ceil(box.right - x), ceil(box.bottom - y)
    paper = tag("rect", class_="paper", x=x, y=y, width=width, height=height, fill=PAPER)
    reading_order = sorted(counts, key=lambda badge: badge.box)
    return tag(
        "svg",
        "\n".join(["", paper, *behind, *lines, *in_front, *(badge.markup for badge in reading_order), ""]),
        xmlns="http://www.w3.org/2000/svg",
        class_="diagram",
        viewBox=f"{x} {y} {width} {height}",
        width=width,
        height=height,
        role="group",
        aria_label=f"Diagram of {name}",
        font_family=_FONT,
        stroke_width=1,
        stroke_linecap="round",
        stroke_linejoin="round",
    )


def _state(shape: Shape, mark: Mark | None, trail: Trail | None) -> str:
    if mark and (mark.failed > 0 or mark.waiting > 0):
        return "failed" if mark.failed > 0 else "waiting"
    if trail is None or shape.look.form in ("pool", "lane"):
        return ""
    return trail.nodes.get(shape.element or "") or ("taken" if shape.moves & trail.moves else "dim")


def _shape(shape: Shape, state: str) -> str:
    form = shape.look.form
    role, plain = _ROLES.get(form, ("node", _PLAIN))
    tint = TINTS.get(state, plain)
    text = lettered(shape.label, outside=form in POINTED or role == "artifact", dim=state == "dim")
    return tag(
        "g",
        title(shape.title) + body(shape) + text,
        data_element=shape.element,
        class_=_classes(role, state),
        color=tint.line,
        fill=plain.fill if role == "frame" else tint.fill,
        stroke="currentColor",
    )


def _edge(edge: Edge, state: str) -> str:
    return tag(
        "g",
        title(edge.title) + line(edge) + lettered(edge.label, outside=True, dim=state == "dim"),
        class_=_classes("edge", state),
        color=TINTS.get(state, _PLAIN).line,
        fill=PAPER,
        stroke="currentColor",
        stroke_width=2 if state == "taken" else None,
    )


def _classes(role: str, state: str) -> str:
    return f"d-{role} d-{state}" if state else f"d-{role}"
