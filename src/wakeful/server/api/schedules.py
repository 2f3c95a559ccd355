"""Schedules, and the operations on them."""

from dataclasses import dataclass

from pydantic import Field

from wakeful import Page, Schedule, ScheduledRun, errors
from wakeful.access import Role
from wakeful.schedules.record import Missed, Overlap
from wakeful.schedules.service import TECHNICAL_USER
from wakeful.schedules.validation import Bound
from wakeful.server.api.routing import api_router
from wakeful.server.api.schemas import (
    Body,
    InQuery,
    Key,
    Name,
    NameInPath,
    Paging,
    Parameters,
    Sender,
    Span,
    WithVariables,
    by_position,
)
from wakeful.server.audit import changes_text, schedule_or_none
from wakeful.server.request import AppRequest


class Timing(Body):
    cron: Name | None = Field(default=None, examples=["30 2 * * MON-FRI"])
    every: Name | Span | None = None
    """Seconds, ISO 8601 such as `P1M`, or words such as `10 minutes`."""
    at: Name | None = None
    """One date, such as `2030-01-31T09:00`."""
    service: Name | None = None
    """A service that gives each next date."""
    timezone: Name | None = None
    """Such as `Europe/Berlin`: that of `cron`, of `every`, and of dates with no offset. At first it is UTC."""
    start: Name | None = None
    """No slot lies before this date."""
    end: Name | None = None
    if_revision: Name | None = None
    """Refuse the change unless the schedule still has this `revision`."""


class Rescheduling(Timing):
    clear: list[Bound] = []  # noqa: RUF012
    """Drop these."""


class _Targeted(Body):
    target: Name = Field(examples=["order"])
    """A process or a job."""


class Declaration(WithVariables, Timing, _Targeted):
    key: Key | None = None
    """Each run's business key."""
    overlap: Overlap = "skip"
    """For a slot that comes while a run is active."""
    missed: Missed = "once"
    """For the slots that passed while no worker ran."""
    window: Name | Span | None = None
    """A slot that is later than this is skipped. It is written as `every` is."""
    run_as: Name = TECHNICAL_USER
    """The user that a job acts as."""


class Aborting(Body):
    cancel_runs: bool = False
    """Cancel its runs in progress too."""


class Deleting(Parameters):
    cancel_runs: bool = False
    """Cancel its runs in progress too."""


@dataclass
class RunNow:
    run: ScheduledRun | None
    """Null if it has to wait its turn."""


router = api_router("schedules")

_ONE = "/schedules/{name:path}"
_UNKNOWN = [errors.UnknownSchedule]
_UNKNOWN_OR_ABORTED = [errors.UnknownSchedule, errors.ScheduleAborted]


@router.get("/schedules", Role.VIEWER)
def list_schedules(request: AppRequest, query: InQuery[Paging]) -> Page[Schedule]:
    """List schedules, by name."""
    return request.engine.queries.schedules().page(query.cursor, query.limit)


@router.get(_ONE, Role.VIEWER, errors=_UNKNOWN)
def get_schedule(request: AppRequest, name: NameInPath) -> Schedule:
    """Read a schedule."""
    return request.engine.find_schedule(name)


@router.put(_ONE, Role.OPERATOR, errors=[errors.UnknownProcess, errors.UnknownJob, errors.Conflict])
def declare_schedule(request: AppRequest, name: NameInPath, body: Declaration) -> Schedule:
    """Create or replace a schedule.

    Give one of `cron`, `every`, `at` and `service`. For a job, `variables` are its parameters. Declaring it again as
    it is changes nothing, unless it is aborted: then it starts again.
    """
    given = {field: value for field, value in body.arguments().items() if value is not None}
    old = schedule_or_none(request.engine, name)
    new = request.engine.schedule(name, **given, user=request.caller.name, force=True)
    request.note(changes_text(old, new))
    return new


@router.patch(_ONE, Role.OPERATOR, errors=[errors.UnknownSchedule, errors.Conflict])
def reschedule(request: AppRequest, name: NameInPath, body: Rescheduling) -> Schedule:
    """Change when it runs.

    What is not given stays, unless `clear` names it.
    """
    old = request.engine.find_schedule(name)
    new = request.engine.reschedule(name, **body.arguments(), user=request.caller.name)
    request.note(changes_text(old, new))
    return new


@router.delete(_ONE, Role.OPERATOR, errors=_UNKNOWN)
def delete_schedule(request: AppRequest, name: NameInPath, query: InQuery[Deleting]) -> None:
    """Abort a schedule, and forget it."""
    request.note(cancel_runs=query.cancel_runs)
    request.engine.delete_schedule(name, cancel_runs=query.cancel_runs, user=request.caller.name)


@router.post(f"{_ONE}/pause", Role.OPERATOR, errors=_UNKNOWN_OR_ABORTED)
def pause_schedule(request: AppRequest, name: NameInPath) -> Schedule:
    """Start no more runs.

    One in progress goes on. The slots that pass meanwhile are skipped.
    """
    return request.engine.pause_schedule(name, user=request.caller.name)


@router.post(f"{_ONE}/unpause", Role.OPERATOR, errors=_UNKNOWN_OR_ABORTED)
def unpause_schedule(request: AppRequest, name: NameInPath) -> Schedule:
    """Go on with the next slot."""
    return request.engine.unpause_schedule(name, user=request.caller.name)


@router.post(f"{_ONE}/run", Role.OPERATOR, errors=_UNKNOWN_OR_ABORTED)
def run_schedule_now(request: AppRequest, name: NameInPath, sender: Sender) -> RunNow:
    """Run it once more, even during a pause.

    Its overlap policy applies.
    """
    run = request.engine.run_schedule_now(name, **sender)
    request.note(run.outcome if run else "queued", instance=run and run.instance_id)
    return RunNow(run)


@router.post(f"{_ONE}/abort", Role.OPERATOR, errors=_UNKNOWN)
def abort_schedule(request: AppRequest, name: NameInPath, body: Aborting = Aborting()) -> Schedule:  # noqa: B008
    """End a schedule.

    It can still be read, and declaring or rescheduling it starts it again.
    """
    request.note(cancel_runs=body.cancel_runs)
    return request.engine.abort_schedule(name, cancel_runs=body.cancel_runs, user=request.caller.name)


# Not below the schedule's own path, where it could be the end of a name.
@router.get("/schedule-runs/{name:path}", Role.VIEWER, errors=_UNKNOWN)
def list_schedule_runs(request: AppRequest, name: NameInPath, query: InQuery[Paging]) -> Page[ScheduledRun]:
    """List what became of a schedule's last 1,000 slots, newest first."""
    runs = request.engine.schedule_runs(name, query.position + query.limit + 1)
    return by_position(runs, query)
