"""Long polling: one thread polls the database for all the external workers that wait."""

import logging
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from wakeful.camunda.external_task_view import Topic
from wakeful.core.data.effects import service_queue
from wakeful.errors import InvalidArgument, OutcomeUnknown, StoreError
from wakeful.reserved_names import is_users
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.worker.heartbeat import new_worker_name

log = logging.getLogger("wakeful")

MAX_TOPICS = 10_000
PAUSE_AFTER_ERROR = 1.0


@dataclass(eq=False, slots=True)
class Waiter:
    topics: Sequence[Topic]
    wake: Callable[[], object]
    """Called at most once, on the poller's thread."""
    stopping: threading.Event
    """Its server's. Once that is set, it is woken."""
    not_before: float


class ServedTopics:
    """The topics that have been asked for within the last lease count as served."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._name = f"external:{new_worker_name(environment)}"
        self._lock = threading.Lock()
        self._asked_at: dict[str, float] = {}
        self._renew_at = 0.0

    def note(self, topics: Collection[str]) -> None:
        now, lease = self._environment.monotonic(), self._environment.settings.lease
        asked = dict.fromkeys(map(service_queue, filter(is_users, topics)), now)
        with self._lock:
            if now < self._renew_at and asked.keys() <= self._asked_at.keys():
                self._asked_at |= asked
                return
            since = now - lease.total_seconds()
            recent = {queue: time for queue, time in self._asked_at.items() if time > since} | asked
            if len(recent) > MAX_TOPICS:
                raise InvalidArgument(f"the workers of one server may ask for at most {MAX_TOPICS:,} topics")
            self._environment.store.workers.announce(self._name, recent, lease)
            self._asked_at, self._renew_at = recent, now + lease.total_seconds() / 3


class LongPoller:
    """Its thread lives only while someone waits."""

    def __init__(self, environment: Environment, ready: Callable[[Collection[str]], set[str]]) -> None:
        self._environment, self._ready, self.monotonic = environment, ready, environment.monotonic
        self.served_topics = ServedTopics(environment)
        self._lock = threading.Lock()
        self._waiters: dict[Waiter, None] = {}
        self._is_polling = False
        self._poll_requested = threading.Event()

    def add(self, waiter: Waiter) -> None:
        with self._lock:
            self._waiters[waiter] = None
            if not self._is_polling:
                threading.Thread(target=self._keep_polling, name="wakeful long poll", daemon=True).start()
                self._is_polling = True

    def remove(self, waiter: Waiter) -> None:
        with self._lock:
            self._waiters.pop(waiter, None)

    def poll_now(self) -> None:
        self._poll_requested.set()

    def _keep_polling(self) -> None:
        pause = poll = self._environment.settings.poll.total_seconds()
        while True:
            self._poll_requested.wait(pause)
            self._poll_requested.clear()
            with self._lock:
                for waiter in [each for each in self._waiters if each.stopping.is_set()]:
                    del self._waiters[waiter]
                    waiter.wake()
                waiters = list(self._waiters)
                self._is_polling = bool(waiters)
            if not waiters:
                return
            try:
                self._poll(waiters)
                pause = poll
            except Exception as error:
                is_expected = isinstance(error, StoreError | OutcomeUnknown)
                log.warning("external workers are kept waiting: %s", error, exc_info=not is_expected)
                pause = PAUSE_AFTER_ERROR

    def _poll(self, waiters: list[Waiter]) -> None:
        """For each topic it wakes one waiter without filters. A fetch that gets work brings on the next poll."""
        names = {topic.name for waiter in waiters for topic in waiter.topics}
        ready, now = self._ready(names), self._environment.monotonic()
        with self._lock:
            for waiter in waiters if ready else ():
                offered = [topic for topic in waiter.topics if topic.name in ready]
                if offered and waiter.not_before <= now and waiter in self._waiters:
                    del self._waiters[waiter]
                    waiter.wake()
                    ready -= {topic.name for topic in offered if not topic.has_filters}
        self.served_topics.note(names)
