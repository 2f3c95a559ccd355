"""The `failure` answer, which unlike a reply closes nothing, and so needs care when it comes twice."""

from datetime import timedelta
from hashlib import blake2b
from hmac import compare_digest

from wakeful.bus.amqp.base import ForeignAnswer
from wakeful.bus.envelope import Context, Envelope, Problem, as_entries
from wakeful.core import accept
from wakeful.core.accept import Outcome
from wakeful.core.data.effects import CallRequest, NewIncident, Work, WorkKind, service_queue
from wakeful.core.data.tokens import OpenCall, Slots
from wakeful.core.nodes.service_calls import open_call_of
from wakeful.failure import Failure
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import Answer
from wakeful.runtime.step.submission import Input, Submission
from wakeful.values import encode_variables

ASK_AGAIN_AFTER = timedelta(seconds=5)
DOUBTED_FOR = timedelta(seconds=3)
"""Less, so that the answer to the new request counts even on a worker whose clock is a little behind."""
MAX_REMEMBERED = 8


class UnlessRepeated(Input, frozen=True):
    """With a `failure_id`, a repeat is known for certain. Without one it looks like the same failure of a new try."""

    report: Answer
    input: Input
    """The report, or what wraps it."""
    envelope: Envelope

    def apply(self, draft: Draft) -> Outcome:
        visit, element = self.report.visit(draft)
        facts = self.envelope.failure_id, self.envelope.message_id, str(self.report.failure)
        digest, has_id = blake2b(repr(facts).encode(), digest_size=8).digest(), self.envelope.failure_id is not None
        token = accept.caller(draft.step(), visit)
        call = open_call_of(token)[1] if token else None
        if call and digest in call.failures and (has_id or _is_doubted(draft, visit, call)):
            draft.effects.record(Outcome.DUPLICATE.value, element, {"answer": "failure", "visit": visit})
            return draft.warn_if_late(Outcome.DUPLICATE, element)
        outcome: Outcome = self.input.apply(draft)
        if call:
            earlier = [each for each in call.failures if each != digest]
            call.failures, call.doubted_until = [*earlier, digest][-MAX_REMEMBERED:], None
            call.note_failure(draft.now)
            draft.effects.reached += (visit,)
            later = draft.effects.postponed.get(visit)
            call.renewed_at = draft.now if later and later.due else None
        return outcome


def _is_doubted(draft: Draft, visit: int, call: OpenCall) -> bool:
    """To ignore a real failure would leave the call waiting for ever, so the service is asked once more."""
    if call.doubted_until:
        return draft.now < call.doubted_until
    # A hold sends parked calls as probes, and spares those that fail.
    breaker = draft.environment.store.breakers.all().get(call.service)
    if breaker and breaker.state != "open":
        return False
    if call.renewed_at:
        call.doubted_until = draft.now + DOUBTED_FOR
        draft.effects.postpone(visit, draft.now + ASK_AGAIN_AFTER)
    return True


def signature(secret: bytes, service: str | None, context: Context, key_suffix: str) -> str:
    """Of a one-way request, which has no reply token and of which the database keeps nothing once it is sent.

    It ends as the idempotency key does, so that a resume sends the same key.
    """
    facts = service, context.instance_id, context.element, context.visit, context.token, key_suffix
    return blake2b(repr(facts).encode(), key=secret, digest_size=16).hexdigest() + key_suffix


def _key_suffix(context: Context) -> str:
    return str(context.signature)[32:]


def verify(secret: bytes, service: str, context: Context) -> None:
    given = str(context.signature)
    if not (given.isascii() and compare_digest(signature(secret, service, context, _key_suffix(context)), given)):
        raise ForeignAnswer("no one-way call has the signature of the request that has come back")


class ReportOneWay(Input, frozen=True):
    """A one-way request has come back with a failure. It is stored again, with an incident, to be resumed."""

    service: str
    context: Context
    values: Slots
    failure: Failure

    def apply(self, draft: Draft) -> None:
        if not draft.exists:
            raise ForeignAnswer(f"a one-way call has failed ({self.failure}), and its instance has been purged")
        context, service, effects = self.context, self.service, draft.effects
        request = CallRequest(service, draft.head.process, draft.head.key, context.token, self.values, None)
        request.key_suffix = _key_suffix(context)
        # Its worker may not have stored the confirm yet.
        effects.release(context.visit)
        work = Work(context.visit, WorkKind.SEND, service_queue(service), draft.now, context.element, request)
        effects.restored = (effects.restored or {}) | {work.number: work}
        effects.reached += (work.number,)
        effects.park(context.visit, NewIncident(context.element, self.failure, service, parks=False))


def report_one_way(request: Envelope, context: Context, problem: Problem) -> Submission:
    values = Slots(encode_variables(as_entries(request.body or None), "body"))
    report = ReportOneWay(request.service or "", context, values, problem.as_failure(is_fault=problem is request.fault))
    if request.failure_id is None:
        return Submission(report, context.instance_id)
    digest = blake2b(repr(request.failure_id).encode(), digest_size=16).hexdigest()
    return Submission(report, context.instance_id, f"failure\n{context.instance_id}-{context.visit}\n{digest}")
