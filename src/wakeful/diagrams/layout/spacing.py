"""Gives columns, gutters and rows the room that their content needs, and each leg its points."""

import heapq
from collections import defaultdict

from wakeful.diagrams.layout.blocks import BOUNDARY_SIZE, Block, Leg, dock, put_label, reach, rise
from wakeful.diagrams.scene import Point

_GUTTER, _ROW_GAP, _TRACK, _ARROW = 40, 24, 12, 10


class _Tracks:
    """The upright lines in gutters. Those of one owner merge, and others that overlap lie side by side."""

    def __init__(self) -> None:
        self._spans: dict[int, dict[object, tuple[int, int]]] = defaultdict(dict)
        self.number: dict[object, int] = {}
        self.room: dict[int, float] = defaultdict(float)
        self.outermost: set[object] = set()
        """These come in at the height of another gate, and must turn before the lines to that one begin."""

    def add(self, gutter: int, owner: object, *rows: int) -> None:
        rows += self._spans[gutter].get(owner, ())
        self._spans[gutter][owner] = min(rows), max(rows)

    def settle(self) -> None:
        for gutter, spans in self._spans.items():
            ends: list[tuple[int, int]] = []
            for owner, (first, last) in sorted(spans.items(), key=lambda item: (item[0] in self.outermost, item[1])):
                can_follow = ends and ends[0][0] < first and owner not in self.outermost
                self.number[owner] = heapq.heappop(ends)[1] if can_follow else len(ends) + 1
                heapq.heappush(ends, (last, self.number[owner]))
            self.room[gutter] = len(ends) * _TRACK


def space(blocks: list[Block], top: float) -> tuple[float, float]:
    """Lays one connected part out from `top` down. Returns where it ends, to the right and below."""
    spacing = _Spacing(blocks)
    extent = spacing.space_columns(), spacing.space_rows(top)
    spacing.trace()
    return extent


def _lift(leg: Leg) -> float:
    """In the row of one of its ends, a leg runs at the height of that end's gate."""
    if leg.row == leg.source.row:
        return rise(leg.source_gate)
    return rise(leg.target_gate) if leg.row == leg.target.row else 0


def _origin(leg: Leg) -> object:
    return leg.source_gate or leg.boundary or (leg.source, leg.drops)


