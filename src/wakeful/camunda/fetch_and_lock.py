"""Finding and locking the calls that a worker asks for, as far as holds allow, and long polling for them."""

import heapq
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain, islice

from wakeful.camunda.external_task_view import ExternalTask, Topic, as_tasks
from wakeful.camunda.reports import ParkCall
from wakeful.camunda.variables import origins_of, with_types
from wakeful.core.data.effects import service_queue
from wakeful.errors import InvalidArgument, OutcomeUnknown, StoreError
from wakeful.failure import Failure
from wakeful.reserved_names import is_users
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.breaker import policy, remote_calls
from wakeful.runtime.breaker.admission import Admission
from wakeful.runtime.breaker.breakers import CircuitBreakers
from wakeful.runtime.step.damage import DAMAGE
from wakeful.runtime.worker.heartbeat import new_worker_name
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.store.base.records import Lease, WorkFilter, WorkKey
from wakeful.store.queries.external_tasks import StoredCall

log = logging.getLogger("wakeful")

MAX_TASKS = 1_000
MAX_TOPICS = 10_000
PAUSE_AFTER_ERROR = 1.0
MAX_BYTES = 32 * 1024 * 1024
"""Once the variables of one answer take so much, it gets no further task."""
_NEVER_SUSPECT = 2**31 - 1
"""No call can kill the engine while an external worker runs it."""

Locked = list[tuple[Topic, StoredCall]]


class Fetcher:
    def __init__(self, environment: Environment, supervisor: Supervisor) -> None:
        self._environment, self._supervisor, self._store = environment, supervisor, environment.store
        self.breakers = CircuitBreakers(environment)
        self._admission = Admission(environment, self.breakers, supervisor.resumer)

    def ready(self, names: Collection[str]) -> set[str]:
        """The topics with a call to be fetched now. With nothing to do, it writes nothing."""
        remote_calls.expire_locks(self._environment, self.breakers)
        self.breakers.review()
        wanted = WorkFilter(self._environment.now(), _NEVER_SUSPECT)
        queues = {service_queue(name): name for name in names if is_users(name)}
        for queue, breaker in self.breakers.tripped.items():
            if queue in queues and breaker.state == "releasing":
                self._admission.admit(breaker, 0, wanted, is_busy=False)  # With no room, it only ends one that is over.
            turn = policy.next_turn(breaker)
            if turn is None or turn > wanted.now:
                queues.pop(queue, None)
            elif queue in queues:
                self._admission.resume_for_external_workers(breaker, wanted)
                wanted = WorkFilter(self._environment.now(), _NEVER_SUSPECT)
        return {queues[queue] for queue in self._store.work.poll(queues, wanted).ready} if queues else set()

    def fetch(self, worker: str, topics: Sequence[Topic], limit: int, newest_first: bool) -> list[ExternalTask]:
        ready = self.ready({topic.name for topic in topics})
        topics = [topic for topic in topics if topic.name in ready]
        locked: Locked = []
        for topic in topics:
            locked += self._probe(worker, topic, limit - len(locked))
        return self._deliver(locked + self._lock(worker, topics, min(limit, MAX_TASKS) - len(locked), newest_first))

    def _probe(self, worker: str, topic: Topic, room: int) -> Locked:
        """The newest call of a held service, and those due longest. One that fails goes to the back, so they rotate."""
        breaker, now = self.breakers.tripped.get(service_queue(topic.name)), self._environment.now()
        if breaker is None or breaker.outage.next_probe is None or breaker.outage.next_probe > now:
            return []
        newest, oldest = (islice(topic.candidates(self._store, now, back), 1 if back else 2) for back in (True, False))
        offers = chain(oldest, newest) if breaker.outage.rounds % 2 else chain(newest, oldest)
        keys, moved = list(dict.fromkeys((id, number) for _, id, number in offers))[:room], deepcopy(breaker)
        policy.plan_probes(moved, now, self._environment.settings.holds.policy(topic.name))
        if not (keys and self.breakers.swap(breaker, moved)):
            return []
        lease = Lease(self._environment.new_lease().fence, topic.lock_for)
        return [(topic, call) for call in self._store.external_tasks.lock_free(keys, now, worker, lease)]

    def _lock(self, worker: str, topics: Sequence[Topic], limit: int, newest_first: bool) -> Locked:
        """What another worker takes first is made up for from further down."""
        now, exhausted = self._environment.now(), set[str]()

        def offers(position: int, topic: Topic) -> Iterator[tuple[int, WorkKey, int]]:
            for due, id, number in topic.candidates(self._store, now, newest_first):
                if topic.name in exhausted:
                    return
                yield due, (id, number), position

        candidates = heapq.merge(*map(offers, range(len(topics)), topics), reverse=newest_first)
        locked: Locked = []
        while chosen := list(islice(candidates, max(0, limit - len(locked)))):
            by_topic = defaultdict[int, list[WorkKey]](list)
            for _, key, position in chosen:
                by_topic[position].append(key)
            won: dict[tuple[WorkKey, int], tuple[Topic, StoredCall]] = {}
            for position, keys in by_topic.items():
                topic = topics[position]
                allowed = 0 if topic.name in exhausted else self._allowance(topic.name, len(keys))
                if allowed < len(keys):
                    exhausted.add(topic.name)
                lease = Lease(self._environment.new_lease().fence, topic.lock_for)
                calls = self._store.external_tasks.lock_free(keys[:allowed], now, worker, lease) if allowed else ()
                won |= {(call.key, position): (topic, call) for call in calls}
            locked += (won[key, position] for _, key, position in chosen if (key, position) in won)
        return locked

    def _allowance(self, service: str, wanted: int) -> int:
        """A release's rate is shared with the engine's own workers."""
        self.breakers.refresh()
        breaker, now = self.breakers.tripped.get(service_queue(service)), self._environment.now()
        if breaker is None:
            return wanted
        moved, turn = deepcopy(breaker), policy.next_turn(breaker)
        if moved.outage.release is None or turn is None or turn > now:
            return 0
        count = policy.draw(moved.outage.release, wanted, now, self._environment.settings.holds.policy(service))
        return count if self.breakers.swap(breaker, moved) else 0

    def _deliver(self, locked: Locked) -> list[ExternalTask]:
        if not locked:
            return []
        topics = {call.key: topic for topic, call in locked}
        tasks = as_tasks(self._store, [call for _, call in locked])
        origins = origins_of(self._environment, [task.instance.head for task in tasks])
        delivered, size = [], 0
        for task in tasks:
            if size > MAX_BYTES:
                self.release([task])
                continue
            task.topic = topics[task.call.key]
            try:
                values = task.values(self._environment, task.topic)
                task.variables = with_types(values, origins[task.call.instance_id])
            except DAMAGE as damage:
                self._park_damaged(task, damage)
            else:
                size += sum(map(len, values.values()))
                delivered.append(task)
        return delivered

    def _park_damaged(self, task: ExternalTask, damage: Exception) -> None:
        """What seems to be missing may only have been changed since the head was read."""
        head = task.instance.head
        if [each.revision for each in self._store.instances.heads([head.id])] == [head.revision]:
            self._supervisor.group_commit.submit(ParkCall(task.call.key, Failure.of(damage)), head.id)
        else:
            self.release([task])

    def release(self, tasks: Collection[ExternalTask]) -> None:
        self._store.work.hand_back({task.call.key: task.call.fence for task in tasks if task.call.fence is not None})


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
    """One thread polls the database for all the workers that wait, and lives only while one does."""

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
