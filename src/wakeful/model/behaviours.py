"""What a node does when a token arrives."""

from typing import Literal

from wakeful.expressions import Expression
from wakeful.model.actions import AnyAction, Copy, Handle, Part, Request, Timer


class Start(Part, frozen=True, tag="start"):
    """Leaves at once, unless the instance was only created: then it waits for a signal."""


class Pass(Part, frozen=True, tag="pass"):
    """Leaves at once. With the node's routing this also makes a gateway or a boundary event."""


class Await(Part, frozen=True, tag="await"):
    """Waits for a signal."""

    kind: Literal["signal", "task", "message"] = "signal"


class Sleep(Part, frozen=True, tag="sleep"):
    timer: Timer


class Invoke(Part, frozen=True, tag="invoke"):
    """Calls a service and waits for its answer."""

    request: Request
    reply: tuple[Copy, ...] | None = None
    """None merges the reply: into the node's own scope if the node has outputs, else into the variables."""
    result: str | None = None
    """The variable that takes the whole reply, in place of `reply`."""
    failure_transition: str | None = None
    """Taken on a fault, and when the call has failed for good."""
    code_entry: str | None = None
    message_entry: str | None = None
    """The entries under which `reply` finds a failure's code and message."""


class Act(Part, frozen=True, tag="act"):
    """Runs the node's own action, which may choose a transition or be a state proxy."""

    action: AnyAction
    stay: bool = False
    """If the action chooses nothing, wait for a signal instead of leaving."""


class Decide(Part, frozen=True, tag="decide"):
    """Takes the transition that an expression or a handler names."""

    expression: Expression | None = None
    handler: Handle | None = None


class Fork(Part, frozen=True, tag="fork"):
    """Starts a child token on each flow, and rests until they have met at a Join."""


class Join(Part, frozen=True, tag="join"):
    """Once all children of a Fork are at a Join, their parent goes on from the one reached last."""


class Synchronize(Part, frozen=True, tag="synchronize"):
    """Lets one token on when as many of its scope have arrived as the node has incoming flows."""


class Scope(Part, frozen=True, tag="scope"):
    """Runs the nodes whose parent it is, from `start`, and leaves when their last token has ended."""

    start: str


class Throw(Part, frozen=True, tag="throw"):
    """Raises a fault for an enclosing Catch."""

    code: str
    message: Expression | None = None


class End(Part, frozen=True, tag="end"):
    ends: Literal["token", "scope", "instance"] = "token"


Behaviour = Start | Pass | Await | Sleep | Invoke | Act | Decide | Fork | Join | Synchronize | Scope | Throw | End