class _Spacing:
    def __init__(self, blocks: list[Block]) -> None:
        self._blocks = blocks
        self._legs = [leg for block in blocks for leg in block.legs]
        self._exits, self._entries = _Tracks(), _Tracks()
        for leg in self._legs:
            if leg.exit == "level" and leg.row != leg.source.row:
                self._exits.add(leg.source.column, _origin(leg), leg.row, leg.source.row)
            if leg.entry == "level" and (leg.row != leg.target.row or rise(leg.target_gate) != _lift(leg)):
                self._entries.add(leg.target.column - 1, leg.goal, leg.row, leg.target.row)
                if leg.row == leg.target.row:
                    self._entries.outermost.add(leg.goal)
        self._exits.settle()
        self._entries.settle()
        self._halves: dict[int, float] = defaultdict(float)
        for block in blocks:
            put_label(block)
            self._halves[block.column] = max(self._halves[block.column], reach(block)[0])
        self._xs: dict[int, float] = {}
        self._ys: dict[int, float] = {}

    def _label_start(self, leg: Leg) -> float:
        """From the middle of the source's column. The label of a leg that goes back ends there."""
        source, half = leg.source, self._halves[leg.source.column]
        turn = dock(source, leg.exit, leg.boundary or "out") if leg.exit != "level" else source.width / 2
        if leg.is_back:
            return turn - 8
        if tracks := self._exits.room[source.column]:
            return half + tracks + 8
        name = source.label.box if source.label and source.is_pointed and leg.exit == "level" else None
        is_in_the_way = name and leg.label and name.y < 0 and name.bottom > -leg.label.box.height - 6
        return (max(turn, name.right) if name and is_in_the_way else turn) + 10

    def space_columns(self) -> float:
        last = max(block.column for block in self._blocks)
        filled = {block.column for block in self._blocks if block.figure}
        gutters = {}
        for n in range(-1, last + 1):
            tracks = self._exits.room[n] + self._entries.room[n]
            least = _GUTTER if {n, n + 1} <= filled else 0
            gutters[n] = max(least, tracks + 2 * _ARROW if tracks else 0)
        for leg in self._legs:
            if leg.label:
                n, start, width = leg.source.column, self._label_start(leg), leg.label.box.width
                gutter, beyond = (n - 1, width - start) if leg.is_back else (n, start + width)
                needed = beyond - self._halves[n] + self._entries.room[gutter] + _ARROW + 4
                gutters[gutter] = max(gutters[gutter], needed)
        x = gutters[-1]
        for n in range(last + 1):
            self._xs[n] = round(x + self._halves[n])
            x = self._xs[n] + self._halves[n] + gutters[n]
        return x

    def space_rows(self, top: float) -> float:
        above: dict[int, float] = defaultdict(float)
        below: dict[int, float] = defaultdict(float)
        for block in self._blocks:
            _, up, down = reach(block)
            above[block.row], below[block.row] = max(above[block.row], up), max(below[block.row], down)
        for leg in self._legs:
            above[leg.row] = max(above[leg.row], leg.label.box.height - 8 if leg.label else 0)
            if leg.drops and leg.exit == "level":
                below[leg.source.row] = max(below[leg.source.row], _underpass(leg))
        y = top - _ROW_GAP
        for row in sorted(above):
            self._ys[row] = round(y + _ROW_GAP + above[row])
            y = self._ys[row] + below[row]
        return y

    def trace(self) -> None:
        for block in self._blocks:
            block.x, block.y = self._xs[block.column], self._ys[block.row]
        for leg in self._legs:
            y = self._ys[leg.row] + _lift(leg)
            leg.points = [*self._leaving(leg, y), *self._arriving(leg, y)]
            if label := leg.label:
                x = leg.source.x + self._label_start(leg) - leg.is_back * label.box.width
                leg.label = label._replace(anchor="end" if leg.is_back else "start").moved(x, y - label.box.height - 3)

    def _leaving(self, leg: Leg, y: float) -> list[Point]:
        source = leg.source
        if leg.exit != "level" or leg.drops:
            x = source.x + dock(source, "bottom" if leg.drops else leg.exit, leg.boundary or "out")
            edge = -source.above if leg.exit == "top" else source.below + (BOUNDARY_SIZE / 2 if leg.boundary else 0)
            if leg.exit != "level":
                return [(x, source.y + edge), (x, y)]
            points = [(x, source.y + edge), (x, source.y + _underpass(leg))]
        else:
            points = [(source.x + source.width / 2, source.y + rise(leg.source_gate))]
        if points[-1][1] == y:
            return points
        track = source.x + self._halves[source.column] + self._exits.number[_origin(leg)] * _TRACK
        return [*points, (track, points[-1][1]), (track, y)]

    def _arriving(self, leg: Leg, y: float) -> list[Point]:
        target = leg.target
        if leg.entry != "level":
            x = target.x + dock(target, leg.entry, "in")
            return [(x, y), (x, target.y + (target.below if leg.entry == "bottom" else -target.above))]
        end = target.x - target.width / 2, target.y + rise(leg.target_gate)
        if end[1] == y:
            return [end]
        track = target.x - self._halves[target.column] - _ARROW - self._entries.number[leg.goal] * _TRACK
        return [(track, y), (track, end[1]), end]


def _underpass(leg: Leg) -> float:
    """How far under its source's axis a leg passes that must drop, but finds the column blocked."""
    boundaries = leg.source.boundaries
    return leg.source.below + BOUNDARY_SIZE / 2 + 10 + 8 * (boundaries.index(leg.boundary) + 1 if leg.boundary else 0)
