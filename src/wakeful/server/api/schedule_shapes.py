"""How schedules are declared, and how they look in answers."""

from dataclasses import dataclass

from pydantic import Field

from wakeful import ScheduledRun
from wakeful.engine.scheduling import TECHNICAL_USER
from wakeful.schedules.record import Missed, Overlap
from wakeful.schedules.validation import Bound
from wakeful.server.api.schemas import Body, Key, Name, Span
from wakeful.server.api.variables import WithVariables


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


@dataclass
class RunNow:
    run: ScheduledRun | None
    """Null if it has to wait its turn."""
