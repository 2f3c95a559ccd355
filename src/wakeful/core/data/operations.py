"""The operations that a token has yet to do. They are stored when it parks or stalls.

Each does all that can fail before it changes anything, so a failed one can simply be done again.
"""

from typing import Literal

from msgspec import Struct

from wakeful.failure import Failure
from wakeful.model import AnyAction, Handle, Timer
from wakeful.values import Encoded, Payload


class _Operation(Struct, array_like=True, tag=str.lower, gc=False):
    """Class names and the order of fields are the stored format."""


class Begin(_Operation):
    """Place the first token."""

    node: str | None = None
    values: Encoded | None = None


class SetDefaults(_Operation):
    pass


class Enter(_Operation):
    node: str
    silent: bool = False
    values: Encoded | None = None
    """What came with the event, for a node that keeps its results."""


class Defer(_Operation):
    """Let the other tokens go first."""


class MapInputs(_Operation):
    pass


class Arm(_Operation):
    timer: Timer
    task: int = 0


class Subscribe(_Operation):
    position: int


class Watch(_Operation):
    """Test the condition of a subscription."""

    number: int
    laps: int
    """Those of the token that has caused it, so that conditions which keep meeting one another are a loop."""
    passes_block: bool = False
    """It runs even if its token is blocked, which it may set free."""


class Reconsider(_Operation):
    """See if an inclusive join has anything left to wait for."""


class BeginLoop(_Operation):
    pass


class NextRun(_Operation):
    pass


class EndRun(_Operation):
    skipped: bool = False
    """Its work was not done, so there is nothing to compensate."""


class EndLoop(_Operation):
    pass


class CreateTask(_Operation):
    position: int
    on_request: bool = False
    assignee: str | None = None
    values: Encoded | None = None


class NoteAssignment(_Operation):
    task: int


class AwaitTasks(_Operation):
    pass


class CloseTask(_Operation):
    task: int
    completed: bool


class StartChild(_Operation):
    pass


class TakeBack(_Operation):
    """Map the variables of a called instance."""

    values: Encoded


class Raise(_Operation):
    """Throw on what a called instance has thrown."""

    kind: str
    fault: Failure
    values: Encoded


class Judge(_Operation):
    """Apply a call's error rules to its reply, or to its failure."""

    failure: Failure | None = None
    tries: int = 1


class Remember(_Operation):
    """Note the node as done, for compensation."""


class Abort(_Operation):
    """Leave a cancelled transaction."""


class Branch(_Operation):
    """Fork as a handler has asked: a child token on that flow for each item."""

    flow: int
    variable: str
    items: list[bytes]


class Jump(_Operation):
    """Leave for a node to which no flow need lead."""

    node: str


class Execute(_Operation):
    """Do what the node's behaviour says."""


class Leave(_Operation):
    transition: str | None = None
    forced: bool = False
    """The transition is taken whatever its condition gives."""


class Rescue(Struct, array_like=True):
    """Marks an action as part of an exception handler."""

    failure: Failure
    level: int
    """How many owners outwards from the failed action the handler stands."""
    may_route: bool


class Run(_Operation):
    action: AnyAction
    event: str
    element: str | None
    flow: int | None = None
    """For a transition's action, its position among the element's flows."""
    rescue: Rescue | None = None
    task: int = 0
    may_route: bool = False
    """A timer's own action can move the token."""
    behalf: int = 0
    """The token whose variables it sees, if the root runs it for another."""


class AfterRescue(_Operation):
    """Follows an exception handler that may choose a transition."""

    otherwise: Literal["stay", "leave", "undelivered"]
    failure: Failure
    tries: int = 1
    chosen: Leave | Branch | Jump | None = None


class Absorb(_Operation):
    """Map an answer into the variables."""

    payload: Payload
    only_present: bool = False
    stays: bool = False
    """The token then waits for a signal."""


class Perform(_Operation):
    """Let a state proxy make its call."""

    proxy: Handle


class Conclude(_Operation):
    """Give a state proxy the outcome of its call."""

    proxy: Handle
    failure: Failure | None = None
    transition: str | None = None
    """Named by the reply, and taken unless the hook names another."""


class MapOutputs(_Operation):
    final: bool = False


class Salvage(_Operation):
    """Map the final outputs of an interrupted node, as far as their variables exist."""

    node: str
    token: int


class Forget(_Operation):
    """Drop the departed tokens, for which all is done."""


class Route(_Operation):
    transition: str | None = None


class Take(_Operation):
    flow: int


class Divert(_Operation):
    """Leave by a boundary node instead of a flow."""

    boundary: str
    values: Encoded | None = None


class Finish(_Operation):
    """End the token."""


class Complete(_Operation):
    """End the instance."""

    successor: Encoded | None = None
    """The variables of its next run, if it has re-invoked itself."""


class Reinvoke(_Operation):
    values: Encoded


WayOut = Leave | Branch | Jump

Operation = (
    Begin
    | SetDefaults
    | Defer
    | Subscribe
    | Watch
    | Reconsider
    | BeginLoop
    | NextRun
    | EndRun
    | EndLoop
    | CreateTask
    | NoteAssignment
    | AwaitTasks
    | CloseTask
    | StartChild
    | TakeBack
    | Raise
    | Judge
    | Remember
    | Abort
    | Branch
    | Jump
    | Enter
    | MapInputs
    | Arm
    | Execute
    | Run
    | AfterRescue
    | Absorb
    | Perform
    | Conclude
    | Leave
    | MapOutputs
    | Salvage
    | Forget
    | Route
    | Take
    | Divert
    | Finish
    | Complete
    | Reinvoke
)
