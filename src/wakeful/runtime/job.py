"""A piece of stored work that this worker has leased."""

from dataclasses import dataclass

from wakeful.core.effects import CallRequest, WorkKind
from wakeful.store.records import WorkKey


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

    @property
    def key(self) -> WorkKey:
        return self.instance_id, self.number

    def let_go(self) -> None:
        self.holder.discard(self)
