"""What a model does without moving a token: mappings, calls, actions and timers."""

from typing import Any

from msgspec import Struct

from wakeful.expressions import Expression

Path = tuple[str, ...]
"""A name, then keys (or list positions) that reach into its value."""

BODY_CONTENT = "BODY_CONTENT"
"""The entry that stands for a message's unnamed payload."""

REPLY_TO_ORIGINATOR, FAULT_TO_ORIGINATOR = "wakeful.reply", "wakeful.fault"
"""The services that answer whoever started the instance by a message."""


class Part(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Base of all that a model is made of. Field names and tags are the stored format."""


class Copy(Part, frozen=True, tag="copy"):
    """Copies a value between the variables and a message. An absent one gives `default`, else null."""

    source: Path
    target: Path
    default: Any = None
    root: bool = False
    """The variable is the instance's own, even where a token has one of that name."""


class Assign(Part, frozen=True, tag="assign"):
    name: str
    value: Expression


class Request(Part, frozen=True):
    service: str
    mappings: tuple[Copy | Assign, ...] | None = None
    """None sends every visible variable."""


class Action(Part, frozen=True, kw_only=True):
    inherited: bool = False
    """Also runs for events of the elements inside its owner."""
    line: int = 0


class Handle(Action, frozen=True, tag="handle"):
    """Runs the handler that is bound to this name."""

    name: str
    config: dict[str, Any] = {}


class Evaluate(Action, frozen=True, tag="evaluate"):
    expression: Expression
    result: str | None = None
    """The variable that takes the value."""


class Notify(Action, frozen=True, tag="notify"):
    """A one-way call."""

    request: Request


class CreateTimer(Action, frozen=True, tag="create-timer"):
    """Sets a timer that stays with the token from node to node."""

    timer: "Timer"


class CancelTimer(Action, frozen=True, tag="cancel-timer"):
    name: str


AnyAction = Handle | Evaluate | Notify | CreateTimer | CancelTimer


class Timer(Part, frozen=True):
    """Due at `date` (default: now) plus `duration`, or as `cycle` says."""

    name: str
    date: Expression | None = None
    duration: Expression | None = None
    cycle: Expression | None = None
    """ISO 8601, such as `R3/PT1H`."""
    repeat: Expression | None = None
    """A duration that is added to the previous due time, without end."""
    actions: tuple[AnyAction, ...] = ()
    transition: str | None = None
    """Taken if the token's node has it."""
    boundary: str | None = None
    """The node at which a token goes on."""
    interrupting: bool = True
    """False leaves the guarded token where it is, and starts another at `boundary`."""
    line: int = 0


class ExceptionHandler(Part, frozen=True):
    error: str | None = None
    """The unqualified name of an exception class. Subclasses match too; None matches all."""
    actions: tuple[AnyAction, ...] = ()


class Catch(Part, frozen=True):
    """Catches a fault raised in a node, or anywhere inside it, and goes on at `boundary`."""

    boundary: str
    code: str | None = None
    """None catches every code that no other catch of the node names."""
    code_variable: str | None = None
    message_variable: str | None = None
