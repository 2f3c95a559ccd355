"""What every worker does now and then, besides the work of instances. One of them does each task at a time."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from wakeful.clock import SystemClock
from wakeful.errors import OutcomeUnknown, StoreError
from wakeful.runtime.base.environment import Environment

log = logging.getLogger("wakeful")

LOOK_EVERY = 0.1
"""Another clock than the system's may jump at any moment."""
MAX_PAUSE = 5.0
PAUSE_AFTER_ERROR = 2.0

IsStopping = Callable[[], bool]


@dataclass(frozen=True, slots=True)
class MaintenanceTask:
    name: str
    every: timedelta
    """By the engine's clock."""
    run: Callable[[IsStopping], object]
    """It must bear running twice at once, as it does when it takes longer than `every`."""
    is_shared: bool = True
    """False has each program do it, and not one of them."""


class Maintenance:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._tasks: list[MaintenanceTask] = []
        self._due: dict[str, datetime] = {}

    def add(self, task: MaintenanceTask) -> None:
        self._tasks.append(task)

    def run_due(self) -> bool:
        """True if any was done."""
        return sum(self._run_if_due(task, lambda: False) for task in self._tasks) > 0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Each has a thread, so that a long purge or a slow mail server holds up no other."""
        stopping = threading.Event()
        threads = [
            threading.Thread(target=self._keep_doing, args=(task, stopping), name=f"wakeful {task.name}", daemon=True)
            for task in self._tasks
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stopping.set()
            for thread in threads:
                thread.join(self._environment.settings.grace.total_seconds())

    def _keep_doing(self, task: MaintenanceTask, stopping: threading.Event) -> None:
        while not stopping.wait(self._pause_before(task)):
            try:
                self._run_if_due(task, stopping.is_set)
            except Exception as error:
                is_expected = isinstance(error, StoreError | OutcomeUnknown)
                text = "the maintenance task %r will be tried again: %s"
                log.warning(text, task.name, error, exc_info=not is_expected)
                stopping.wait(PAUSE_AFTER_ERROR)

    def _pause_before(self, task: MaintenanceTask) -> float:
        if task.name not in self._due or not isinstance(self._environment.clock, SystemClock):
            return LOOK_EVERY
        return min(max(LOOK_EVERY, (self._due[task.name] - self._environment.now()).total_seconds()), MAX_PAUSE)

    def _run_if_due(self, task: MaintenanceTask, is_stopping: IsStopping) -> bool:
        now = self._environment.now()
        if now < self._due.get(task.name, now) <= now + 2 * task.every:
            return False
        if task.is_shared:
            is_ours, self._due[task.name] = self._environment.store.workers.take_turn(task.name, now, task.every)
        else:
            is_ours, self._due[task.name] = True, now + task.every
        if is_ours:
            task.run(is_stopping)
        return is_ours
