"""The public log and report of a resume."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum
from typing import Any, Literal


class ReturnCode(IntEnum):
    """The higher, the worse."""

    OK = 0
    SKIPPED = 1
    FAILED_AGAIN = 2
    NOT_SENT = 3
    PENDING = 4
    UNKNOWN = 4


ResumeOutcome = Literal["would_resume", "recovered", "failed_again", "pending", "skipped"]


def outcome_of(code: ReturnCode, is_simulated: bool) -> ResumeOutcome:
    """The name of the report's list for that code."""
    outcomes: tuple[ResumeOutcome, ...] = ("recovered", "skipped", "failed_again", "pending", "pending")
    return "would_resume" if is_simulated and code == ReturnCode.OK else outcomes[code]


class JobStatus(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    TIMED_OUT = "timed-out"
    """It has passed its time limit. Blocks that were still open go on, and their answers are counted."""
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class JobLog:
    """The log of a resume. The five counts of outcomes add up to `selected`."""

    id: str
    status: JobStatus
    user: str
    simulated: bool
    parameters: dict[str, Any]
    """What was asked for."""
    block_size: int
    timeout: timedelta
    started_at: datetime
    ended_at: datetime | None
    duration: timedelta | None
    messages_sent: int
    messages_received: int
    selected: int
    would_resume: int
    recovered: int
    failed_again: int
    pending: int
    skipped: int
    return_code: ReturnCode
    backlog: int | None
    """The instances, selected or not, that had an incident when it ended."""
    cancelled_by: str | None
    warnings: list[str]
    unanswered: int = 0
    """Those among `pending` for which no answer has come yet. A resume that has timed out goes on with them."""


@dataclass(frozen=True, slots=True)
class UnusedAnswer:
    """It came after the time limit, and is counted all the same; or is about an instance that its block lacks."""

    instance_id: str
    code: ReturnCode
    reason: str


class _Logged:
    log: JobLog | None = None
    """Not a field, so that `asdict` of a report is plain JSON."""


@dataclass
class ResumeReport(_Logged):
    """Each selected id is in exactly one of the five lists that follow."""

    job_id: str
    simulated: bool
    selected: list[str]
    would_resume: list[str] = field(default_factory=list)
    """Only in a simulation."""
    recovered: list[str] = field(default_factory=list)
    """The step that had failed has now succeeded."""
    failed_again: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    """Not sent or not answered; or resumed, but the step is held, in backoff, unserved or will answer later."""
    skipped: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each id is where it is. A recovered one has an entry only if a later step is known to have failed."""
    codes: dict[str, ReturnCode] = field(default_factory=dict, repr=False)
    unused: list[UnusedAnswer] = field(default_factory=list)

    @property
    def return_code(self) -> ReturnCode:
        is_unsent = all(self.codes.get(id) is ReturnCode.NOT_SENT for id in self.pending)
        worst_first = (
            (self.pending, ReturnCode.NOT_SENT if is_unsent else ReturnCode.PENDING),
            (self.failed_again, ReturnCode.FAILED_AGAIN),
            (self.skipped, ReturnCode.SKIPPED),
        )
        return next((code for ids, code in worst_first if ids), ReturnCode.OK)
