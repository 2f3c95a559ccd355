"""All that an external worker, or whoever looks after one, can do with a call."""

import threading
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta

from wakeful.camunda.external_task_view import ExternalTask, stored_call
from wakeful.camunda.fetch_and_lock import Fetcher
from wakeful.camunda.long_poll import LongPoller
from wakeful.camunda.properties import Properties
from wakeful.camunda.reports import BusinessError, Completion, FailedTry, FreeTry, LockLost, ParkCall, Report
from wakeful.camunda.topics import Topic
from wakeful.camunda.typed_variables import TypedVariables
from wakeful.core.data.effects import service_queue
from wakeful.core.data.tokens import wait_id
from wakeful.errors import Fault, StoreError, TaskClaimed, WakefulError
from wakeful.failure import MAX_TRACEBACK, Failure, storable
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.base.leased_work import Evidence
from wakeful.runtime.breaker.observations import ObservedFailure
from wakeful.runtime.breaker.remote_calls import try_history_of
from wakeful.runtime.step.submission import Submission
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.store.base.records import Lease, WorkKey
from wakeful.store.queries.external_tasks import StoredCall

FAILURE = "ExternalTaskFailure"
MAX_ERROR_MESSAGE = 666
MAX_RACES = 20


class ExternalTaskService:
    def __init__(self, environment: Environment, supervisor: Supervisor, stopping: threading.Event) -> None:
        self.environment, self.supervisor, self.store = environment, supervisor, environment.store
        self._calls = environment.store.external_tasks
        self._fetcher = Fetcher(environment, supervisor)
        self.properties = Properties(environment.store)
        self.poller = LongPoller(environment, self._fetcher.ready, stopping)

    def fetch(self, worker: str, topics: Sequence[Topic], limit: int, newest_first: bool = False) -> list[ExternalTask]:
        """Lock those that have been due longest."""
        self.poller.served_topics.note([topic.name for topic in topics])
        tasks = self._fetcher.fetch(worker, topics, limit, newest_first)
        if tasks:
            self.poller.poll_now()
        return tasks

    def release(self, tasks: Collection[ExternalTask]) -> None:
        """Their worker never got them."""
        self._fetcher.release(tasks)
        self.poller.poll_now()

    def lock(self, id: str, worker: str, duration: timedelta) -> None:
        call = stored_call(self.store, id)
        self._fetcher.breakers.refresh()
        if service_queue(call.service) in self._fetcher.breakers.tripped and (
            call.worker != worker or not call.locked_until
        ):
            raise TaskClaimed(f"the external task {id} cannot be locked while {call.service!r} is held")
        if not self._calls.lock(call.key, worker, Lease(self.environment.new_lease().fence, duration)):
            call = stored_call(self.store, id)
            if call.is_parked:
                raise TaskClaimed(f"the external task {id} has an incident; raise its retries first")
            raise _not_yours(call, worker)

    def extend(self, id: str, worker: str, duration: timedelta) -> None:
        if not self._calls.extend(stored_call(self.store, id).key, worker, duration):
            call = stored_call(self.store, id)
            raise TaskClaimed(f"the lock on {id} has expired") if call.worker == worker else _not_yours(call, worker)

    def unlock(self, id: str) -> None:
        self._calls.unlock(stored_call(self.store, id).key, self.environment.now())
        self.poller.poll_now()

    def complete(self, id: str, worker: str, typed: TypedVariables, local: TypedVariables) -> None:
        self._note_answer(self._report(id, worker, lambda call: Completion(call, typed=typed, local=local)))

    def fault(self, id: str, worker: str, code: str, message: str, typed: TypedVariables) -> None:
        fault = Failure.of(Fault(code, message))
        self._note_answer(self._report(id, worker, lambda call: BusinessError(call, fault, typed=typed)))

    def fail(
        self,
        id: str,
        worker: str,
        error: tuple[str | None, str | None],
        retries: int,
        pause: timedelta,
        typed: TypedVariables,
        local: TypedVariables,
    ) -> None:
        """`error` is a message and its details. The worker keeps the count, and no retries means an incident."""
        message, details = error
        message, details = (
            message and storable(message)[:MAX_ERROR_MESSAGE],
            details and storable(details)[:MAX_TRACEBACK],
        )

        breakers = self._fetcher.breakers
        breakers.refresh()

        def failure_of(call: StoredCall) -> Failure:
            return Failure(FAILURE, message or "", traceback=details or call.error_details or "")

        def report(call: StoredCall) -> Report:
            is_free = not call.is_parked and breakers.has_free_retries(call.service, self.environment.now())
            # Before the step, while the lock holds, so that no worker can get the task with the old count.
            left = 0 if call.is_parked else retries  # Only an operator ends an incident.
            kept = call.retries if is_free else left
            if not self._calls.note_failure(call.key, call.fence or 0, kept, message, details):
                raise LockLost
            return (FreeTry if is_free else FailedTry)(
                call, failure_of(call), pause if left else None, typed=typed, local=local
            )

        call = self._report(id, worker, report)
        observed = ObservedFailure(
            call.instance_id, failure_of(call), self.environment.now(), try_history_of(call, breakers), True
        )
        breakers.tally(call.service).note_failure(observed)
        breakers.review()

    def halt(self, calls: Collection[StoredCall], user: str) -> None:
        self._calls.set_retries([call.key for call in calls], 0)
        reason = f"{user} has set its retries to 0"
        inputs = (ParkCall(call.key, Failure(FAILURE, call.error_message or reason)) for call in calls)
        self.execute([Submission(halt, halt.key[0]) for halt in inputs])

    def execute(self, submissions: Sequence[Submission]) -> None:
        """Raises the first refusal, after the others are stored."""
        self.supervisor.group_commit.execute(submissions)
        self.poller.poll_now()
        for submission in submissions:
            submission.outcome()

    def _report(self, id: str, worker: str, build: Callable[[StoredCall], Report]) -> StoredCall:
        """The last to have locked a call may report on it, even after its lock has expired."""
        borrowed: dict[WorkKey, int] = {}
        try:
            for _ in range(MAX_RACES):
                call = stored_call(self.store, id)
                if call.worker != worker or (call.fence is not None and call.locked_until is None):
                    raise _not_yours(call, worker)
                if call.fence is None:
                    lease = self.environment.new_lease()
                    if self._calls.take_again(call.key, worker, lease):
                        borrowed = {call.key: lease.fence}
                    continue
                try:
                    self.execute([Submission(build(call), call.instance_id)])
                except LockLost:
                    continue
                return call
            raise StoreError(f"the external task {id} kept changing; nothing was stored")
        except WakefulError:
            if borrowed:
                self.store.work.hand_back(borrowed)
            raise

    def _note_answer(self, call: StoredCall) -> None:
        breakers = self._fetcher.breakers
        breakers.tally(call.service).note_success(Evidence.ANSWERED, try_history_of(call, breakers))


def _not_yours(call: StoredCall, worker: str) -> TaskClaimed:
    if call.fence is not None and call.locked_until is None:
        holder = "one of the engine's own workers has it"
    else:
        holder = f"it was locked by {call.worker!r}" if call.worker else "it is not locked"
    return TaskClaimed(f"the external task {wait_id(*call.key)} is not for the worker {worker!r}: {holder}")
