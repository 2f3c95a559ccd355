"""The inputs that come from a worker's own jobs. Each counts only while the job's lease is held."""

import logging
from datetime import datetime, timedelta
from typing import Any

from wakeful.core import accept
from wakeful.core.data.effects import NewIncident, WorkKind
from wakeful.errors import DeliveryError, InvalidArgument, UnstorableValue
from wakeful.failure import Failure
from wakeful.runtime.base.leased_work import Job
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import Command, warn_if_late
from wakeful.store.queries.calls import deliveries_to
from wakeful.values import Encoded, Payload

log = logging.getLogger("wakeful")


class JobOutcome(Command):
    has_caller = False
    lost_lease = False
    _is_fenced = False
    """The commit checks its fence, and not that of another try of the same work."""
    breakdown: Failure | None = None
    """Why the instance could not take this input. The job is then parked without touching the state."""
    lasting_breakdown: Failure | None = None
    may_end_work = False

    def __init__(self, job: Job) -> None:
        self.job = job
        self.instance_id = job.instance_id

    def apply(self, draft: Draft) -> Any:
        if not draft.exists:
            return None
        if self.breakdown is None:
            result = self.take_effect(draft)
            if draft.effects.postponed and (self.job.may_have_arrived or self._may_have_arrived()):
                draft.effects.reached += (self.job.number,)
            return result
        if self.holds_lease(draft):
            self.park(draft, self.breakdown)
        return None

    def take_effect(self, draft: Draft) -> Any:
        raise NotImplementedError

    def _may_have_arrived(self) -> bool:
        if isinstance(self, TryAgain | Spared | Failed | Park):
            return DeliveryError.__name__ not in self.failure.types
        return isinstance(self, AnswersLater | Interrupted)

    def holds_lease(self, draft: Draft) -> bool:
        """As far as is known yet. The commit checks it, and if it is not so, this is applied again."""
        if self.lost_lease or draft.effects.touches(self.job.number):
            return False
        # A commit takes fenced work to have no incident. So a parked probe's answer goes unfenced, as a late one does.
        if not (self.job.passage and self.job.is_parked and self.may_end_work):
            draft.fences[self.job.number], self._is_fenced = self.job.fence, True
        return True

    def park(self, draft: Draft, failure: Failure) -> None:
        job = self.job
        service = job.request.service if job.request else None
        draft.effects.park(
            job.number, NewIncident(job.element, failure, service, job.tries + 1, job.kind is not WorkKind.SEND)
        )

    def refuse(self, error: Exception) -> None:
        if self.breakdown:
            self.error = error
        self.breakdown = Failure.of(error)

    def refuse_for_good(self, error: Exception) -> None:
        if self.lasting_breakdown:
            super().refuse_for_good(error)
        self.lasting_breakdown = Failure.of(error)

    def reset(self, lost_lease: bool) -> None:
        super().reset(lost_lease)
        self.breakdown = self.lasting_breakdown
        self.lost_lease |= lost_lease and self._is_fenced
        self._is_fenced = False

    def settle(self) -> None:
        if self.error:
            log.error(
                "work of instance %s was dropped, to be redone when its lease ends: %r", self.instance_id, self.error
            )
        elif self.result:
            warn_if_late(self, self.job.element)
        self.job.let_go()
        self.done = True


class TakeUp(JobOutcome):
    """A timer is due, or an advance can go on."""

    def take_effect(self, draft: Draft) -> None:
        if self.holds_lease(draft):
            accept.run_due_work(draft.step(), self.job.number)


class TakeInput(JobOutcome):
    """A stored input is due. Every step applies those first, so this has only to bring a step about."""

    needs_fresh_head = True

    def take_effect(self, draft: Draft) -> None:
        if not self.holds_lease(draft):
            return
        if draft.stuck_input:
            self.park(draft, Failure.of(draft.stuck_input))
        else:
            draft.effects.postpone(self.job.number, draft.now)


class HandToProxy(JobOutcome):
    def take_effect(self, draft: Draft) -> None:
        is_call = self.job.kind is WorkKind.CALL
        if self.holds_lease(draft) and not (is_call and accept.hand_to_proxy(draft.step(), self.job.number)):
            # A one-way call, or another proxy's, to a service that some other worker may have.
            draft.effects.postpone(self.job.number, draft.now + timedelta(seconds=1), self.job.tries)


class Park(JobOutcome):
    def __init__(self, job: Job, failure: Failure) -> None:
        super().__init__(job)
        self.failure = failure

    def take_effect(self, draft: Draft) -> None:
        if self.holds_lease(draft):
            self.park(draft, self.failure)


class Delivered(JobOutcome):
    """A one-way call has been taken."""

    may_end_work = True

    def take_effect(self, draft: Draft) -> None:
        if self.holds_lease(draft) and self.job.request:
            draft.effects.release(self.job.number)
            draft.effects.record("delivered", self.job.element, {"service": self.job.request.service})
            draft.effects.note_answer(deliveries_to(self.job.request.service))


