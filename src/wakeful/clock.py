"""The time that timers, backoff and history go by."""

from datetime import UTC, datetime
from typing import Protocol


class Clock(Protocol):
    def now(self) -> datetime:
        """The current time, with a time zone."""


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)
