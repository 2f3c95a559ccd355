"""How large a block is, where its name stands, and where lines meet it."""

from wakeful.diagrams.layout.blocks import GUARD_SIZE, Block, Side, Use
from wakeful.diagrams.scene import Box, Label
from wakeful.diagrams.sketch import Figure
from wakeful.diagrams.text import SMALL, label, widest_part, width_of

_EVENT, _GATEWAY = 34, 44
_TASK_WIDTH, _TASK_HEIGHT, _WIDEST_TASK = 112, 72, 168
_DOCK = GUARD_SIZE + 6


def small_label(text: str, most: int = 3) -> Label | None:
    width = max(96, min(widest_part(text), 150), min(width_of(text[:99], SMALL) / 2.4, 150))
    return label(text, width, most, SMALL)


def least_width(block: Block) -> float:
    """Room on the bottom for the guards, and for one line in and one out."""
    return (len(block.guards) + 2) * _DOCK if block.guards else 0


def measure(block: Block, figure: Figure) -> None:
    """Of anything but a frame."""
    if block.is_pointed:
        block.width = _GATEWAY if figure.look.form == "gateway" else _EVENT
        block.above = block.below = block.width / 2
        block.label = small_label(figure.text)
        return
    wanted = max(widest_part(figure.text), width_of(figure.text[:99]) / 1.8) + 20
    block.width = 2 * round(max(_TASK_WIDTH, min(wanted, _WIDEST_TASK), least_width(block)) / 2)
    made = label(figure.text, block.width - 16, 4)
    block.above = block.below = round(max(_TASK_HEIGHT, made.box.height + 42 if made else 0) / 2)
    block.label = made and made.moved(-made.box.width / 2, -made.box.height / 2)


def put_label(block: Block) -> None:
    """The name of an event or a gateway goes to a side that no line uses, or else into a corner."""
    if not (block.is_pointed and block.label and block.figure):
        return
    label, (_, _, width, height) = block.label, block.label.box
    free = [side for side, uses in block.uses.items() if not uses]
    if "bottom" in free and not (block.figure.look.form == "gateway" and "top" in free):
        block.label = label.moved(-width / 2, block.below + 5)
    elif free:
        block.label = label.moved(-width / 2, -block.above - height - 5)
    else:
        block.label = label._replace(anchor="end").moved(-width - 10, -block.above - height + 2)


def reach(block: Block) -> tuple[float, float, float]:
    """Sideways, up and down from the middle of its axis, with its name and guards."""
    box = block.label.box if block.label else Box(0, 0, 0, 0)
    below = block.below + (GUARD_SIZE / 2 if block.guards else 0)
    return max(block.width / 2, -box.x, box.right), max(block.above, -box.y), max(below, box.bottom)


def dock(block: Block, side: Side, user: Use | Figure) -> float:
    """How far right of the middle a guard sits, or a line meets the top or the bottom."""
    uses = block.uses[side]
    guards = block.guards[::-1] if side == "bottom" else []
    has_exit = "out" in uses or (side == "bottom" and any(leg.drops and not leg.guard for leg in block.legs[:99]))
    users: list[Use | Figure] = [
        *(("in",) if "in" in uses else ()),
        *guards,
        *(("out",) if has_exit or user == "out" else ()),
    ]
    position = users.index(user)
    if guards:
        return block.width / 2 - _DOCK * (len(users) - position - 0.5) - 4
    return _DOCK * (position - (len(users) - 1) / 2)
