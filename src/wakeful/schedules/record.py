"""What is stored of a schedule, and when its slots are. Field names are the stored format."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any, Literal, TypeVar
from uuid import UUID

import msgspec
from msgspec import Struct, field

from wakeful.errors import ExpressionError, UnreadableState
from wakeful.expressions import Duration, parse_duration
from wakeful.expressions.time.cron import parse_cron
from wakeful.expressions.time.cycles import step_after
from wakeful.expressions.time.instants import time_zone
from wakeful.values import decode_value, encode_value

TICK = timedelta(microseconds=1)
_DAY = timedelta(days=1)
Overlap = Literal["skip", "queue", "allow"]
Missed = Literal["skip", "once", "all"]
CLOCK_SKEW = timedelta(hours=1)
"""A record that is dated further ahead than this was written under a wrong clock."""
_AS_THEY_ARE = (datetime, date, timedelta, bytes, Decimal, UUID)
_T = TypeVar("_T")


class Timing(Struct, frozen=True, omit_defaults=True):
    """It has one of the first four."""

    cron: str | None = None
    every: str | None = None
    at: datetime | None = None
    service: str | None = None
    timezone: str = "UTC"
    start: datetime | None = None
    end: datetime | None = None

    def after(self, moment: datetime, anchor: datetime) -> datetime | None:
        """The next slot, if it can be worked out. An interval counts from `start`, or else from the anchor."""
        moment, slot = self.not_before_start(moment), None
        if self.cron:
            slot = parse_cron(self.cron).after_in(moment, time_zone(self.timezone))
        elif self.every:
            slot = _next_step(parse_duration(self.every), self.start or anchor, moment, time_zone(self.timezone))
        elif self.at and self.at > moment:
            slot = self.at
        return self.unless_over(slot)

    def slots(self, first: datetime | None, anchor: datetime) -> Iterator[datetime]:
        while first:
            yield first
            first = self.after(first, anchor)

    def not_before_start(self, moment: datetime) -> datetime:
        return max(moment, self.start - TICK) if self.start else moment

    def unless_over(self, slot: datetime | None) -> datetime | None:
        return None if slot and self.end and slot > self.end else slot


def _next_step(step: Duration, anchor: datetime, moment: datetime, zone: tzinfo) -> datetime | None:
    """Whole days and months keep their time on the clock."""
    origin = anchor.astimezone(UTC if step.delta % _DAY else zone)
    try:
        return step_after(step, origin, moment).due
    except (ExpressionError, OverflowError):  # Beyond the year 9999.
        return None


class Plan(Struct, frozen=True):
    """What is declared."""

    target: str
    timing: Timing
    variables: dict[str, Any] = {}
    key: str | None = None
    overlap: Overlap = "skip"
    missed: Missed = "once"
    window: timedelta | None = None
    user: str = ""
    start_event: str | None = None
    version: int = 0
    """These two are set for a timer start event."""


class Due(Struct, frozen=True):
    """A slot that is to be run."""

    slot: datetime
    asked_by: str | None = None
    request: str | None = field(default=None, name="order")
    """Who has said to run now, and the id of that request."""


class Record(Struct):
    """The scheduler has it as a variable, and stores it whenever it changes."""

    name: str
    plan: Plan
    anchor: datetime
    """When the interval was set."""
    revision: int = 0
    state: Literal["active", "paused", "aborted"] = "active"
    next_slot: datetime | None = None
    last_slot: datetime | None = None
    ask_after: datetime | None = None
    """The service is to be asked for the first date after this."""
    late_slot: datetime | None = None
    """A missed date of the service. Its next answer tells whether that was the latest."""
    queue: list[Due] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    """Those that were live at the last look."""
    idle_at: datetime | None = None
    """Slots up to this time overlap nothing: they found no run in their way, or no worker saw them in time."""
    is_lagging: bool = False
    """Slots are late because the queue was full, and not because no worker ran."""
    entries: int = 0
    """How many it has logged."""
    changed_by: str = ""
    changed_at: datetime | None = None
    declared: Plan | None = None
    """What the code or the model has last declared, if an operator has changed the plan since."""
    changes: list[str] = field(default_factory=list)
    """The ids of the last requests that have changed it."""
    has_successors: bool = False
    """A live run has re-invoked itself, so `runs` is kept up with it between the slots too."""
    knows_declaration: bool = False
    """Version 1 kept no `declared`, so its records learn that from the next declaration."""
    resumes: int = 0
    """How often a resumed run has written the stored record, to put itself last in `runs`."""

    @property
    def last_change(self) -> str:
        return (self.changes and self.changes[-1]) or "0"

    @property
    def is_overridden(self) -> bool:
        return self.state == "aborted" or self.declared is not None

    def is_ahead(self, now: datetime) -> bool:
        return max(filter(None, (self.anchor, self.last_slot, self.changed_at))) > now + CLOCK_SKEW

    @property
    def is_finished(self) -> bool:
        return self.state == "active" and not (self.next_slot or self.ask_after or self.late_slot or self.queue)


class Entry(Struct, frozen=True, omit_defaults=True):
    """What became of one slot, or of a long row of skipped ones."""

    slot: datetime
    time: datetime
    instance_id: str | None = None
    reason: str | None = None
    has_failed: bool = False
    asked_by: str | None = None
    count: int = 1
    until: datetime | None = None
    request: str | None = field(default=None, name="order")


class ScheduleRequest(Struct, frozen=True, omit_defaults=True):
    """A message to the scheduler."""

    action: Literal["declare", "reschedule", "pause", "unpause", "run", "abort", "delete"]
    user: str
    plan: Plan | None = None
    timing: Timing | None = None
    cancels: bool = False
    version: int = 0
    """Of the deployment that it comes from, so that an earlier one cannot undo a later."""
    id: str = ""
    is_forced: bool = False
    """An operator's declaration, which replaces the plan and leaves what the code has declared."""
    has_same_timer: bool = False
    """It comes from a new version in which the timer start event is as it was."""
    if_revision: str | None = None
    """It is dropped unless this is the record's last change. The empty text stands for no record."""
    anchor: datetime | None = None
    """What a new interval counts from, if not from now."""


def as_value(record: Struct) -> Any:
    return msgspec.to_builtins(record, builtin_types=_AS_THEY_ARE)


def from_value(value: object, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(value, kind, builtin_types=_AS_THEY_ARE)
    except msgspec.ValidationError as error:
        name = kind.__name__.lower().removeprefix("schedule")
        raise UnreadableState(f"a schedule's {name} cannot be read: {error}") from error


def pack(record: Struct) -> bytes:
    return encode_value(as_value(record), "schedule")


def unpack(data: bytes, kind: type[_T]) -> _T:
    return from_value(decode_value(data), kind)
