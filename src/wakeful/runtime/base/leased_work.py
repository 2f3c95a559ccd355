"""A piece of stored work that this worker has leased."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from wakeful.core.data.effects import CallRequest, WorkKind
from wakeful.store.base.records import WorkKey


class Sign(IntEnum):
    """Of life."""

    NONE = 0
    TAKEN = 1
    """The request was delivered, perhaps only to a queue."""
    ANSWERED = 2


class Past(Enum):
    """What a call has been through, which decides what its failure says of its service."""

    UNTRIED = auto()
    FAILED_IN_OUTAGE = auto()
    RETRIED = auto()
    """It has failed while the service was taken to be well, so it may be a bad instance."""


@dataclass(frozen=True, slots=True)
class Passage:
    """How a call has come through a hold."""

    past: Past
    is_backlog: bool = False
    is_probe: bool = False
    is_free: bool = False
    """If it fails, it keeps its try."""
    is_parked: bool = False
    """Its incident is still open."""


@dataclass(slots=True, eq=False)
class Job:
    instance_id: str
    number: int
    kind: WorkKind
    element: str
    fence: int
    request: CallRequest | None
    tries: int
    """Failed tries so far."""
    since: float
    """When it was leased, or once its try has begun, when that was."""
    holder: "set[Job]"
    """The leases that the worker keeps renewing. It leaves them when its outcome is stored."""
    passage: Passage | None = None
    has_failed: bool = False
    """Which `tries` no longer shows after a resume."""
    may_have_arrived: bool = False
    """An earlier try may have reached the service."""
    is_cancelled: bool = False
    """Its try has been told to stop."""
    is_lost: bool = False
    """Its wait or its lease has ended, so how the try ends does not count, and says nothing of its service."""

    @property
    def past(self) -> Past:
        return self.passage.past if self.passage else Past.RETRIED if self.tries or self.has_failed else Past.UNTRIED

    @property
    def is_parked(self) -> bool:
        return self.passage is not None and self.passage.is_parked

    @property
    def key(self) -> WorkKey:
        return self.instance_id, self.number

    def let_go(self) -> None:
        self.holder.discard(self)
