"""The cells of a scope, and the way of each leg through them.

Cell 2n of a row is its part of column n, and cell 2n+1 the gutter to the right of that. Gutters hold no blocks, so a
line can always change rows there. Sets of cells are the bits of an integer, which keeps long lines cheap.
"""

from collections import defaultdict
from typing import NamedTuple

from wakeful.diagrams.layout.blocks import Block, Leg, Side, Use, rise

_PITCH = 4
"""Blocks stand in every fourth row. The others are for lines, and take no room while they are empty."""
_SIGHT = 48
"""Crossings are only counted so many rows far."""
_MARGIN = 2
"""The cells to the left of the first column."""


class _Way(NamedTuple):
    row: int
    exit: Side
    entry: Side
    cells: int


def _bits(first: int, last: int) -> int:
    return ((1 << max(0, last - first + 1)) - 1) << first


def _cell(block: Block) -> int:
    return 2 * block.column + _MARGIN


def _run_apart(one: Leg, other: Leg) -> bool:
    """Whether two legs from gates of one frame can both go straight to the next block."""
    if not (one.source_gate and other.source_gate and one.target is other.target):
        return False
    pairs = (one, other), (other, one)
    return one.goal is other.goal or all(rise(a.source_gate) != rise(b.target_gate) for a, b in pairs)


