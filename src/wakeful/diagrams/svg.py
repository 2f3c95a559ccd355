"""Paints a scene, in light colours and with the classes by which `diagram.css` changes them."""

from collections.abc import Mapping
from math import ceil, floor

from wakeful.diagrams.badges import SIGNS, Badge, Mark, badges, mark_of, sign
from wakeful.diagrams.scene import BACKDROPS, POINTED, Edge, Scene, Shape, around
from wakeful.diagrams.shapes import body, line
from wakeful.diagrams.svg_writer import FAINT, INK, PAPER, SUNKEN, TINTS, Tint, lettered, tag, title
from wakeful.diagrams.trail import Trail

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
