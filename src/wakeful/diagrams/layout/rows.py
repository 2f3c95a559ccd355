"""Strings blocks into straight chains, and hangs each chain under what is there already."""

from wakeful.diagrams.layout.blocks import Block, Leg
from wakeful.diagrams.layout.grid import Grid
from wakeful.diagrams.layout.ranks import usual_way


def arrange(blocks: list[Block], roots: list[Block]) -> None:
    """The branches of a chain are hung from its last block to its first, so that they nest without crossing."""
    grid = Grid(blocks)
    placed: set[Block] = set()
    for root in roots:
        pending = _hang(grid, placed, root, None)
        while pending:
            leg = pending.pop()
            if leg.target in placed:
                grid.route(leg)
            else:
                pending += _hang(grid, placed, leg.target, leg)
    loops = [leg for block in blocks for leg in block.legs if leg.is_back]
    for leg in sorted(loops, key=lambda leg: leg.source.column - leg.target.column):
        grid.route(leg)


def _hang(grid: Grid, placed: set[Block], first: Block, lead: Leg | None) -> list[Leg]:
    """Places the chain that begins at a block. Returns the legs that branch off, the next to do at the end."""
    chain, links = [first], [lead] if lead else []
    while leg := _straight_on(chain[-1], placed):
        chain.append(leg.target)
        links.append(leg)
    rejoins = [_turn(leg.target) for leg in chain[-1].legs if leg.target in placed and not (leg.is_back or leg.drops)]
    row = grid.row_under((lead.source if lead else first).column, min(rejoins, default=chain[-1].column))
    for block in chain:
        grid.place(block, row)
    placed.update(chain)
    for leg in links:
        grid.lay(leg, row)
    laid = set(links)
    branches = []
    for block in chain:
        others = [leg for leg in block.legs if not leg.is_back and leg not in laid]
        branches += sorted(others, key=lambda leg: _urgency(leg, placed, block is chain[-1]))[::-1]
    return branches


def _turn(target: Block) -> int:
    """The last column that a line passes on its way up to a block, whose bottom may be taken."""
    return target.column - (target.is_pointed and "out" in target.uses["bottom"])


def _straight_on(block: Block, placed: set[Block]) -> Leg | None:
    best = usual_way([leg for leg in block.legs if not (leg.is_back or leg.target in placed)])
    has_usual = any(not (leg.is_detour or leg.is_back or leg.drops) for leg in block.legs)
    return None if best and best.is_detour and has_usual else best


def _urgency(leg: Leg, placed: set[Block], is_last: bool) -> tuple[int, int]:
    """The least goes nearest to the chain. Boundary events sit from right to left, so theirs keep their order."""
    if leg.boundary:
        return 3, 0
    if leg.target in placed:
        return 0 if is_last else 2, leg.target.column
    return 1, 0
