"""The account of a resume."""

from dataclasses import dataclass, field
from enum import IntEnum


class ReturnCode(IntEnum):
    """The higher, the worse."""

    OK = 0
    SKIPPED = 1
    FAILED_AGAIN = 2
    PENDING = 4


@dataclass(slots=True)
class ResumeReport:
    """Each selected id is in exactly one of the other lists."""

    job_id: str
    simulated: bool
    selected: list[str]
    would_resume: list[str] = field(default_factory=list)
    """Only in a simulation."""
    recovered: list[str] = field(default_factory=list)
    """The step that had failed has now succeeded."""
    failed_again: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    """Resumed, but the step is in backoff, will answer later, or waits for a worker that has its code."""
    skipped: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each id is where it is. A recovered one has an entry only if a later step is known to have failed."""

    @property
    def return_code(self) -> ReturnCode:
        worst_first = (
            (self.pending, ReturnCode.PENDING),
            (self.failed_again, ReturnCode.FAILED_AGAIN),
            (self.skipped, ReturnCode.SKIPPED),
        )
        return next((code for ids, code in worst_first if ids), ReturnCode.OK)

    @property
    def accounted(self) -> int:
        return sum(map(len, (self.would_resume, self.recovered, self.failed_again, self.pending, self.skipped)))

    def add(self, to: list[str], id: str, reason: str) -> None:
        to.append(id)
        self.reasons[id] = reason
