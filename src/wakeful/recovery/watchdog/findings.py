"""What the checks find, and its grouping by cause."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

MAX_SAMPLES = 5
MAX_CAUSES = 500
"""Of one kind."""


class ProblemKind(StrEnum):
    OVERDUE = "overdue"
    UNSERVED = "unserved"
    STRANDED = "stranded"
    """Nothing that is stored could wake the token."""
    REPAIRED = "repaired"
    """It was stranded, and no longer is."""
    UNREADABLE = "unreadable"
    INCIDENT = "incident"
    NEEDS_PERSON = "needs-person"
    HELD = "held"
    NO_WORKER = "no-worker"
    """Only an alert: a server sends it. `doctor` shows the work that is unserved."""
    STOPPED_SCHEDULE = "stopped-schedule"
    EXPIRED = "expired"
    """A message has expired, or was refused, after it was accepted."""
    UNCLAIMED = "unclaimed"
    """An answer was accepted for a reference that no call has given."""
    DEAD_LETTERS = "dead-letters"
    UNREAD_QUEUE = "unread-queue"
    NOTIFICATIONS = "notifications"
    OLD_TRANSACTION = "old-transaction"
    UNDELIVERED = "undelivered"
    """Alerts do not reach a destination."""


@dataclass(frozen=True, slots=True)
class Problem:
    kind: ProblemKind
    cause: str
    """The same for all problems that share an alert. It begins with the kind."""
    title: str
    """Says the cause, as `advice` says what to do about it."""
    message: str
    advice: str
    since: datetime | None = None
    instance_id: str | None = None
    element: str | None = None
    service: str | None = None
    count: int = 1
    """How many it stands for. The incidents of one cause are one problem, which names one of their instances."""


@dataclass(slots=True)
class ProblemGroup:
    kind: ProblemKind
    cause: str
    title: str
    advice: str
    count: int = 0
    since: datetime | None = None
    samples: list[Problem] = field(default_factory=list)


class Occurrence(NamedTuple):
    """One that a cause has hit, and when, if that is known."""

    time: datetime | None
    name: str


class Diagnosis(list[Problem]):
    """The first `limit` problems. `groups` counts the others too."""

    def __init__(self, limit: int, ignored: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.omitted = 0
        """How many more problems there are."""
        self.examined = 0
        """Live instances."""
        self.crowded: set[ProblemKind] = set()
        """The kinds with more causes than `groups` holds."""
        self.unchecked: set[ProblemKind] = set()
        """The kinds that this program could not look for, or not everywhere."""
        self.occurrences: dict[str, list[Occurrence]] = {}
        """By cause, the last few."""
        self._limit, self._ignored = limit, ignored
        self._groups: dict[str, ProblemGroup] = {}
        self._causes: Counter[ProblemKind] = Counter()

    @property
    def groups(self) -> list[ProblemGroup]:
        return list(self._groups.values())

    def ignores(self, kind: ProblemKind) -> bool:
        return kind in self._ignored

    def note(self, problem: Problem, unread: int = 0, occurrence: Occurrence | None = None) -> None:
        """`unread` more of its cause are known to exist."""
        if self.ignores(problem.kind):
            return
        self.omitted += unread + (len(self) >= self._limit)
        if len(self) < self._limit:
            self.append(problem)
        if problem.cause not in self._groups:
            if self._causes[problem.kind] >= MAX_CAUSES:
                self.crowded.add(problem.kind)
                return
            self._causes[problem.kind] += 1
            self._groups[problem.cause] = ProblemGroup(problem.kind, problem.cause, problem.title, problem.advice)
        group = self._groups[problem.cause]
        group.count += problem.count + unread
        group.since = min(filter(None, (group.since, problem.since)), default=None)
        if len(group.samples) < MAX_SAMPLES:
            group.samples.append(problem)
        if occurrence:
            last = self.occurrences.setdefault(problem.cause, [])
            last.append(occurrence)
            last.sort(key=lambda each: (each.time is not None, each), reverse=True)
            del last[MAX_SAMPLES:]
