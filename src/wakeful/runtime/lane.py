"""The calls that a worker holds for one service.

Several threads use a lane without a lock: whoever pops a job from a dict owns what happens to it next.
"""

from collections.abc import Callable

from wakeful.runtime import attempt
from wakeful.runtime.environment import Environment
from wakeful.runtime.job import Job
from wakeful.runtime.outcomes import JobOutcome
from wakeful.runtime.registry import Service
from wakeful.store.records import WorkKey

LOOK_AHEAD = 0.05
"""A lane holds as many calls as it can do in this many seconds: quick ones share commits, slow ones are not hoarded."""
LONGEST_QUEUED = 1.0
MOST_ABANDONED = 64


class Lane:
    def __init__(self, environment: Environment, service: Service, post: Callable[[str, JobOutcome], None]) -> None:
        self._environment = environment
        self.service = service
        self._post = post
        self.waiting: dict[WorkKey, Job] = {}
        self.running: dict[Job, Service] = {}
        self.abandoned: set[Job] = set()
        """Tries past their time limit whose code has not returned yet."""
        self._pace = LOOK_AHEAD

    @property
    def load(self) -> int:
        return len(self.waiting) + len(self.running)

    @property
    def is_choked(self) -> bool:
        return len(self.abandoned) >= MOST_ABANDONED

    def room(self) -> int:
        return 0 if self.is_choked else self._capacity() - self.load

    def is_hungry(self) -> bool:
        """Whether a claim is worth its commit."""
        return self.load < max(self.service.concurrency, self._capacity() // 2) and not self.is_choked

    def _capacity(self) -> int:
        concurrency = self.service.concurrency
        ahead = int(concurrency * LOOK_AHEAD / max(self._pace, 1e-6))
        return max(concurrency, min(ahead, self._environment.settings.batch))

    def run(self, job: Job, service: Service) -> bool:
        """False if the try was abandoned meanwhile."""
        return not self._begin(job, service) or self._end(attempt.try_plain(self._environment, service, job))

    async def run_async(self, job: Job, service: Service) -> None:
        if self._begin(job, service):
            self._end(await attempt.try_async(self._environment, service, job))

    def withdraw(self, job: Job) -> bool:
        """Keep a job from starting. False if it has."""
        return self.waiting.get(job.key) is job and self.waiting.pop(job.key, None) is job

    def abandon(self, job: Job) -> bool:
        """Give up on a running try, whose result will be dropped. False if it has just ended."""
        self.abandoned.add(job)
        if self.running.pop(job, None) is None:
            self.abandoned.discard(job)
            return False
        return True

    def note_slowness(self) -> None:
        self._pace = max(self._pace, LOOK_AHEAD)

    def _begin(self, job: Job, service: Service) -> bool:
        if not self.withdraw(job):
            return False
        job.since = self._environment.monotonic()
        self.running[job] = service
        return True

    def _end(self, outcome: JobOutcome) -> bool:
        job = outcome.job
        if self.running.pop(job, None) is None:
            self.abandoned.discard(job)
            return False
        self._pace += (self._environment.monotonic() - job.since - self._pace) / 4
        self._post(self.service.name, outcome)
        return True
