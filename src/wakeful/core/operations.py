"""The operations that a token has yet to do. They are stored when it parks or stalls.

Each does all that can fail before it changes anything, so a failed one can simply be done again.
"""

from typing import Literal

from msgspec import Struct

from wakeful.failure import Failure
from wakeful.model import AnyAction, Handle, Timer
from wakeful.values import Payload


class _Operation(Struct, array_like=True, tag=str.lower):
    """Class names and the order of fields are the stored format."""


class Begin(_Operation):
    """Place the first token."""


class Enter(_Operation):
    node: str
    silent: bool = False


class MapInputs(_Operation):
    pass


class Arm(_Operation):
    timer: Timer


class Execute(_Operation):
    """Do what the node's behaviour says."""


class Leave(_Operation):
    transition: str | None = None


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


class AfterRescue(_Operation):
    """Follows an exception handler that may choose a transition."""

    otherwise: Literal["stay", "leave", "undelivered"]
    failure: Failure
    tries: int = 1
    chosen: Leave | None = None


class Absorb(_Operation):
    """Map an answer into the variables."""

    payload: Payload
    only_present: bool = False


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
    pass


class Route(_Operation):
    transition: str | None = None


class Take(_Operation):
    flow: int


class Divert(_Operation):
    """Leave by a boundary node instead of a flow."""

    boundary: str


class Finish(_Operation):
    """End the token."""


class Complete(_Operation):
    """End the instance."""


Operation = (
    Begin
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
    | Route
    | Take
    | Divert
    | Finish
    | Complete
)
