"""The caller waits for its resume. If its program has no worker, it works on the blocks and instances itself."""

import logging
import time
from collections.abc import Callable

from wakeful.bus.internal_queues import RESUME_TRIGGER
from wakeful.core.data.effects import service_queue
from wakeful.errors import OutcomeUnknown, StoreError
from wakeful.recovery.resume.consumers import Consumers
from wakeful.recovery.resume.outcomes import OutcomeReader
from wakeful.recovery.resume.plan import plan_of, unpack_items
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.worker.heartbeat import Heartbeat
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.runtime.worker.worker import Worker
from wakeful.store.queries.resumes import StoredResume, block_owner

log = logging.getLogger("wakeful")

LOOK_EVERY, REPORT_EVERY = 0.02, 0.2
PAUSE_AFTER_ERROR = 0.5
WINDOW = 1_600
"""The caller looks for work among about so many instances at a time, as each claim names them all."""
MIN_WINDOW_BLOCKS, MAX_WINDOW_BLOCKS = 4, 64

OnProgress = Callable[[int, int], None]


class ResumeWaiter:
    def __init__(
        self,
        environment: Environment,
        supervisor: Supervisor,
        consumers: Consumers,
        resume: StoredResume,
        on_progress: OnProgress | None,
    ) -> None:
        self._environment, self._supervisor, self._consumers = environment, supervisor, consumers
        self._resumes = environment.store.resumes
        self._resume, self._plan, self._on_progress = resume, plan_of(resume), on_progress
        self._deadline = environment.monotonic() + (resume.deadline - environment.now()).total_seconds()
        self._width = min(max(WINDOW // self._plan.block_size, MIN_WINDOW_BLOCKS), MAX_WINDOW_BLOCKS)
        self._window: dict[int, list[str]] = {}
        """The first blocks that are open, each with the owner of its messages and its instances."""
        self._going_on: set[str] = set()
        """Those from answered blocks that still have work which this program can do."""
        self._scope: list[str] = []
        self._next_look = self._next_report = 0.0
        self._is_answered = False

    def wait(self, own: tuple[Worker, Heartbeat | None] | None) -> None:
        """Returns when the resume has ended, or no worker is left. It waits out a database outage, within the limit."""
        while True:
            try:
                if self._work(*own) if own else self._watch():
                    self._consumers.end(self._resume.id)
                    self._report_progress(self._plan.selected)
                    return
                if not (own or self._has_workers()):
                    return
            except (StoreError, OutcomeUnknown) as error:
                if self._is_late():
                    raise
                log.warning("the job %s waits for the database: %s", self._resume.id, error)
                time.sleep(PAUSE_AFTER_ERROR)

    def _has_workers(self) -> bool:
        return self._supervisor.is_running or OutcomeReader(self._environment, self._supervisor).is_served(
            service_queue(RESUME_TRIGGER)
        )

    def _watch(self) -> bool:
        if self._is_late() or not self._resumes.open_blocks(self._resume.id, 1):
            return True
        self._report_if_due()
        time.sleep(LOOK_EVERY)
        return False

    def _work(self, worker: Worker, heartbeat: Heartbeat | None) -> bool:
        if self._supervisor.is_running:
            return self._watch()

        def look() -> bool:
            if self._environment.monotonic() >= self._next_look:
                if heartbeat:
                    heartbeat.beat()
                self._slide(worker)
                self._report_if_due()
                self._next_look = self._environment.monotonic() + LOOK_EVERY
            # A shared worker may never be idle: this very call may be one of its services.
            return (
                self._is_late()
                or self._supervisor.is_running
                or (self._is_answered and self._supervisor.is_worker_shared)
            )

        self._next_look = 0
        look()
        was_answered, scope = self._is_answered, self._scope.copy()
        worker.drain(self._scope, look)
        if was_answered or self._is_late():
            return True
        self._slide(worker)
        if not self._is_answered and scope == self._scope:
            time.sleep(LOOK_EVERY)
        return False

    def _slide(self, worker: Worker) -> None:
        resume_id = self._resume.id
        numbers = self._resumes.open_blocks(resume_id, self._width)
        self._is_answered = not numbers
        in_progress = {id for ids in self._consumers.in_progress.copy().values() for id in ids}
        if self._window.keys() == set(numbers) and in_progress.issubset(self._scope):
            return
        going_on = self._going_on.union(*(ids for number, ids in self._window.items() if number not in numbers))
        self._going_on = self._environment.store.work.busy_owners(going_on, worker.queues, self._environment.now())
        has_room = len(self._going_on) < WINDOW
        self._window = {n: self._window.get(n) or self._read(n) for n in numbers if has_room or n in self._window}
        self._scope[:] = sorted(self._going_on.union(in_progress, *self._window.values()))
        worker.look_now()

    def _read(self, number: int) -> list[str]:
        blocks = [] if self._plan.simulate else self._resumes.blocks(self._resume.id, number, 1)
        members = (ref.instance_id for block in blocks for item in unpack_items(block.items) for ref in item.refs)
        return [block_owner(self._resume.id, number), *members]

    def _is_late(self) -> bool:
        return self._environment.monotonic() > self._deadline or self._environment.now() > self._resume.deadline

    def _report_if_due(self) -> None:
        if self._on_progress and self._environment.monotonic() >= self._next_report:
            self._report_progress(self._plan.selected - self._resumes.counts(self._resume.id).unanswered)
            self._next_report = self._environment.monotonic() + REPORT_EVERY

    def _report_progress(self, done: int) -> None:
        if self._on_progress:
            self._on_progress(done, self._plan.selected)
