"""What has become of a resumed failure, from the work and the incidents of its instance."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from wakeful.clock import SystemClock
from wakeful.core.data.effects import WorkKind, service_queue
from wakeful.core.data.state import State, Status
from wakeful.recovery.resume.command import WAITS_FOR_TURN, Resumed
from wakeful.recovery.resume.report import ReturnCode
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.store.base.records import Progress

BACKOFF_FOLLOWED = timedelta(seconds=15)
"""Tries that fall due within this time of the resume are waited for, which covers the default retries."""
LINGER = 1.0
"""For so many seconds the steps after a recovered one are watched too, so that the report can say if one fails."""
HELD = "its service is held, and the call goes out when it is released"
UNSERVED = "waits for a worker that has its code"

UnitOutcome = tuple[ReturnCode, str]


@dataclass(frozen=True, slots=True)
class Followed:
    resumed: Resumed
    at: datetime
    at_monotonic: float


def why_unproven(state: State, tickets: Sequence[int]) -> str:
    """What was resumed has gone, which is a success unless something else has ended it."""
    if state.status is Status.CANCELLED:
        return "it was cancelled meanwhile"
    is_overtaken = any(state.was_abandoned(ticket) for ticket in tickets if ticket > 0)
    return "something else, such as a timer, moved it on before its call had answered" if is_overtaken else ""


class OutcomeReader:
    """Sees the cluster at one moment. Each part is read only if an outcome needs it."""

    def __init__(self, environment: Environment, supervisor: Supervisor, waits_for_retries: bool = True) -> None:
        """With `waits_for_retries` it waits for tries that are in a short backoff."""
        self._environment, self._worker = environment, supervisor.current_worker
        self._now, self._monotonic = environment.now(), environment.monotonic()
        # Any other clock may stand still.
        self._waits_for_retries = waits_for_retries and isinstance(environment.clock, SystemClock)

    @cached_property
    def held(self) -> set[str]:
        return {service_queue(hold.service) for hold in self._environment.store.breakers.holds()}

    @cached_property
    def _served_here(self) -> set[str]:
        return self._worker.queues if self._worker else set()

    @cached_property
    def _served_elsewhere(self) -> set[str]:
        return self._environment.store.workers.served_queues()

    def is_served(self, queue: str) -> bool:
        return queue in self._served_here or queue in self._served_elsewhere

    def outcome(self, followed: Followed, progress: Sequence[Progress]) -> UnitOutcome | None:
        """None while it is too early to say."""
        if unfinished := list(filter(followed.resumed.concerns, progress)):
            outcomes = [self._of_unfinished(followed, each) for each in unfinished]
            return None if None in outcomes else max(filter(None, outcomes))
        if self._monotonic - followed.at_monotonic < LINGER and any(map(self._is_moving, progress)):
            return None
        later = next((each for each in progress if each.failure and each.number > followed.resumed.last_number), None)
        return ReturnCode.OK, f"it went on, and then failed at {later.element!r}: {later.failure}" if later else ""

    def _of_unfinished(self, followed: Followed, work: Progress) -> UnitOutcome | None:
        if work.failure and work.failure.code == WAITS_FOR_TURN:
            return ReturnCode.PENDING, work.failure.message
        if work.failure:
            return ReturnCode.FAILED_AGAIN, str(work.failure)
        if work.leased:
            return None
        if work.due is None:
            return ReturnCode.PENDING, "the call waits for its answer"
        if work.queue in self.held:
            return ReturnCode.PENDING, HELD
        if not self.is_served(work.queue):
            return ReturnCode.PENDING, UNSERVED
        is_soon = self._waits_for_retries and work.due <= followed.at + BACKOFF_FOLLOWED
        if work.due <= self._now or is_soon:
            return None
        return ReturnCode.PENDING, "a try failed, and the next is in backoff"

    def _is_moving(self, work: Progress) -> bool:
        if work.kind is WorkKind.TIMER or work.due is None or work.due > self._now:
            return False
        return work.leased or (work.queue not in self.held and self.is_served(work.queue))
