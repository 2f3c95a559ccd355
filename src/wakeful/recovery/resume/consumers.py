"""What every worker does for resumes: it takes blocks and answers from the bus, and closes and forgets resumes."""

import logging
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import msgspec

from wakeful.bus.internal_queues import (
    RESUME_ERROR,
    RESUME_RESPONSE,
    RESUME_TRIGGER,
    Delivery,
    InternalQueues,
    internal_message,
)
from wakeful.errors import BadMessage, Retry
from wakeful.failure import Failure, storable
from wakeful.recovery.resume.batch import BlockRun
from wakeful.recovery.resume.plan import Response, Result, Trigger, pack, plan_of, read_body, results_of, unpack_items
from wakeful.recovery.resume.report import ReturnCode
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.worker.maintenance import IsStopping, MaintenanceTask
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.store.queries.resumes import StoredResume, block_owner
from wakeful.store.store import is_outage

log = logging.getLogger("wakeful")

RESPONSE_TRIES, RESPONSE_PAUSE = 10, timedelta(seconds=1)
ERROR_PAUSE = timedelta(seconds=10)
CLEAN_UP_EVERY = timedelta(minutes=10)
CLOSE_BATCH = 100


class Consumers:
    def __init__(self, environment: Environment, supervisor: Supervisor, queues: InternalQueues) -> None:
        self._environment, self._supervisor, self._resumes = environment, supervisor, environment.store.resumes
        self._pace = 0.0
        self.in_progress: dict[BlockRun, set[str]] = {}
        """The instances that this program's blocks wait for."""
        self.awaited: list[str] = []
        """The resumes that callers in this program wait for."""
        queues.open(RESUME_TRIGGER, self._take_block, self._refuse_block)
        queues.open(RESUME_RESPONSE, self._collect, self._retry_response)
        queues.open(RESUME_ERROR, self._collect, self._retry_error)
        supervisor.maintenance.add(MaintenanceTask("jobs", CLEAN_UP_EVERY, self._clean_up))

    def end_if_answered(self, resume_id: str) -> None:
        if not self._resumes.open_blocks(resume_id, 1):
            self.end(resume_id)

    def end(self, resume_id: str) -> None:
        if resume := self._resumes.one(resume_id):
            ended_at = min(self._environment.now(), resume.deadline)
            self._resumes.end(resume_id, ended_at, self._environment.store.incidents.backlog())

    def _take_block(self, message: Delivery) -> None:
        resume, number = self._resume_of(message), read_body(message.body, Trigger).block
        block = self._resumes.begin(resume.id, number)
        if block is None:
            return
        answered = {result.id for result in results_of(block)}
        items = [item for item in unpack_items(block.items) if item.id not in answered]
        plan = plan_of(resume)
        run = BlockRun(self._environment, self._supervisor, resume.id, plan, items, is_repeat=block.begun > 1)

        def answer(results: list[Result]) -> None:
            self._answer(resume.id, number, results)
            answered.update(result.id for result in results)

        try:
            if plan.simulate:
                answer(run.simulate())
            else:
                self._work_on(run, resume, answer, message)
        except Exception as error:
            if is_outage(error):
                raise
            log.error("block %d of the job %s has failed", number, resume.id, exc_info=error)
            reason = f"status unknown: its block has failed: {Failure.of(error)}"
            answer([Result(item.id, ReturnCode.UNKNOWN, reason) for item in items if item.id not in answered])

    def _work_on(
        self, run: BlockRun, resume: StoredResume, answer: Callable[[list[Result]], None], message: Delivery
    ) -> None:
        self.in_progress[run], began = run.members, self._environment.monotonic()
        try:
            run.run(answer, message.is_stopping, self._pace, partial(self._waits_for_retries, resume.id))
        finally:
            del self.in_progress[run]
        self._pace += (min(self._environment.monotonic() - began, 1.0) - self._pace) / 2

    def _waits_for_retries(self, resume_id: str) -> bool:
        return self._supervisor.is_running or resume_id in self.awaited

    def _refuse_block(self, message: Delivery, error: Exception, attempt: int) -> None:
        resume_id, number = message.correlation_id, read_body(message.body, Trigger).block
        log.error("block %d of the job %s has failed: %s", number, resume_id, Failure.of(error))
        self._resumes.refuse(resume_id, range(number, number + 1), f"its block could not be sent: {Failure.of(error)}")
        self.end_if_answered(resume_id)

    def _answer(self, resume_id: str, number: int, results: list[Result]) -> None:
        self._send(RESUME_RESPONSE, resume_id, number, msgspec.to_builtins(Response(number, results)))

    def _send(self, queue: str, resume_id: str, block: int, body: object) -> None:
        environment, owner = self._environment, block_owner(resume_id, block)
        number = 2 + environment.random.getrandbits(52)
        environment.store.bus.send(internal_message(queue, owner, number, resume_id, body, environment.now()))
        if worker := self._supervisor.current_worker:
            worker.look_now()

    def _retry_response(self, message: Delivery, error: Exception, attempt: int) -> None:
        if attempt < RESPONSE_TRIES:
            raise Retry(after=RESPONSE_PAUSE) from error
        log.warning("an answer for the job %s goes to the error queue: %s", message.correlation_id, error)
        self._send(RESUME_ERROR, message.correlation_id, read_body(message.body, Response).block, message.body)

    def _retry_error(self, message: Delivery, error: Exception, attempt: int) -> None:
        """There is no further place for it. It goes when its resume's log does."""
        if isinstance(error, BadMessage):
            raise error
        if attempt == 1:
            log.error("an answer for the job %s cannot be delivered, and is kept: %s", message.correlation_id, error)
        raise Retry(after=ERROR_PAUSE) from error

    def _collect(self, message: Delivery) -> None:
        resume, response = self._resume_of(message), read_body(message.body, Response)
        results = [Result(storable(each.id), each.code, storable(each.reason)) for each in response.results]
        is_over = resume.ended_at is not None or self._environment.now() > resume.deadline
        unused, used = self._match(resume.id, response.block, results, is_over)
        if unused:
            message_id = storable(message.message_id)[:200]
            self._resumes.add_unused_results(resume.id, message_id, pack(unused), is_whole=not used)
        if resume.ended_at is None and (is_over or not self._resumes.open_blocks(resume.id, 1)):
            self.end(resume.id)

    def _match(self, resume_id: str, number: int, results: list[Result], is_over: bool) -> tuple[list[Result], bool]:
        """Gives those that match no item, and whether any was stored. A repeat is neither."""
        while True:
            block = next((each for each in self._resumes.blocks(resume_id, number, 1) if each.number == number), None)
            if block is None or block.refusal:
                return results, False
            earlier = results_of(block)
            answered, ids = {each.id for each in earlier}, {item.id for item in unpack_items(block.items)}
            new = {each.id: each for each in results if each.id not in answered}.values()
            fitting = [] if is_over else [each for each in new if each.id in ids]
            counts = Counter(each.code for each in fitting)
            added = [counts[code] for code in ReturnCode]
            if not fitting or self._resumes.answer(resume_id, block, pack(earlier + fitting), added):
                return [each for each in new if is_over or each.id not in ids], bool(fitting)

    def _resume_of(self, message: Delivery) -> StoredResume:
        resume = self._resumes.one(storable(message.correlation_id))
        if resume is None:
            raise BadMessage(f"there is no job {message.correlation_id!r:.80}")
        return resume

    def _clean_up(self, is_stopping: IsStopping) -> None:
        for resume in self._resumes.overdue(self._environment.now(), CLOSE_BATCH):
            self.end(resume.id)
        while not is_stopping() and self._resumes.forget_some(self._environment.now()):
            pass
