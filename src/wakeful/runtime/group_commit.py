"""The step loop: one commit for every input that is ready.

It has no thread. Whoever needs an input stored leads a round, taking along what others have queued.
"""

import logging
import math
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter
from typing import Protocol

from wakeful.core.data.effects import NewIncident
from wakeful.core.kernel.step import StepAborted
from wakeful.errors import Misuse, OutcomeUnknown, StoreError
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.breaker.breakers import Gates
from wakeful.runtime.step import atomic_starts, correlation
from wakeful.runtime.step.apply import interpret, read_heads
from wakeful.runtime.step.inputs import Command, ReadLetters, Start
from wakeful.runtime.step.lookups import Taken
from wakeful.runtime.step.starvation import Turns
from wakeful.runtime.step.trace_context import lead_with_trace, note_trace
from wakeful.runtime.step.work_results import JobOutcome
from wakeful.store.base.records import Change, Conflicts, Head, Lease
from wakeful.store.interface import DataRefused
from wakeful.telemetry.contexts import id_of

log = logging.getLogger("wakeful")

CACHED_HEADS = 10_000
CACHED_STATE_BYTES = 8_192
BACK_TO_BACK = 0.001
"""A caller that comes again within this many seconds of its last return is taken to be in a loop."""
GATHER, GATHER_MOST = 0.02, 100
"""For so long, or up to so many, the worker's outcomes gather before such a caller takes them along at one go."""
LONGEST_PAUSE = 1.0
GIVING_WAY = 0.01
MOST_HOPS, MOST_FOLLOWERS = 100, 20_000
"""How far letters are followed at once. They are stored, so a worker reads the rest."""


class _KeyHeld(StoreError):
    pass


class Taker(Protocol):
    """The worker in this program, which takes new calls in the very commit that creates them."""

    gates: Gates

    def reserve(self, changes: Sequence[Change]) -> Lease | None: ...

    def take(self, changes: Sequence[Change], lease: Lease | None) -> None: ...