class BusOutcome(JobOutcome):
    """A message that belongs to no instance has been dealt with, or with a delay is to be tried again."""

    def __init__(self, job: Job, delay: timedelta | None = None, tries: int = 0) -> None:
        super().__init__(job)
        self.delay, self.tries = delay, tries

    def apply(self, draft: Draft) -> None:
        if not self.holds_lease(draft):
            return
        if self.delay is None:
            draft.effects.release(self.job.number)
        else:
            draft.effects.postpone(self.job.number, draft.now + self.delay, self.tries)


class AnswersLater(JobOutcome):
    def __init__(self, job: Job, ref: str | None, is_queued: bool = False) -> None:
        super().__init__(job)
        self.ref, self.is_queued = ref, is_queued

    def take_effect(self, draft: Draft) -> None:
        request = self.job.request
        if self.ref is not None and request and request.reply_token:
            draft.references[request.service, self.ref] = request.reply_token
        if self.holds_lease(draft):
            draft.effects.postpone(self.job.number, None, self.job.tries)
            accept.renew_call(draft.step(), self.job.number, is_taken=not self.is_queued)
            draft.effects.record("deferred", self.job.element, None if self.ref is None else {"ref": self.ref})


class Interrupted(JobOutcome):
    """The event loop is shutting down, or the database was away. The service is not to blame, so it costs no try."""

    def take_effect(self, draft: Draft) -> None:
        if self.holds_lease(draft):
            draft.effects.postpone(self.job.number, draft.now, self.job.tries)


class TryAgain(JobOutcome):
    def __init__(self, job: Job, failure: Failure, delay: timedelta) -> None:
        super().__init__(job)
        self.failure, self.delay = failure, delay

    def take_effect(self, draft: Draft) -> None:
        if self.holds_lease(draft):
            retry(draft, self.job.number, self.job.element, self.failure, draft.now + self.delay, self.job.tries + 1)


def retry(draft: Draft, number: int, element: str, failure: Failure, due: datetime, tries: int) -> None:
    draft.effects.postpone(number, due, tries)
    detail = {"code": failure.code, "message": failure.message, "tries": tries, "due": due.isoformat()}
    draft.effects.record("retrying", element, detail)


class Spared(JobOutcome):
    """A call has failed while its service is held, which costs no try."""

    def __init__(self, job: Job, failure: Failure, due: datetime) -> None:
        super().__init__(job)
        self.failure, self.due = failure, due

    def take_effect(self, draft: Draft) -> None:
        if self.holds_lease(draft):
            spare(draft, self.job.number, self.job.element, self.failure, self.due, self.job.tries)


def spare(draft: Draft, number: int, element: str, failure: Failure, due: datetime, tries: int) -> None:
    draft.effects.postpone(number, due, tries)
    draft.effects.record("held", element, {"code": failure.code, "message": failure.message})


class StaysParked(JobOutcome):
    """A parked call has failed as a probe. Its instance and its incident stay as they are."""

    needs_fresh_head = True

    def __init__(self, ending: JobOutcome) -> None:
        super().__init__(ending.job)
        self._is_first_arrival = ending._may_have_arrived() and not ending.job.may_have_arrived

    def take_effect(self, draft: Draft) -> None:
        if self._is_first_arrival:
            draft.environment.store.calls.note_reached(self.job.key)
        draft.environment.store.hand_back({self.job.key: self.job.fence})


class _Answer(JobOutcome):
    may_end_work = True

    def may_answer(self, draft: Draft) -> bool:
        """An answer to a closed visit needs no lease: it is only recorded as late."""
        if accept.caller(draft.step(), self.job.number) is None or self.holds_lease(draft):
            return True
        draft.effects.record("lease-lost", self.job.element, {"visit": self.job.number})
        log.warning(
            "the result for %r of instance %s came after its lease was lost", self.job.element, self.instance_id
        )
        return False


class Returned(_Answer):
    def __init__(self, job: Job, payload: Payload) -> None:
        self.job, self.instance_id, self.payload = job, job.instance_id, payload

    def take_effect(self, draft: Draft) -> accept.Outcome | None:
        job = self.job
        if not self.may_answer(draft):
            return None
        try:
            return accept.reply(draft.step(), job.number, job.element, self.payload, is_returned=True)
        except (UnstorableValue, InvalidArgument) as error:
            return accept.fail(draft.step(), job.number, job.element, Failure.of(error), {}, job.tries + 1)


class Failed(_Answer):
    """A fault, or the last try."""

    def __init__(self, job: Job, failure: Failure, values: Encoded) -> None:
        super().__init__(job)
        self.failure, self.values = failure, values

    def take_effect(self, draft: Draft) -> accept.Outcome | None:
        job = self.job
        if not self.may_answer(draft):
            return None
        return accept.fail(draft.step(), job.number, job.element, self.failure, self.values, job.tries + 1)
