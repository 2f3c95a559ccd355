"""The call that this thread or task is running, which log lines name."""

from contextvars import ContextVar
from typing import Any, Protocol


class RunningCall(Protocol):
    instance_id: str
    element: str
    service: str
    work: Any


running_call: ContextVar[RunningCall | None] = ContextVar("running_call", default=None)


def facts_of(call: RunningCall) -> dict[str, str | None]:
    return {"instance_id": call.instance_id or None, "element": call.element or None, "service": call.service}
