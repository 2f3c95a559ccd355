"""Lays scopes out from the inside, and joins the legs of each link."""

from collections import defaultdict
from itertools import pairwise

from wakeful.diagrams import text
from wakeful.diagrams.layout.blocks import BOUNDARY_SIZE, Block, Leg, dock, least_width, measure, small_label
from wakeful.diagrams.layout.ranks import arrange, connected_parts, rank
from wakeful.diagrams.layout.spacing import space
from wakeful.diagrams.scene import Box, Edge, Figure, Link, Point, Scene, Shape, Sketch

_PADDING, _HEADING, _PART_GAP = 24, 38, 36


def lay_out(sketch: Sketch) -> Scene:
    return _Nest(sketch).scene()


def effort(sketch: Sketch) -> int:
    """One for each link, and one for each border that it crosses."""
    around = {figure: frozenset(_outwards(figure)[1:]) for figure in sketch.figures}
    return sum(1 + len(around[link.source] ^ around[link.target]) for link in sketch.links)


def _outwards(figure: Figure) -> list[Figure]:
    figures = [figure]
    while figures[-1].parent:
        figures.append(figures[-1].parent)
    return figures


class _Nest:
    def __init__(self, sketch: Sketch) -> None:
        self._blocks = {figure: Block(figure) for figure in sketch.figures if not figure.host}
        self._scopes: dict[Figure | None, list[Block]] = defaultdict(list)
        for figure in sketch.figures:
            if figure.host:
                self._blocks[figure.host].boundaries.append(figure)
            else:
                self._scopes[figure.parent].append(self._blocks[figure])
        self._entrances: dict[tuple[Figure, Figure], Leg] = {}
        self._legs = {link: self._split(link) for link in sketch.links}
        for block in self._blocks.values():
            # A frame's own flows would be taken for those that come out of it.
            has_gates = any(leg.source_gate for leg in block.legs)
            for leg in block.legs:
                leg.drops = bool(leg.boundary) or (has_gates and not leg.source_gate)
            order = {boundary: position for position, boundary in enumerate(block.boundaries, 1)}
            block.legs.sort(key=lambda leg: order[leg.boundary] if leg.boundary else 0)

    def _split(self, link: Link) -> list[Leg]:
        """Out through the frames around the source, across, and in through those around the target."""
        outs, ins = _outwards(link.source.host or link.source), _outwards(link.target)
        while len(outs) > 1 and len(ins) > 1 and outs[-1] is ins[-1]:
            del outs[-1], ins[-1]
        legs: list[Leg] = []
        gate = None
        for inner, frame in pairwise(outs):
            legs.append(self._leg(self._blocks[inner], self._gate(frame), gate, None))
            gate = legs[-1].target
        inward: list[Leg] = []
        entrance = None
        for inner, frame in pairwise(ins):
            if (frame, link.target) not in self._entrances:
                self._entrances[frame, link.target] = self._leg(self._gate(frame), self._blocks[inner], None, entrance)
            inward.insert(0, self._entrances[frame, link.target])
            entrance = inward[0].source
        legs.append(self._leg(self._blocks[outs[-1]], self._blocks[ins[-1]], gate, entrance))
        legs[0].boundary = link.source if link.source.host else None
        legs[0].label, legs[0].is_detour = small_label(link.text), link.is_detour
        return legs + inward

    def _gate(self, frame: Figure) -> Block:
        self._scopes[frame].append(Block(None))
        return self._scopes[frame][-1]

    @staticmethod
    def _leg(source: Block, target: Block, source_gate: Block | None, target_gate: Block | None) -> Leg:
        source.legs.append(Leg(source, target, source_gate=source_gate, target_gate=target_gate))
        return source.legs[-1]

    def scene(self) -> Scene:
        outermost_first = sorted(self._blocks, key=lambda figure: len(_outwards(figure)))
        for figure in reversed(outermost_first):
            if figure in self._scopes:
                self._fill(figure)
            else:
                measure(self._blocks[figure], figure)
        _stack(self._scopes[None])
        shapes = []
        for figure in outermost_first:
            block = self._blocks[figure]
            _move(self._scopes.get(figure, []), block.x, block.y)
            shapes += _shapes(block, figure)
        return Scene.of(shapes, [_edge(link, legs) for link, legs in self._legs.items()])

    def _fill(self, figure: Figure) -> None:
        """Sizes a frame, and leaves its content relative to the middle of its axis, which is that of its main path."""
        frame, content = self._blocks[figure], self._scopes[figure]
        width, height, axis = _stack(content)
        name = min(text.width_of(figure.text[:99]), 320)
        frame.width = 2 * round((max(width, name, least_width(frame)) + 2 * _PADDING) / 2)
        frame.above = axis + _HEADING
        frame.below = round(height - axis + _PADDING + (6 if figure.look.markers or frame.boundaries else 0))
        frame.label = text.heading(figure.text, Box(-frame.width / 2, -frame.above, frame.width, 0))
        _move(content, -round(width / 2), -axis)


def _stack(blocks: list[Block]) -> tuple[float, float, float]:
    """Puts the connected parts under each other. Returns the width, the height and the main path's `y`."""
    width, bottom = 0.0, -float(_PART_GAP)
    axes = []
    # Event sub-processes and other loose parts go under the one that has a way in.
    for part in sorted(connected_parts(blocks), key=lambda part: not any(map(_is_way_in, part))):
        roots = rank(sorted(part, key=lambda block: not _is_way_in(block)))
        arrange(part, roots)
        right, bottom = space(part, bottom + _PART_GAP)
        width = max(width, right)
        axes.append(roots[0].y)
    return width, bottom, axes[0] if axes else 0


def _is_way_in(block: Block) -> bool:
    return block.figure.look.form == "start" if block.figure else bool(block.legs)


def _move(blocks: list[Block], right: float, down: float) -> None:
    for block in blocks:
        block.x += right
        block.y += down
        for leg in block.legs:
            leg.points = [(x + right, y + down) for x, y in leg.points]
            leg.label = leg.label and leg.label.moved(right, down)


def _shapes(block: Block, figure: Figure) -> list[Shape]:
    box = Box(block.x - block.width / 2, block.y - block.above, block.width, block.above + block.below)
    shapes = [
        Shape(figure.element, figure.look, box, figure.title, block.label and block.label.moved(block.x, block.y))
    ]
    for boundary in block.boundaries:
        seat = Box(block.x + dock(block, "bottom", boundary), box.bottom, 0, 0).grown(BOUNDARY_SIZE / 2)
        shapes.append(Shape(boundary.element, boundary.look, seat, boundary.title, moves=frozenset(boundary.moves)))
    return shapes


def _edge(link: Link, legs: list[Leg]) -> Edge:
    points: list[Point] = []
    for point in (point for leg in legs for point in leg.points):
        if len(points) > 1 and any(points[-2][axis] == points[-1][axis] == point[axis] for axis in (0, 1)):
            points.pop()
        points.append(point)
    return Edge(link.line, tuple(points), link.title, legs[0].label, link.tail, frozenset(link.moves))
