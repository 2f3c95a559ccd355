"""The graph that every format is read into."""

from enum import StrEnum

from wakeful.expressions import Expression
from wakeful.model.actions import AnyAction, Assign, Catch, ExceptionHandler, Part, Timer
from wakeful.model.behaviours import Behaviour

MODEL_FORMAT = 1


class Event(StrEnum):
    PROCESS_START = "process-start"
    PROCESS_END = "process-end"
    NODE_ENTER = "node-enter"
    NODE_LEAVE = "node-leave"
    TRANSITION = "transition"
    BEFORE_SIGNAL = "before-signal"
    AFTER_SIGNAL = "after-signal"
    TIMER_CREATE = "timer-create"
    TIMER = "timer"


class Routing(StrEnum):
    """Which flows a token takes when nothing names one."""

    DEFAULT = "default"
    """The first without a condition, else the first. The condition of the flow taken must hold."""
    CONDITIONS = "conditions"
    """The first whose condition holds, else the first without one."""
    FIRST = "first"
    """The first that has no condition or a true one, else the `default` flow. No flows: the token ends."""
    ALL = "all"
    """Each that has no condition or a true one, else the `default` flow. No flows: the token ends."""


class Listener(Part, frozen=True):
    event: Event
    actions: tuple[AnyAction, ...]


class Flow(Part, frozen=True):
    """A transition is looked up by `name`, then by `id`, then by `target`."""

    target: str
    name: str | None = None
    id: str | None = None
    condition: Expression | None = None
    default: bool = False
    actions: tuple[AnyAction, ...] = ()
    exception_handlers: tuple[ExceptionHandler, ...] = ()
    line: int = 0


class Node(Part, frozen=True):
    id: str
    """Unique in the model, and what waits, history and incidents call the element."""
    behaviour: Behaviour
    name: str = ""
    parent: str | None = None
    flows: tuple[Flow, ...] = ()
    routing: Routing = Routing.ALL
    timers: tuple[Timer, ...] = ()
    """Set on arrival, and cancelled when the token leaves."""
    catches: tuple[Catch, ...] = ()
    listeners: tuple[Listener, ...] = ()
    exception_handlers: tuple[ExceptionHandler, ...] = ()
    inputs: tuple[Assign, ...] = ()
    """Evaluated on arrival into variables that last as long as the token is at this node."""
    outputs: tuple[Assign, ...] = ()
    """Evaluated when the node has done its work, into the variables outside it."""
    line: int = 0


class Model(Part, frozen=True):
    name: str
    """What `engine.start` calls the process."""
    start: str
    nodes: tuple[Node, ...]
    """Every node, nested ones too, in document order."""
    title: str = ""
    silent_start: bool = False
    """The first token is placed at `start` without a node-enter event."""
    listeners: tuple[Listener, ...] = ()
    exception_handlers: tuple[ExceptionHandler, ...] = ()
    line: int = 0
