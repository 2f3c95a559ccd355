"""What a step asks to have stored beside the new state, in the same commit."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from wakeful.core.state import Slots
from wakeful.failure import Failure

STEP_QUEUE = "step"
"""Timers and yielded advances, which any worker can do."""


def service_queue(name: str) -> str:
    return f"service:{name}"


def handler_queue(name: str) -> str:
    return f"handler:{name}"


class WorkKind(StrEnum):
    CALL = "call"
    SEND = "send"
    TIMER = "timer"
    ADVANCE = "advance"
    INPUT = "input"


class CallRequest(Struct, array_like=True, gc=False):
    """All that a try needs, fixed when the call is made. The order of fields is the stored format."""

    service: str
    process: str
    key: str | None
    token: int
    variables: Slots
    reply_token: str | None


class Work(Struct, gc=False):
    number: int
    kind: WorkKind
    queue: str
    due: datetime
    element: str
    request: CallRequest | None = None


class Postponement(Struct):
    """Ends any lease on stored work, and closes its incident."""

    due: datetime | None
    """None keeps the work without running it."""
    tries: int = 0


class NewIncident(Struct):
    element: str
    failure: Failure
    service: str | None = None
    tries: int = 1
    parks: bool = True
    """False for a one-way call, which holds up no token."""


HistoryEntry = tuple[str, str | None, dict[str, Any] | None]
"""Kind, element and detail."""


class Effects(Struct, gc=False):
    """Keyed by number. A store applies `released`, `postponed`, `scheduled` and `incidents` in that order."""

    history: list[HistoryEntry] = field(default_factory=list)
    released: set[int] = field(default_factory=set)
    """The work and the incident of each go."""
    postponed: dict[int, Postponement] = field(default_factory=dict)
    scheduled: dict[int, Work] = field(default_factory=dict)
    incidents: dict[int, NewIncident] = field(default_factory=dict)
    new_parts: dict[str, bytes] = field(default_factory=dict)
    dropped_parts: set[str] = field(default_factory=set)

    def record(self, kind: str, element: str | None = None, detail: dict[str, Any] | None = None) -> None:
        self.history.append((kind, element or None, detail))

    def release(self, number: int) -> None:
        self.released.add(number)
        self.scheduled.pop(number, None)
        self.postponed.pop(number, None)
        self.incidents.pop(number, None)

    def postpone(self, number: int, due: datetime | None, tries: int = 0) -> None:
        self.postponed[number] = Postponement(due, tries)
        self.incidents.pop(number, None)

    def park(self, number: int, incident: NewIncident) -> None:
        self.postpone(number, None, incident.tries)
        self.incidents[number] = incident
        failure = incident.failure
        self.record("incident", incident.element, {"code": failure.code, "message": failure.message})

    def touches(self, number: int) -> bool:
        return number in self.released or number in self.postponed
