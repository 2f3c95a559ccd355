"""How schedules are declared, and how they look in answers."""

from datetime import datetime

from pydantic import Field

from wakeful.engine.scheduling import TECHNICAL_USER
from wakeful.schedules.record import Missed, Overlap
from wakeful.schedules.validation import Bound
from wakeful.schedules.views import RunOutcome, ScheduleStatus
from wakeful.server.api.schemas import Body, Key, Name, Seconds, Span, View
from wakeful.server.api.variables import ShowingVariables, WithVariables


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
    clear: list[Bound] = []  # noqa: RUF012 - pydantic copies it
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


class _Declared(View):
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
    window: Seconds | None
    """In seconds."""
    key: str | None
    run_as: str
    start_event: str | None
    """The timer start event of the target that it stands for."""
    changed_by: str
    changed_at: datetime | None
    instance_id: str | None
    """The present run of its scheduler."""
    revision: str
    """Differs after each declaration or order that changes it."""


class Schedule(ShowingVariables, _Declared):
    pass


class ScheduledRun(View):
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
    return_code: int | None
    """Of a job that is no longer running."""
    job_id: str | None
    """A job's log: the id of its resume, or else that of the run itself, whose log is below `job-runs`."""
    simulated: bool
    """It is a run of the resume job that only previews."""


class RunNow(View):
    run: ScheduledRun | None
    """Null if it has to wait its turn."""
