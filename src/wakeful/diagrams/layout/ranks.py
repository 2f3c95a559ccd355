"""Splits a scope into its connected parts, and gives each block a column and a row."""

from collections import Counter, defaultdict

from wakeful.diagrams.layout.blocks import Block, Leg, rise
from wakeful.diagrams.layout.grid import Grid

_PROPER_END, _OTHER_END = 2_000_000, 1_000_000
_MAX_SIDE_BRANCH = 2


def connected_parts(blocks: list[Block]) -> list[list[Block]]:
    """Each keeps the order of `blocks`."""
    neighbours = defaultdict(list)
    for block in blocks:
        for leg in block.legs:
            neighbours[block].append(leg.target)
            neighbours[leg.target].append(block)
    firsts: dict[Block, Block] = {}
    parts = defaultdict(list)
    for block in blocks:
        pending = [block]
        while pending:
            if (each := pending.pop()) not in firsts:
                firsts[each] = block
                pending += neighbours[each]
        parts[firsts[block]].append(block)
    return list(parts.values())


def rank(blocks: list[Block]) -> list[Block]:
    """Returns the blocks from which all others can be reached."""
    targets = {leg.target for block in blocks for leg in block.legs}
    roots, order = _explore(sorted(blocks, key=lambda block: block in targets))
    for block in order:
        usual = [leg.target.promise + 1 for leg in _onward(block) if not (leg.drops or leg.is_detour)]
        block.promise = max(usual, default=_finality(block))
    arrivals = Counter(leg.target for block in blocks for leg in _onward(block))
    heads = {leg.target for block in blocks for leg in block.legs if leg.is_back}
    for block in reversed(order):
        for leg in _onward(block):
            leg.target.column = max(leg.target.column, block.column + 1)
        if main := usual_way(_onward(block)):
            room = _room_for_branches(block, main, arrivals, block in heads)
            main.target.column = max(main.target.column, block.column + 1 + room)
    last = max(block.column for block in blocks if block.figure)
    for block in order:
        if not block.figure and not block.legs:
            block.column = last + 1
    roots.sort(key=lambda root: 0 if root.figure else -root.promise)
    for root in roots[1:]:
        if root.figure:
            root.column = min((leg.target.column - 1 for leg in _onward(root)), default=root.column)
    return roots


def usual_way(legs: list[Leg]) -> Leg | None:
    """The one of these that goes straight on."""

    def merit(leg: Leg) -> tuple[bool, int, float]:
        return not leg.is_detour, leg.target.promise, -abs(rise(leg.source_gate)) - abs(rise(leg.target_gate))

    return max((leg for leg in legs if not leg.drops), key=merit, default=None)


def _room_for_branches(block: Block, main: Leg, arrivals: Counter[Block], is_head: bool) -> int:
    """Columns to leave free, so that a loop's body or a short dead end need not go under what follows."""
    others = [leg.target for leg in _onward(block) if leg.target is not main.target]
    goes_on = main.target.promise >= _OTHER_END
    lengths = [each.promise + 1 for each in others if is_head and goes_on and each.promise < _OTHER_END]
    if main.target.boundaries or (main.target.figure and main.target.figure.look.form == "frame"):
        lengths += (_spur(each, arrivals) for each in others)
    return max(lengths, default=0)


def _spur(block: Block, arrivals: Counter[Block]) -> int:
    """The length of the short dead end that begins here, or 0."""
    for length in range(1, _MAX_SIDE_BRANCH + 1):
        if arrivals[block] > 1 or len(block.legs) > 1 or not block.figure:
            break
        if not block.legs:
            return length
        block = block.legs[0].target
    return 0


def _onward(block: Block) -> list[Leg]:
    return [leg for leg in block.legs if not leg.is_back]


def _finality(block: Block) -> int:
    if block.figure is None:
        return _PROPER_END
    look = block.figure.look
    if look.form == "end":
        return _OTHER_END if look.icon in ("error", "terminate", "cancel", "escalation") else _PROPER_END
    return 0 if block.legs else _OTHER_END


def _explore(blocks: list[Block]) -> tuple[list[Block], list[Block]]:
    """Depth first. Gives the roots, and every block after all that follow it."""
    roots, order = [], []
    is_open: dict[Block, bool] = {}
    for root in blocks:
        if root in is_open:
            continue
        roots.append(root)
        is_open[root] = True
        stack = [(root, iter(root.legs))]
        while stack:
            block, legs = stack[-1]
            leg = next(legs, None)
            if leg is None:
                is_open[block] = False
                order.append(stack.pop()[0])
            elif leg.target in is_open:
                leg.is_back = is_open[leg.target]
            else:
                is_open[leg.target] = True
                stack.append((leg.target, iter(leg.target.legs)))
    return roots, order


def arrange(blocks: list[Block], roots: list[Block]) -> None:
    """Strings blocks into straight chains, and hangs each chain under what is there already.

    The branches of a chain are hung from its last block to its first, so that they nest without crossing.
    """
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