class Grid:
    def __init__(self, blocks: list[Block]) -> None:
        columns = max(block.column for block in blocks) + 1
        self._lowest, self._highest = [-1] * columns, [0] * columns
        self._rows_above = sum(len(block.legs) for block in blocks) * _PITCH
        self._taken: dict[int, int] = defaultdict(int)
        self._filled: set[tuple[int, int]] = set()
        self._crossed: dict[int, int] = defaultdict(int)
        self._leading: dict[Block, dict[int, int]] = defaultdict(dict)
        """For each goal, the cells of each row that lead to it."""
        self._upright: dict[int, int] = defaultdict(int)
        """For each column, the rows that hold a block or an upright line."""
        self._own: dict[Block, int] = defaultdict(int)
        self._deepest: dict[Block, int] = {}
        """The lowest row into which a leg has left each block."""
        self._abreast: dict[Block, list[Leg]] = defaultdict(list)
        """The legs that have left each block along its own row."""

    def row_under(self, first: int, last: int) -> int:
        return (max(self._lowest[first : last + 1]) // _PITCH + 1) * _PITCH

    def place(self, block: Block, row: int) -> None:
        block.row = row
        self._filled.add((row, block.column))
        self._taken[row] |= 1 << _cell(block)
        self._upright[block.column] |= 1 << (row + self._rows_above)
        self._lowest[block.column] = row

    def lay(self, leg: Leg, row: int) -> None:
        """Along a row that is known to be free."""
        self._take(leg, self._way(leg, row))

    def route(self, leg: Leg) -> None:
        """Along the best free row. The one under all others is always free."""
        source, target = leg.source, leg.target
        ahead = self._way(leg, source.row)
        if not (leg.drops or leg.is_back) and self._is_free(leg, ahead) and not self._crossings(leg, ahead):
            self._take(leg, ahead)
            return
        first, last = sorted((source.column, target.column))
        near = slice(max(0, first - leg.is_back), last + 1 + leg.is_back)
        rows = {max(self._lowest[near]) + 1, min(self._highest[near]) - 1, *list(self._leading[leg.goal])[-3:]}
        rows |= {end.row + step for end in (source, target) for step in range(1 - _PITCH, _PITCH)}
        # Boundary events are served from right to left, so each must pass under the ones before it.
        highest = max(source.row + 1, self._deepest.get(source, 0))
        ways = (self._way(leg, row) for row in sorted(rows) if row >= highest or not leg.drops)
        self._take(leg, min((way for way in ways if self._is_free(leg, way)), key=lambda way: self._cost(leg, way)))

    def _way(self, leg: Leg, row: int) -> _Way:
        source, target = leg.source, leg.target
        is_level = leg.source_gate or (source is target and not leg.drops)
        exit = "level" if is_level else self._side(source, row, "out")
        entry = "level" if leg.target_gate or (source is target and leg.drops) else self._side(target, row, "in")
        if leg.is_back:
            cells = _bits(_cell(target) - (entry == "level"), _cell(source) + (exit == "level"))
        else:
            # A line that turns in the gutter needs the next cell too if a block is there, whose arrow it would touch.
            stops_short = row == target.row or (entry == "level" and (row, target.column) not in self._filled)
            cells = _bits(_cell(source) + (row == source.row), _cell(target) - stops_short)
        return _Way(row, exit, entry, cells)

    def _side(self, block: Block, row: int, use: Use) -> Side:
        side: Side = "top" if row < block.row else "bottom"
        if row == block.row or block.figure is None or (block.is_pointed and block.uses[side] - {use}):
            return "level"
        return "level" if self._upright[block.column] & ~self._own[block] & self._between(block, row) else side

    def _between(self, block: Block, row: int) -> int:
        first, last = (row, block.row - 1) if row < block.row else (block.row + 1, row)
        return _bits(first + self._rows_above, last + self._rows_above)

    def _is_free(self, leg: Leg, way: _Way) -> bool:
        if way.row == leg.source.row == leg.target.row and (others := self._abreast[leg.source]):
            return len(others) < _SIGHT and all(_run_apart(leg, other) for other in others)
        shared = self._leading[leg.goal].get(way.row, 0)
        if leg.label or leg.source is leg.target:
            # A name must stand by a stretch that is the leg's own.
            shared &= ~_bits(_cell(leg.source) - 1, _cell(leg.source) + 1)
        return not self._taken[way.row] & way.cells & ~shared

    def _uprights(self, leg: Leg, way: _Way) -> list[tuple[int, range]]:
        """The cell of each upright stretch, and the rows that it passes."""
        ends = ((leg.source, way.exit == "level"), (leg.target, -(way.entry == "level")))
        return [
            (_cell(end) + shift, range(min(end.row, way.row) + 1, max(end.row, way.row))[:_SIGHT])
            for end, shift in ends
            if end.row != way.row
        ]

    def _crossings(self, leg: Leg, way: _Way) -> int:
        leading = self._leading[leg.goal]
        inner = way.cells & ~leading.get(way.row, 0) & way.cells << 1 & way.cells >> 1
        count = (self._crossed[way.row] & inner).bit_count()
        for cell, rows in self._uprights(leg, way):
            through = 1 << cell if cell % 2 else 0b101 << (cell - 1)
            count += sum(self._taken[row] & ~leading.get(row, 0) & through == through for row in rows)
        # The way in is to the left of the ways out.
        return count + (leg.is_back and way.entry == "bottom" and self._deepest.get(leg.target, 0) > way.row)

    def _cost(self, leg: Leg, way: _Way) -> float:
        bends = sum(2 if cell % 2 else 1 for cell, _ in self._uprights(leg, way))
        length = abs(way.row - leg.source.row) + abs(way.row - leg.target.row)
        is_above = way.row < min(leg.source.row, leg.target.row)
        merges = bool(self._leading[leg.goal].get(way.row, 0) & way.cells)
        merits = (is_above == leg.is_back) / 2 + merges * 0.75 + (way.row == leg.source.row)
        return 4 * self._crossings(leg, way) + bends + length / 16 - merits

    def _take(self, leg: Leg, way: _Way) -> None:
        leg.row, leg.exit, leg.entry, cells = way
        row, leading = way.row, self._leading[leg.goal]
        self._taken[row] |= cells
        self._deepest[leg.source] = max(row, self._deepest.get(leg.source, 0))
        if row == leg.source.row:
            self._abreast[leg.source].append(leg)
        leading[row] = leading.get(row, 0) | cells
        for cell, rows in self._uprights(leg, way):
            for passed in rows:
                self._crossed[passed] |= 1 << cell
        ends: tuple[tuple[Block, Side, Use], ...] = ((leg.source, way.exit, "out"), (leg.target, way.entry, "in"))
        for block, side, use in ends:
            if side != "level":
                self._own[block] |= self._between(block, row)
                self._upright[block.column] |= self._own[block]
                if not (use == "out" and leg.boundary):
                    block.uses[side].add(use)
        first, last = sorted((leg.source.column, leg.target.column))
        span = slice(first, last + 1)
        self._lowest[span] = [each if each > row else row for each in self._lowest[span]]
        if row < 0:
            self._highest[span] = [each if each < row else row for each in self._highest[span]]
