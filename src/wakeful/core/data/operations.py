"""The operations that a token has yet to do. They are stored when it parks or stalls.

Each does all that can fail before it changes anything, so a failed one can simply be done again.
"""

from typing import Literal

from msgspec import Struct

from wakeful.failure import Failure
from wakeful.model import AnyAction, Handle, Timer
from wakeful.values import Encoded, Payload


class _Operation(Struct, array_like=True, gc=False):
    """Tags and the order of fields are the stored format."""


class Begin(_Operation, tag="begin"):
    """Place the first token."""

    node: str | None = None
    values: Encoded | None = None


class SetDefaults(_Operation, tag="setdefaults"):
    pass


class Enter(_Operation, tag="enter"):
    node: str
    silent: bool = False
    values: Encoded | None = None
    """What came with the event, for a node that keeps its results."""


class Defer(_Operation, tag="defer"):
    """Let the other tokens go first."""


class MapInputs(_Operation, tag="mapinputs"):
    pass


class ArmTimer(_Operation, tag="arm"):
    timer: Timer
    task: int = 0


class Subscribe(_Operation, tag="subscribe"):
    position: int


class CheckCondition(_Operation, tag="watch"):
    """Test the condition of a subscription."""

    number: int
    nodes_since_wait: int
    """Those of the token that has caused it, so that conditions which keep meeting one another are a loop."""
    passes_stall: bool = False
    """It runs even if its token is blocked, which it may set free."""


class RecheckJoin(_Operation, tag="reconsider"):
    """See if an inclusive join has anything left to wait for."""


class BeginLoop(_Operation, tag="beginloop"):
    pass


class NextRun(_Operation, tag="nextrun"):
    pass


class EndRun(_Operation, tag="endrun"):
    skipped: bool = False
    """Its work was not done, so there is nothing to compensate."""


class EndLoop(_Operation, tag="endloop"):
    pass


class CreateTask(_Operation, tag="createtask"):
    position: int
    on_request: bool = False
    assignee: str | None = None
    values: Encoded | None = None


class NoteAssignment(_Operation, tag="noteassignment"):
    task: int


class AwaitTasks(_Operation, tag="awaittasks"):
    pass


class CloseTask(_Operation, tag="closetask"):
    task: int
    completed: bool


class StartChild(_Operation, tag="startchild"):
    pass


class MapChildOutputs(_Operation, tag="takeback"):
    """Map the variables of a called instance."""

    values: Encoded


class Rethrow(_Operation, tag="raise"):
    """Throw on what a called instance has thrown."""

    kind: str
    fault: Failure
    values: Encoded


class ApplyErrorRules(_Operation, tag="judge"):
    """Apply a call's error rules to its reply, or to its failure."""

    failure: Failure | None = None
    tries: int = 1


class RecordDone(_Operation, tag="remember"):
    """Note the node as done, for compensation."""


class CancelTransaction(_Operation, tag="abort"):
    """Leave a cancelled transaction."""


class Branch(_Operation, tag="branch"):
    """Fork as a handler has asked: a child token on that flow for each item."""

    flow: int
    variable: str
    items: list[bytes]


class Jump(_Operation, tag="jump"):
    """Leave for a node to which no flow need lead."""

    node: str


class Execute(_Operation, tag="execute"):
    """Do what the node's behaviour says."""


class Leave(_Operation, tag="leave"):
    transition: str | None = None
    forced: bool = False
    """The transition is taken whatever its condition gives."""


class Handling(Struct, array_like=True):
    """Marks an action as part of an exception handler."""

    failure: Failure
    level: int
    """How many owners outwards from the failed action the handler stands."""
    may_route: bool


class Run(_Operation, tag="run"):
    action: AnyAction
    event: str
    element: str | None
    flow: int | None = None
    """For a transition's action, its position among the element's flows."""
    handling: Handling | None = None
    task: int = 0
    may_route: bool = False
    """A timer's own action can move the token."""
    behalf: int = 0
    """The token whose variables it sees, if the root runs it for another."""


class AfterHandling(_Operation, tag="afterrescue"):
    """Follows an exception handler that may choose a transition."""

    otherwise: Literal["stay", "leave", "undelivered"]
    failure: Failure
    tries: int = 1
    chosen: Leave | Branch | Jump | None = None


class MapReply(_Operation, tag="absorb"):
    """Map an answer into the variables."""

    payload: Payload
    only_present: bool = False
    stays: bool = False
    """The token then waits for a signal."""


class BeginProxyCall(_Operation, tag="perform"):
    """Let a state proxy make its call."""

    proxy: Handle


class EndProxyCall(_Operation, tag="conclude"):
    """Give a state proxy the outcome of its call."""

    proxy: Handle
    failure: Failure | None = None
    transition: str | None = None
    """Named by the reply, and taken unless the hook names another."""


class MapOutputs(_Operation, tag="mapoutputs"):
    final: bool = False


class MapFinalOutputs(_Operation, tag="salvage"):
    """Map the final outputs of an interrupted node, as far as their variables exist."""

    node: str
    token: int


class DropEndedTokens(_Operation, tag="forget"):
    """Drop the departed tokens, for which all is done."""


class Route(_Operation, tag="route"):
    transition: str | None = None


class Take(_Operation, tag="take"):
    flow: int


class Divert(_Operation, tag="divert"):
    """Leave by a boundary node instead of a flow."""

    boundary: str
    values: Encoded | None = None


class Finish(_Operation, tag="finish"):
    """End the token."""


class Complete(_Operation, tag="complete"):
    """End the instance."""

    successor: Encoded | None = None
    """The variables of its next run, if it has re-invoked itself."""


class Reinvoke(_Operation, tag="reinvoke"):
    values: Encoded


WayOut = Leave | Branch | Jump

Operation = (
    Begin
    | SetDefaults
    | Defer
    | Subscribe
    | CheckCondition
    | RecheckJoin
    | BeginLoop
    | NextRun
    | EndRun
    | EndLoop
    | CreateTask
    | NoteAssignment
    | AwaitTasks
    | CloseTask
    | StartChild
    | MapChildOutputs
    | Rethrow
    | ApplyErrorRules
    | RecordDone
    | CancelTransaction
    | Branch
    | Jump
    | Enter
    | MapInputs
    | ArmTimer
    | Execute
    | Run
    | AfterHandling
    | MapReply
    | BeginProxyCall
    | EndProxyCall
    | Leave
    | MapOutputs
    | MapFinalOutputs
    | DropEndedTokens
    | Route
    | Take
    | Divert
    | Finish
    | Complete
    | Reinvoke
)
