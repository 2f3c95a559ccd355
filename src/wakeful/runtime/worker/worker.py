"""The worker: `tick` claims work, keeps its leases and stores its outcomes. Threads only call it."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence

import msgspec

from wakeful.core.data.effects import STEP_QUEUE, CallRequest, WorkKind, handler_queue, service_queue
from wakeful.core.data.state import UNDECODABLE
from wakeful.core.kernel.context import as_proxy
from wakeful.errors import Misuse, UnreadableState
from wakeful.failure import Failure
from wakeful.runtime import early_answers
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.base.leased_work import LeasedWork, Permit
from wakeful.runtime.breaker import silence
from wakeful.runtime.breaker.admission import Admission, Resumer
from wakeful.runtime.breaker.breakers import Gates
from wakeful.runtime.group_commit import BACK_TO_BACK, GroupCommit
from wakeful.runtime.step import correlation
from wakeful.runtime.step.submission import Submission
from wakeful.runtime.step.unsent_calls import Correct
from wakeful.runtime.step.work_results import HandToProxy, Interrupted, Park, RunDue, TakeInput, WorkResult
from wakeful.runtime.worker import attempt
from wakeful.runtime.worker.executor import Executor
from wakeful.runtime.worker.quarantine import Quarantine
from wakeful.runtime.worker.service_queue import MAX_QUEUED, ServiceQueue
from wakeful.store.base.records import Change, ClaimedWork, Lease, ReadyQueues, WorkFilter, WorkKey
from wakeful.telemetry.running_call import running_call

log = logging.getLogger("wakeful")

EXPIRED_AT_ONCE = 10_000
MOST_ROUNDS_BEHIND = 8
"""With so many batches waiting for the step loop, the worker leases no more calls."""
LOOKS_BEFORE_REST = 40
"""After so many in a row have found nothing, the worker looks half as often."""
CONFIRM_EVERY = 0.2
"""So often the worker asks whether another program has ended the wait of a try that has run for so long."""

_STEPS = {WorkKind.CALL: HandToProxy, WorkKind.SEND: HandToProxy, WorkKind.INPUT: TakeInput}
_decode_request = msgspec.msgpack.Decoder(CallRequest).decode


class Worker:
    def __init__(
        self, environment: Environment, group_commit: GroupCommit, executor: Executor, resume: Resumer
    ) -> None:
        self._environment, self._group_commit, self._executor = environment, group_commit, executor
        self._store, self._settings = environment.store, environment.settings
        self._held: set[LeasedWork] = set()
        self._lanes: dict[str, ServiceQueue] = {}
        self._step_queues: set[str] = set()
        self._bound: tuple[object, object] = (None, None)
        self._backlog: set[str] = set()
        """Queues in which work is known to be waiting. New calls then take their turn behind it."""
        self._newly_due: set[str] = set()
        """Those that got work after the database was last asked, and so stay in the backlog whatever it answers."""
        self._quarantine = Quarantine(self._settings, self._held)
        self.gates = Gates(environment)
        self._admission = Admission(environment, self.gates, resume)
        self._stopping = self._was_idle = False
        self._renew_every = self._settings.lease.total_seconds() / 3
        self._poll_every = min(self._settings.poll.total_seconds(), self._renew_every)
        self._looked_at, self._vain_looks = -math.inf, 0
        self._next_renewal = environment.monotonic() + self._renew_every
        self._next_confirmation = -math.inf
        self._new_references: deque[str] = deque()
        """Those that were stored since the last tick."""
        self._owes_early_answers = True
        self._ticking = threading.Lock()
        self._wake = threading.Event()
        self._follow_registry()
        group_commit.set_local_worker(self)

    def tick(self) -> None:
        """Do what is due now, without waiting."""
        self._wake.clear()
        with self._ticking:
            self._keep_house()
            if self._is_hungry() or (self._is_look_due() and not self._is_surely_idle()):
                self._poll(None)
        if not self._group_commit.expects_caller():
            self._group_commit.run_round()

    def pause(self) -> None:
        """Wait until another tick may have something to do."""
        if self._is_hungry():
            return
        if self._group_commit.expects_caller():
            time.sleep(2 * BACK_TO_BACK)
        elif not self._group_commit.queue:
            self._wake.wait(min(self._until_next_look(), CONFIRM_EVERY))

    @property
    def queues(self) -> set[str]:
        return self._step_queues | self._lanes.keys()

    def wake(self) -> None:
        if not self._wake.is_set():
            self._wake.set()

    def look_now(self) -> None:
        """There is new work in the database."""
        self._looked_at, self._was_idle = -math.inf, False
        self.wake()

    def drain(self, instances: list[str] | None = None, give_up: Callable[[], bool] | None = None) -> None:
        """Tick until nothing that this program can do is due or under way, in those instances if any are given."""
        call = running_call.get()
        if give_up is None and call and call.work in self._held:
            raise Misuse("run_until_idle() would wait for the service that calls it; its worker does that work anyway")
        while not ((give_up and give_up()) or self._stopping):
            self._wake.clear()
            with self._ticking:
                self._keep_house()
                is_idle = not self._held
                if is_idle or self._is_hungry() or self._is_look_due():
                    is_idle &= not self._poll(instances)
            self._group_commit.run_round()
            if is_idle and not (self._held or self._group_commit.queue):
                return
            if self._held:
                self.pause()

    def stop(self, is_out_of_time: Callable[[], bool]) -> None:
        """Claim no more, hand back what has not begun, and finish or hand back the rest."""
        self._stopping = True
        try:
            self._group_commit.set_local_worker(None)
            with self._ticking:
                lanes = list(self._lanes.values())
                self._hand_back([job for lane in lanes for job in list(lane.waiting.values()) if lane.withdraw(job)])
            while self._held and not is_out_of_time():
                self.tick()
                if self._held:
                    self.pause()
        finally:
            unfinished = [
                job for lane in self._lanes.values() for job in list(lane.running) if self._abandon(lane, job)
            ]
            self._executor.close()
            # What is stored of a call must show that it has begun.
            for job in unfinished:
                if job.request and job.kind is not WorkKind.BUS:
                    self._end_try(job.request.service, Interrupted(job))
            self._hand_back(job for job in unfinished if job.kind is WorkKind.BUS)
        while self._held and self._group_commit.queue:
            self._group_commit.run_round()

    # The stepper calls these two around each commit, on whichever thread leads it.

    def reserve(self, changes: Sequence[Change]) -> Lease | None:
        silence.note_timeouts(self._environment, self.gates, changes)
        if self._quarantine.is_on or self._is_swamped():
            return None
        room: dict[str, int] = {}
        wants_any, in_bulk = False, self._group_commit.has_bulk_caller
        for change in changes:
            if in_bulk and change.head and change.head.revision == 1:
                continue  # Its first calls are there for any worker to claim.
            for work in change.effects.scheduled.values():
                queue = work.queue
                if queue not in room:
                    room[queue] = self._room_at_once(queue)
                if room[queue] > 0:
                    room[queue] -= 1
                    change.leased.add(work.number)
                    wants_any = True
        return self._environment.new_lease() if wants_any else None

    def take(self, changes: Sequence[Change], lease: Lease | None) -> None:
        now = self._environment.monotonic()
        queued = [lane for lane in self._lanes.values() if lane.waiting]
        put_off = []
        # First, so that a try is cancelled before the call that undoes it begins. Fenced work is a try's own end.
        if ended := {(each.id, n) for each in changes for n in each.effects.released if not each.fences.get(n)}:
            self._cancel(lambda job: job.key in ended)
        for change in changes:
            id, effects = change.id, change.effects
            if change.references:
                self._new_references.extend(ref for _, ref in change.references)
                self.wake()
            for lane in queued:
                for number in (*effects.released, *effects.postponed):
                    if (closed := lane.waiting.get((id, number))) and lane.withdraw(closed):
                        closed.stop_renewing()
                        if number in effects.postponed:
                            put_off.append(closed)
            for number, work in effects.scheduled.items():
                if lease and number in change.leased:
                    job = LeasedWork(id, number, work.kind, work.element, lease.fence, work.request, 0, now, self._held)
                    self._held.add(job)
                    self._start(self._lanes[work.queue], job)
                elif work.queue in self.gates.shut and work.queue in self._lanes:
                    continue
                elif work.due <= change.time and (work.queue in self._lanes or work.queue in self._step_queues):
                    self._newly_due.add(work.queue)
                    self._backlog.add(work.queue)
                    self.wake()
            if effects.postponed and any(
                later.due and later.due <= change.time for later in effects.postponed.values()
            ):
                self.look_now()
        # Another thread may have claimed one since the commit, and that lease is still good.
        self._hand_back(put_off)

    def _room_at_once(self, queue: str) -> int:
        if queue not in self._lanes or queue in self._backlog:
            return 0
        self.gates.refresh()
        return 0 if queue in self.gates.shut else self._lanes[queue].room()

    def _end_try(self, service: str, outcome: WorkResult) -> None:
        self._post(self.gates.record_try(service, outcome))

    def _post(self, outcome: WorkResult) -> None:
        self._group_commit.queue.append(Submission(outcome, outcome.work.instance_id, None, outcome.work))
        self.wake()

    def _start(self, lane: ServiceQueue, job: LeasedWork) -> None:
        lane.waiting[job.key] = job
        self._executor.submit(lane, job)

    def _is_hungry(self) -> bool:
        if self._stopping:
            return False
        if self._quarantine.is_on and not self._held:
            return True
        return any(self._appetite(queue) for queue in self._backlog.copy())

    def _appetite(self, queue: str) -> int:
        lane = self._lanes.get(queue)
        if lane is None:
            return self._settings.batch if len(self._group_commit.queue) < self._settings.batch else 0
        if not lane.wants_work() or self._quarantine.is_on or self._is_swamped():
            return 0
        # A quick service always has room, so it is the step loop that limits how many calls are taken ahead.
        if self._group_commit.has_bulk_caller:
            ahead = self._settings.batch - len(self._held)
        else:
            ahead = 2 * self._settings.batch - len(self._group_commit.queue)
        return min(lane.room(), max(0, lane.service.concurrency - lane.load, ahead))

    def _is_swamped(self) -> bool:
        return len(self._group_commit.queue) >= MOST_ROUNDS_BEHIND * self._settings.batch

    def _is_surely_idle(self) -> bool:
        """It asks the database one question where a poll asks two, which is most of an idle worker's cost."""
        if self._held or self._stopping or not self._was_idle or not self.gates.is_calm:
            return False
        self._vain_looks += 1
        self._looked_at = self._environment.monotonic()
        self._follow_registry()
        survey = self._survey(WorkFilter(self._environment.now(), self._quarantine.suspect_after))
        return not (survey.ready or survey.suspects)

    def _is_look_due(self) -> bool:
        return self._environment.monotonic() >= self._looked_at + self._until_next_look()

    def _until_next_look(self) -> float:
        is_resting = self._vain_looks >= LOOKS_BEFORE_REST
        return min(2 * self._poll_every, self._renew_every) if is_resting else self._poll_every

    def _poll(self, instances: list[str] | None) -> bool:
        """Claim what there is room for. False if nothing was due."""
        # Before the survey and never after it, which would undo a `look_now` for work that the survey missed.
        self._looked_at = self._environment.monotonic()
        self._enforce_time_limits()
        if self._stopping:
            return False
        self._follow_registry()
        self.gates.review()
        wanted = WorkFilter(self._environment.now(), self._quarantine.suspect_after, instances)
        self._newly_due.clear()
        survey = self._survey(wanted)
        self._backlog, self._was_idle = set(survey.ready), not (survey.ready or self._held or self._quarantine.is_on)
        self._backlog |= self._newly_due
        if self._was_idle and not (survey.suspects or self.gates.shut):
            self._vain_looks += 1
        else:
            self._vain_looks = 0
        if self._quarantine.admits_suspect(survey, self._environment.monotonic()):
            self._claim({min(survey.suspects): 1}, wanted, suspects=True)
            return True
        # Timers go first, so that no service is called for a wait that has already timed out.
        if self._claim_from(survey.ready - self._lanes.keys(), wanted):
            self._group_commit.run_round()
        self._claim_from(survey.ready & self._lanes.keys(), wanted)
        has_admitted = bool(self.gates.shut) and self._admit(wanted)
        return bool(survey.ready or survey.suspects or has_admitted)

    def _admit(self, wanted: WorkFilter) -> bool:
        """Take what the holds let through. They keep their own order, so a drain of some instances gets none of it."""
        has_moved = False
        for queue, gate in self.gates.shut.items():
            if not (lane := self._lanes.get(queue)):
                continue
            if gate.state == "held":
                stopped = [job for job in lane.waiting.copy().values() if not (job.permit and job.permit.is_probe)]
                self._hand_back([job for job in stopped if lane.withdraw(job)])
            if wanted.instances is not None:
                continue
            backlog = (job.request for job in self._held.copy() if job.permit and job.permit.is_backlog)
            room, is_busy = self._appetite(queue), any(each and each.service == gate.service for each in backlog)
            admitted = self._admission.admit(gate, room, wanted, is_busy)
            for work, permit in admitted.calls:
                self._dispatch(work, self._keep(work, admitted.fence, permit))
            if admitted.has_more:
                self._backlog.add(queue)
            has_moved |= bool(admitted.calls) or (admitted.has_more and room > 0)
        return has_moved

    def _survey(self, wanted: WorkFilter) -> ReadyQueues:
        open_lanes = {queue for queue, lane in self._lanes.items() if not lane.is_paused} - self.gates.shut.keys()
        queues = self._step_queues | open_lanes
        survey = self._store.work.poll(queues, wanted)
        if survey.expired:
            self._renew()
            silence.expire_locks(self._environment, self.gates)
            self._store.work.expire_leases(EXPIRED_AT_ONCE)
            return self._store.work.poll(queues, wanted)
        return survey

    def _claim_from(self, queues: set[str], wanted: WorkFilter) -> bool:
        limits = {queue: appetite for queue in sorted(queues) if (appetite := self._appetite(queue)) > 0}
        return bool(limits) and self._claim(limits, wanted)

    def _claim(self, limits: dict[str, int], wanted: WorkFilter, suspects: bool = False) -> bool:
        lease = self._environment.new_lease()
        self._newly_due.clear()
        claimed = self._store.work.claim(limits, wanted, lease, suspects)
        for work in claimed:
            limits[work.queue] -= 1
            job = self._keep(work, lease.fence)
            if suspects:
                self._quarantine.suspect = job
            self._dispatch(work, job)
        self._backlog -= {queue for queue, unused in limits.items() if unused}
        self._backlog |= self._newly_due
        return bool(claimed)

    def _keep(self, work: ClaimedWork, fence: int, permit: Permit | None = None) -> LeasedWork:
        id, now = work.instance_id, self._environment.monotonic()
        job = LeasedWork(id, work.number, work.kind, work.element, fence, None, work.tries, now, self._held, permit)
        job.has_failed, job.may_have_arrived = work.marks > 0, bool(work.reached or work.crashes)
        self._held.add(job)
        return job

    def _dispatch(self, work: ClaimedWork, job: LeasedWork) -> None:
        try:
            job.request = _decode_request(work.request) if work.request and work.kind is not WorkKind.INPUT else None
        except UNDECODABLE as error:
            self._post(Park(job, Failure.of(UnreadableState(f"the stored request cannot be read: {error}"))))
            return
        is_lethal = work.crashes >= max(self._settings.max_crashes, self._quarantine.suspect_after)
        crashes = (
            Failure("WorkerCrashed", f"its worker died or hung {work.crashes} times in a row") if is_lethal else None
        )
        if work.kind is WorkKind.MESSAGE or (crashes and work.kind is WorkKind.INPUT):
            input = correlation.Flush(job.element) if work.kind is WorkKind.MESSAGE else TakeInput(job)
            self._group_commit.queue.append(
                Submission(input, job.instance_id, None, job, crashes, last_ahead=job.number)
            )
            self.wake()
        elif crashes:
            self._post(Park(job, crashes))
        elif work.correction and not work.crashes:
            self._post(Correct(job))
        elif work.queue in self._lanes:
            self._start(self._lanes[work.queue], job)
        else:
            self._post(_STEPS.get(work.kind, RunDue)(job))

    def _follow_registry(self) -> None:
        services, handlers = self._environment.registry.served(), self._environment.registry.all_handlers
        if self._bound[0] is services and self._bound[1] is handlers:
            return
        self._bound = services, handlers
        lanes = dict(self._lanes)
        for name, service in services.items():
            lanes.setdefault(
                service_queue(name), ServiceQueue(self._environment, service, self._end_try)
            ).service = service
        proxies = {service_queue(name) for name, handler in handlers.items() if as_proxy(handler)}
        self._lanes, self._step_queues = (lanes, {STEP_QUEUE, *map(handler_queue, handlers), *proxies} - lanes.keys())

    def _keep_house(self) -> None:
        now = self._environment.monotonic()
        if now >= self._next_renewal:
            self._renew()
            self._owes_early_answers = True  # Those of a program that has died, or of a caller's transaction.
        if self._new_references or self._owes_early_answers:
            self._deliver_early_answers()
        if self._held and now >= self._next_confirmation:
            self._next_confirmation = now + CONFIRM_EVERY
            running = (job for lane in self._lanes.values() for job in lane.running.copy() if not job.is_lost)
            if held := {job.key: job.fence for job in running if now - job.since > CONFIRM_EVERY}:
                self._drop(held, held.keys() - self._store.calls.still_held(held).keys())

    def _deliver_early_answers(self) -> None:
        references = [self._new_references.popleft() for _ in range(len(self._new_references))]
        takes_all, self._owes_early_answers = self._owes_early_answers, False
        early_answers.deliver(self._environment, self._group_commit, None if takes_all else references)

    def _renew(self) -> None:
        held = {job.key: job.fence for job in self._held.copy()}
        lost = self._store.work.renew(held, self._settings.lease) if held else set()
        self._next_renewal = self._environment.monotonic() + self._renew_every
        self._drop(held, lost)

    def _drop(self, held: dict[WorkKey, int], lost: set[WorkKey]) -> None:
        if not lost:
            return
        for lane in self._lanes.values():
            for key in lost:
                if (job := lane.waiting.get(key)) and job.fence == held[key] and lane.withdraw(job):
                    job.stop_renewing()
        self._cancel(lambda job: job.key in lost and job.fence == held[job.key])

    def _cancel(self, is_unwanted: Callable[[LeasedWork], bool]) -> None:
        """Each only once, so that its clean-up is not interrupted. A thread keeps its place until it ends."""
        for lane in self._lanes.values():
            for job, service in lane.running.copy().items():
                if not job.is_lost and is_unwanted(job):
                    job.is_lost = job.is_cancelled = True
                    if service.is_async:
                        self._executor.abandon(service, job)

    def _enforce_time_limits(self) -> None:
        now = self._environment.monotonic()
        for lane in self._lanes.values() if self._held else ():
            was_choked = lane.is_saturated
            for job, service in lane.running.copy().items():
                if now - job.since > service.timeout and self._abandon(lane, job):
                    outcome = attempt.raised(self._environment, service, job, attempt.too_slow(service))
                    self._end_try(service.name, outcome)
            if lane.is_saturated and not was_choked:
                name, hung = lane.service.name, len(lane.abandoned)
                log.error("%r has %d threads that hang, and gets only probes from this worker", name, hung)
            # The service has slowed down since these were taken, and another worker may have room.
            overdue = [job for job in lane.waiting.copy().values() if now - job.since > MAX_QUEUED]
            if overdue:
                lane.note_slowness()
                self._hand_back([job for job in overdue if lane.withdraw(job)])

    def _abandon(self, lane: ServiceQueue, job: LeasedWork) -> bool:
        service = lane.running.get(job)
        if service is None or not lane.abandon(job):
            return False
        self._executor.abandon(service, job)
        return True

    def _hand_back(self, jobs: Iterable[LeasedWork]) -> None:
        held = {}
        for job in jobs:
            job.stop_renewing()
            held[job.key] = job.fence
        if held:
            self._store.work.hand_back(held)
