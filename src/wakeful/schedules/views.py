"""What the API shows of schedules."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import islice
from typing import Any

from msgspec import structs

from wakeful.core.data.state import Status
from wakeful.expressions import parse_duration
from wakeful.runtime.step.lookups import statuses
from wakeful.schedules.record import Entry, Missed, Overlap, Record, Timing, unpack
from wakeful.schedules.scheduler import SCHEDULER, needs_new_slots, new_slots
from wakeful.store.base.records import singleton_lock
from wakeful.store.store import Store
from wakeful.text import counted, length_text, local_moment_text

UPCOMING = 5


class ScheduleStatus(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    FINISHED = "finished"
    """It has no more slots."""
    ABORTED = "aborted"
    SUSPENDED = "suspended"
    """Its scheduler has an incident, as when the service that gives its dates fails."""
    STOPPED = "stopped"
    """Its scheduler was cancelled. Any request, or declaring it, starts another."""


class RunOutcome(StrEnum):
    RUNNING = "running"
    SUSPENDED = "suspended"
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    PURGED = "purged"
    """It has ended, and its retention period has passed."""
    SKIPPED = "skipped"
    NOT_STARTED = "not-started"


@dataclass(frozen=True, slots=True)
class Schedule:
    name: str
    target: str
    """A process, or `job:NAME`."""
    status: ScheduleStatus
    next_slot: datetime | None
    upcoming: list[datetime]
    """The next five slots, as far as they can be known."""
    last_slot: datetime | None
    queued: list[datetime]
    cron: str | None
    every: str | None
    """In ISO 8601."""
    at: datetime | None
    service: str | None
    timezone: str
    start: datetime | None
    end: datetime | None
    overlap: Overlap
    missed: Missed
    window: timedelta | None
    variables: dict[str, Any] = field(repr=False)
    key: str | None
    user: str
    start_event: str | None
    """The timer start event of the target that it stands for."""
    changed_by: str
    changed_at: datetime | None
    instance_id: str | None
    """The present run of its scheduler."""
    revision: str = ""
    """Differs after each declaration or request that changes it."""

    @property
    def when(self) -> str:
        """For people."""
        if self.every:
            step = parse_duration(self.every)
            parts = (step.months and counted(step.months, "month"), step.delta and length_text(step.delta))
            return "every " + " and ".join(part for part in parts if isinstance(part, str))
        return self.cron or (
            f"at {local_moment_text(self.at, self.timezone)}" if self.at else f"as {self.service} says"
        )


@dataclass(frozen=True, slots=True)
class ScheduledRun:
    """What became of a slot."""

    slot: datetime
    time: datetime
    """When it was started or skipped."""
    outcome: RunOutcome
    instance_id: str | None
    reason: str | None
    asked_by: str | None
    """Who said to run now."""
    count: int
    """Over a hundred slots that are skipped together make one entry."""
    until: datetime | None
    """The last of those."""
    return_code: int | None = None
    """Of a job that is no longer running."""
    job_id: str | None = None
    """The id of a job's log: that of its resume, or else of the run itself, which has a run log."""
    simulated: bool = False
    """It is a run of the resume job that only previews."""


def stored_record(store: Store, name: str) -> Record | None:
    data = store.schedules.record(name)
    return None if data is None else unpack(data, Record)


def view_schedules(store: Store, records: Sequence[Record], now: datetime) -> list[Schedule]:
    holders = store.idempotency.results([singleton_lock(SCHEDULER, record.name) for record in records])
    by_id = statuses(store, holders.values())
    ids = [holders.get(singleton_lock(SCHEDULER, record.name)) for record in records]
    return [_view(record, id, by_id.get(id or ""), now) for record, id in zip(records, ids, strict=True)]


def view_runs(store: Store, read: Sequence[Entry]) -> list[ScheduledRun]:
    by_id = statuses(store, [each.instance_id for each in read if each.instance_id])
    return [
        ScheduledRun(
            each.slot, each.time, _outcome(each, by_id), each.instance_id, each.reason, each.asked_by,
            each.count, each.until,
        )
        for each in read
    ]  # fmt: skip


def _outcome(entry: Entry, by_id: dict[str, Status]) -> RunOutcome:
    if entry.instance_id is None:
        return RunOutcome.NOT_STARTED if entry.has_failed else RunOutcome.SKIPPED
    status = by_id.get(entry.instance_id)
    return RunOutcome.RUNNING if status is Status.ACTIVE else RunOutcome(status or RunOutcome.PURGED)


def _status(record: Record, scheduler: Status | None) -> ScheduleStatus:
    if record.state != "active":
        return ScheduleStatus(record.state)
    if record.is_finished:
        return ScheduleStatus.FINISHED
    if scheduler is None:
        return ScheduleStatus.STOPPED
    return ScheduleStatus.SUSPENDED if scheduler is Status.SUSPENDED else ScheduleStatus.ACTIVE


def upcoming(record: Record | None, timing: Timing, anchor: datetime, now: datetime) -> list[datetime]:
    """The next slots, if the schedule were given this timing now."""
    if record and not needs_new_slots(record, timing, now):
        first, anchor = _next_slot(record, now), record.anchor
    else:
        anchor, after = new_slots(record, timing, anchor, now)
        first = timing.after(after, anchor)
    return list(islice(timing.slots(first, anchor), UPCOMING))


def _next_slot(record: Record, now: datetime) -> datetime | None:
    is_passed_over = record.next_slot and record.next_slot <= now and record.state == "paused"
    return record.plan.timing.after(now, record.anchor) if is_passed_over else record.next_slot


def _view(record: Record, instance_id: str | None, scheduler: Status | None, now: datetime) -> Schedule:
    plan, timing, first = record.plan, record.plan.timing, _next_slot(record, now)
    return Schedule(
        name=record.name,
        target=plan.target,
        status=_status(record, scheduler),
        next_slot=first,
        upcoming=list(islice(timing.slots(first, record.anchor), UPCOMING)),
        last_slot=record.last_slot,
        queued=[due.slot for due in record.queue],
        **structs.asdict(timing),
        overlap=plan.overlap,
        missed=plan.missed,
        window=plan.window,
        variables=plan.variables,
        key=plan.key,
        user=plan.user,
        start_event=plan.start_event,
        changed_by=record.changed_by,
        changed_at=record.changed_at,
        instance_id=instance_id,
        revision=record.last_change,
    )
