"""A process as it was written: blocks of steps, nested like its `with` statements."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from wakeful.expressions import Expression
from wakeful.formats.builder import arguments
from wakeful.formats.builder.errors import Place, caller, mistake
from wakeful.formats.builder.names import Names, Reference
from wakeful.model import Behaviour, Catch, End, Loop, Throw, Timer, Trigger

START = "start"


@dataclass(eq=False)
class Strand:
    """What one token runs through: the main line, a scope, a branch or a non-interrupting timeout."""

    scope: str | None


@dataclass
class Block:
    strand: Strand
    items: "list[Item]" = field(default_factory=list)
    place: Place = field(default_factory=caller)
    open_choice: "Choice | None" = None
    """The `when` that an `otherwise` would belong to if it came next."""
    split: "Split | None" = None
    """Set in the block of a `parallel`, which holds branches and no steps."""


@dataclass
class Element:
    id: str
    place: Place = field(default_factory=caller, kw_only=True)


@dataclass
class Task(Element):
    behaviour: Callable[[Names], Behaviour]
    """Made late, since only the engine knows which callables already have a name."""
    body: Block | None = None
    loop: Loop | None = None
    triggers: tuple[Trigger, ...] = ()
    takes_transitions: bool = True
    transitions: dict[str, Block] = field(default_factory=dict)
    catches: list[tuple[Catch, Block]] = field(default_factory=list)
    timeouts: list[tuple[Timer, Block]] = field(default_factory=list)


@dataclass
class Stop(Element):
    behaviour: End | Throw


@dataclass
class Choice(Element):
    condition: Expression | Reference
    then: Block
    otherwise: Block | None = None
    repeats: bool = False


@dataclass
class Split(Element):
    branches: list[Block] = field(default_factory=list)


@dataclass
class Goto:
    target: str
    place: Place = field(default_factory=caller)


Item = Task | Stop | Choice | Split | Goto


def claim_id(wanted: str, taken: set[str]) -> str:
    """Takes `wanted`, or else the first free one of `wanted-2`, `wanted-3` and so on."""
    candidates = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
    free = next(candidate for candidate in candidates if candidate not in taken)
    taken.add(free)
    return free


class Outline:
    def __init__(self) -> None:
        self.main = Block(Strand(scope=None))
        self.ids = {START}
        self.open_blocks = [self.main]
        self.unentered: list[BlockWriter] = []
        self.changes = 0

    @property
    def current(self) -> Block:
        return self.open_blocks[-1]

    def new_id(self, given: str | None, default: str = "") -> str:
        if given is None:
            return claim_id(default, self.ids)
        if arguments.name(given, "an id") in self.ids:
            raise mistake(f"the id {given!r} is already taken")
        return claim_id(str(given), self.ids)

    def add(self, item: Item) -> None:
        if self.current.split:
            raise mistake("a step in parallel() must stand inside a branch()", self.current.split.id)
        self.changes += 1
        self.current.items.append(item)
        self.current.open_choice = None


class BlockWriter:
    """While its `with` statement runs, new steps go into the block."""

    def __init__(self, outline: Outline, block: Block) -> None:
        self._outline = outline
        self.block = block
        outline.changes += 1
        outline.unentered.append(self)

    def __enter__(self) -> None:
        if self in self._outline.unentered:
            self._outline.unentered.remove(self)
        self._outline.open_blocks.append(self.block)

    def __exit__(self, *exception: object) -> None:
        self._outline.open_blocks.pop()