class Stepper:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        # Bounded by the callers, who wait, and by the leases that the worker may hold.
        self.queue: deque[Command] = deque()
        self._turn = threading.Condition()
        self._leader: int | None = None
        self._heads: OrderedDict[str, Head] = OrderedDict()
        self._turns = Turns(environment)
        self._taker: Taker | None = None
        self._watchers: dict[threading.Event, str] = {}
        self._last_return = self._caller_due = self._gather_until = -math.inf
        self._bulk_callers: set[int] = set()

    def execute(self, commands: Sequence[Command]) -> None:
        """Return once each is stored or has an error."""
        self.refuse_inside_step()
        note_trace(commands)
        patience, pause = self._environment.settings.lock_timeout.total_seconds(), 0.05
        while True:
            self._execute(commands)
            commands = [command for command in commands if isinstance(command.error, _KeyHeld)]
            if not commands or patience <= 0:
                return
            # Here and not in the database, where the whole loop would wait too.
            time.sleep(min(pause, patience))
            patience, pause = patience - pause, min(2 * pause, LONGEST_PAUSE)
            for command in commands:
                command.reset(lost_lease=False)
                command.done = False

    def _execute(self, commands: Sequence[Command]) -> None:
        monotonic = self._environment.monotonic
        is_in_loop = monotonic() - self._last_return < BACK_TO_BACK
        self.queue.extend(commands)
        try:
            if is_in_loop:
                self._caller_due = math.inf
            followed = 0
            while commands and followed < MOST_FOLLOWERS:
                for command in commands:
                    while not command.done:
                        if self._lead(unless=command):
                            try:
                                self._round()
                            finally:
                                self._step_down()
                commands = list({follower: None for command in commands for follower in command.followers})
                followed += len(commands)
        finally:
            self._last_return = monotonic()
            self._caller_due = self._last_return + (BACK_TO_BACK if is_in_loop else 0)

    @contextmanager
    def in_bulk(self) -> Iterator[None]:
        """Around a caller's run of full batches, during which the worker leaves more to other workers."""
        self._bulk_callers.add(threading.get_ident())
        try:
            yield
        finally:
            self._bulk_callers.discard(threading.get_ident())

    @property
    def has_bulk_caller(self) -> bool:
        return bool(self._bulk_callers)

    def expects_caller(self) -> bool:
        """Whether a caller's next round is about to take the queue along, which saves a commit of its own."""
        return self._environment.monotonic() < self._caller_due

    def step(self) -> None:
        """Do one round, if anything is queued. Raises if the database failed."""
        if self.queue:
            with self._leading():
                if error := self._round():
                    raise error

    @property
    def taker(self) -> Taker | None:
        return self._taker

    def hand_calls_to(self, taker: Taker | None) -> None:
        with self._leading():
            self._taker = taker

    @contextmanager
    def watching(self, instance_id: str) -> Iterator[threading.Event]:
        """The event is set when this program ends that instance or opens an incident in it."""
        event = threading.Event()
        self._watchers[event] = instance_id
        try:
            yield event
        finally:
            del self._watchers[event]

    def refuse_inside_step(self) -> None:
        if self._leader == threading.get_ident():
            raise Misuse("a handler runs inside a step and cannot use the engine; use ctx, or a service")

    @contextmanager
    def _leading(self) -> Iterator[None]:
        self.refuse_inside_step()
        self._lead()
        try:
            yield
        finally:
            self._step_down()

    def _lead(self, unless: Command | None = None) -> bool:
        with self._turn:
            while not (unless and unless.done):
                if self._leader is None:
                    self._leader = threading.get_ident()
                    return True
                self._turn.wait()
        return False

    def _step_down(self) -> None:
        with self._turn:
            self._leader = None
            self._turn.notify_all()

    def _round(self) -> Exception | None:
        batch, environment = self._next_batch(), self._environment
        began = environment.monotonic() if environment.observers and batch else None
        try:
            self._process(batch)
        except BaseException as error:
            self._heads.clear()
            told = error if isinstance(error, Exception) else OutcomeUnknown("the commit was interrupted")
            for command in batch:
                if command.has_caller and not command.done:
                    command.error = told
                    command.settle()
            if not isinstance(error, Exception):
                raise
            return error
        finally:
            self._requeue([command for command in batch if not command.done])
            if began is not None:
                environment.observers.round_ended(environment.monotonic() - began, sum(each.done for each in batch))
        return None

    def _next_batch(self) -> list[Command]:
        queue, now, full = self.queue, self._environment.monotonic(), self._environment.settings.batch
        batch = [queue.popleft() for _ in range(min(len(queue), full))]
        if self._caller_due == math.inf and now < self._gather_until and len(batch) < min(GATHER_MOST, full):
            queue.extendleft(command for command in reversed(batch) if not command.has_caller)
            return [command for command in batch if command.has_caller]
        self._gather_until = now + GATHER
        return batch

    def _requeue(self, commands: list[Command]) -> None:
        for command in reversed(commands):
            command.reset(lost_lease=False)
            self.queue.appendleft(command)

    def _process(self, batch: list[Command]) -> None:
        """Commands that are not done afterwards go round again."""
        now = self._environment.now()
        batch = correlation.route(self._environment, batch, now)
        groups: dict[str, list[Command]] = {}
        for command in batch:
            groups.setdefault(command.instance_id, []).append(command)
        # A cached head may be out of date. Only a commit shows that, so a caller's refusal must not rest on one.
        cached = {id: head for id in groups if (head := self._heads.pop(id, None))}
        losing = set()
        for command in batch:
            if command.needs_fresh_head:
                cached.pop(command.instance_id, None)
            if command.losing_since:
                losing.add(command.instance_id)
        unread = [id for id, commands in groups.items() if id not in cached and not commands[0].is_new]
        heads = cached | read_heads(self._environment.store, unread, groups) if unread else cached
        # Read after the heads: a head that shows the first command's effect must not get its repeat refused.
        if repeats := self._repeats(batch):
            groups = {id: [each for each in commands if each not in repeats] for id, commands in groups.items()}
        changes = []
        taken: Taken = {}
        waiting = 0
        for id, commands in groups.items():
            head = heads.get(id)
            if head and head.has_inputs and self._turns.is_anothers(commands):
                waiting += 1
                continue
            if id in losing and (request := self._turns.request(id, commands, now)):
                changes.append(request)
                continue
            try:
                if head is None and commands:
                    lead_with_trace(commands)
                family = interpret(self._environment, id, head, commands, now, taken)
            except StepAborted as aborted:
                if aborted.__cause__:
                    raise aborted.__cause__ from None
                self._turns.lost(commands)
                continue
            changes += family
            for change in reversed(family):
                for message in change.effects.consumed:
                    taken[message.mailbox, message.name, change.effects.sharer] = message.id
            if not family and id not in cached:
                _settle(commands)
        if changes := atomic_starts.without_rivals(correlation.without_clashes(changes)):
            self._commit(changes, groups)
        elif waiting:
            time.sleep(GIVING_WAY)

    def _repeats(self, batch: list[Command]) -> set[Command]:
        """Settles those whose first is stored. Those whose first is in this batch wait for the next round."""
        unused = {command.receipt for command in batch if command.receipt}
        results = self._environment.store.receipts(unused) if unused else {}
        repeats = set()
        for command in batch:
            if command.receipt in results:
                command.result, command.is_repeat = results[command.receipt], True
                command.settle()
            if command.receipt and (command.done or command.receipt not in unused):
                repeats.add(command)
            unused.discard(command.receipt or "")
        return repeats

    def _commit(self, changes: list[Change], groups: dict[str, list[Command]]) -> None:
        lease = self._taker.reserve(changes) if self._taker else None
        try:
            conflicts = self._environment.store.commit(changes, lease)
        except DataRefused as error:
            self._isolate(changes, groups, error)
            return
        if conflicts.instances:
            if any(change.needs_latest and change.id in conflicts.instances for change in changes):
                self._environment.definitions.latest.cache_clear()
            changes = [change for change in changes if change.id not in conflicts.instances]
            for id in conflicts.instances & groups.keys():
                self._turns.lost(groups[id])
                _lose(groups[id], conflicts)
        try:
            if self._taker:
                self._taker.take(changes, lease)
        finally:
            for change in changes:
                self._remember(change)
                commands = groups.get(change.tied_to or change.id, [])
                if commands and (change.effects.outbox or change.effects.published):
                    self._follow(change, commands)
                if not change.tied_to:
                    _settle(commands)
        if self._watchers:
            at_rest = {change.id for change in changes if change.head and change.head.ended_at}
            for change in changes:
                if change.head and change.effects.incidents:
                    at_rest |= {change.id, change.head.root_id}
            for event, id in self._watchers.copy().items():
                if id in at_rest:
                    event.set()

    def _follow(self, change: Change, commands: list[Command]) -> None:
        hops, room = 1 + max(command.hops for command in commands), MOST_FOLLOWERS - len(self.queue)
        if hops > MOST_HOPS or room <= 0:
            return
        receivers = list(dict.fromkeys(id for id, _ in change.effects.outbox))
        followers: list[Command] = [ReadLetters(id) for id in receivers[:room]]
        followers += map(correlation.Flush, dict.fromkeys(message.mailbox for message in change.effects.published))
        for follower in followers:
            follower.hops = hops
        for command in commands:
            command.followers = [*command.followers, *followers] if command.followers else followers
        self.queue.extend(followers)

    def _isolate(self, changes: list[Change], groups: dict[str, list[Command]], error: DataRefused) -> None:
        """One instance's data must not fail the others of its batch."""
        if changes[0].family != changes[-1].family:
            for change in changes:
                change.leased.clear()
            for _, family in groupby(changes, attrgetter("family")):
                self._commit(list(family), groups)
            return
        for command in groups.get(changes[0].family, ()):
            command.refuse_for_good(error)

    def _remember(self, change: Change) -> None:
        head = change.head
        if head and head.ended_at is None and len(head.state) <= CACHED_STATE_BYTES:
            self._heads[head.id] = head
            if len(self._heads) > CACHED_HEADS:
                self._heads.popitem(last=False)
        for incident in change.effects.incidents.values():
            _log_incident(change.id, incident)


def _log_incident(id: str, incident: NewIncident) -> None:
    element = incident.element
    facts = {"instance_id": id, "element": element, "service": incident.service, "trace_id": id_of(incident.trace)}
    log.warning("instance %s has an incident at %r: %s", id, element, incident.failure, extra=facts)


def _settle(commands: list[Command]) -> None:
    for command in commands:
        command.settle()


def _lose(commands: list[Command], conflicts: Conflicts) -> None:
    for command in commands:
        command.reset(isinstance(command, JobOutcome) and command.job.key in conflicts.lost_leases)
        if (command.receipt or isinstance(command, Start)) and command.instance_id in conflicts.held_up:
            command.rounds = 0
            command.error = _KeyHeld("a transaction that is still open has used this idempotency key or singleton")
            command.settle()
        elif command.count_lost_round():
            command.settle()
