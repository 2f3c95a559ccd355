"""Applies an answer that has come from another program."""

from contextlib import suppress
from typing import Any

from msgspec import UNSET

from wakeful.bus.amqp.base import ForeignAnswer
from wakeful.bus.envelope import Context, Envelope, Problem, as_entries, read, read_trouble, trouble_in
from wakeful.bus.failures import UnlessRepeated, report_one_way, verify
from wakeful.bus.secrets import masked_reply
from wakeful.core.accept import Outcome
from wakeful.core.data import reply_tokens
from wakeful.errors import BadMessage, InvalidArgument, UnknownToken, UnknownTransition, UnstorableValue
from wakeful.failure import Failure
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.base.leased_work import Evidence, TryHistory
from wakeful.runtime.breaker.breakers import CircuitBreakers
from wakeful.runtime.breaker.observations import ObservedFailure, is_an_answer
from wakeful.runtime.breaker.remote_calls import CountedAnswer
from wakeful.runtime.step import inputs
from wakeful.runtime.step.submission import Input
from wakeful.runtime.submitter import Submitter
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.values import as_key, encode_payload, encode_variables

_UNKNOWN = "no call has the answer's correlation_id as its reply token"


class Callbacks:
    """For answers from a queue, and those that are posted to the server."""

    def __init__(self, supervisor: Supervisor, environment: Environment) -> None:
        self._supervisor, self._environment, self._store = supervisor, environment, environment.store
        self._submitter = Submitter(environment, supervisor)

    def apply_posted(self, token: str, body: bytes) -> Outcome:
        """The body is what the service might have answered at once."""
        settings, local_worker = self._environment.settings, self._supervisor.group_commit.local_worker
        document = read(body) if body.strip() else None
        if trouble := trouble_in(document):
            answer = read_trouble(document, trouble, settings)
        else:
            answer = Envelope(body=masked_reply(document, settings))
        # A server with no worker tells the holds of a failure itself.
        own_breakers = CircuitBreakers(self._environment) if answer.failure and local_worker is None else None
        outcome = Outcome(self._deliver(token, answer, local_worker.breakers if local_worker else own_breakers))
        if own_breakers:
            own_breakers.review()
        return outcome

    def apply(self, answer: Envelope, halt: Failure | None = None) -> None:
        """Returns after the commit. A late or repeated answer is only recorded, as any other."""
        group_commit, context, problem = self._supervisor.group_commit, answer.context, answer.failure or answer.fault
        if context and context.signature and (problem or context.succeeded):
            self._apply_one_way(answer, context, problem)
            return
        if answer.correlation_id is None:
            raise BadMessage("the answer has no correlation_id, which must be that of the request")
        try:
            breakers = group_commit.local_worker.breakers if group_commit.local_worker else None
            self._deliver(str(answer.correlation_id), answer, breakers, halt)
        except (BadMessage, InvalidArgument, UnknownTransition, UnstorableValue) as error:
            self.refuse(answer, error)
            raise BadMessage(str(error)) from None
        except UnknownToken:
            self._require_instance(answer, _UNKNOWN)
            raise BadMessage(_UNKNOWN) from None

    def _deliver(
        self, token: str, envelope: Envelope, breakers: CircuitBreakers | None, halt: Failure | None = None
    ) -> Any:
        """Gives the answer's outcome, after the commit. `breakers` learns how the service is doing."""

        def wrap(answer: inputs.Answer) -> Input:
            input: Input = CountedAnswer(answer, breakers) if breakers and answer.ends_call else answer
            return UnlessRepeated(answer, input, envelope) if envelope.failure and not envelope.fault else input

        return self._submitter.submit_answer(_answer_in(envelope, token), None, wrap, halt)

    def _apply_one_way(self, request: Envelope, context: Context, problem: Problem | None) -> None:
        group_commit, service = self._supervisor.group_commit, request.service or ""
        verify(self._store.bus.identity().secret, service, context)
        if problem:
            report = report_one_way(request, context, problem)
            self._submitter.submit_all((report,))
            report.outcome()
        # Of a service that reports no successes it is not known that its failures come in a row, or that they end.
        if group_commit.local_worker and context.succeeded is not UNSET:
            failure = problem and problem.as_failure(is_fault=problem is request.fault)
            history = TryHistory.FAILED_IN_OUTAGE if context.has_failed else TryHistory.UNTRIED
            tally = group_commit.local_worker.breakers.tally(service)
            if failure and not is_an_answer(failure):
                tally.note_failure(
                    ObservedFailure(context.instance_id, failure, self._environment.now(), history, True)
                )
            else:
                tally.note_success(Evidence.ANSWERED, history)

    def refuse(self, answer: Envelope, error: Exception) -> None:
        """No better answer is coming, so the call, if the answer names one, must not go on waiting in silence."""
        failure = Envelope(failure=Problem(type(error).__name__, str(error)))
        try:
            self._deliver(str(answer.correlation_id), failure, None)
        except UnknownToken:
            self._require_instance(answer, str(error))

    def _require_instance(self, answer: Envelope, reason: str) -> None:
        with suppress(UnknownToken):  # Then it is no database's token.
            if not self._store.instances.heads([reply_tokens.read_unverified(answer.correlation_id).instance_id]):
                raise ForeignAnswer(reason) from None


def _answer_in(answer: Envelope, token: str) -> inputs.Answer:
    if answer.fault:
        values = encode_variables(as_entries(answer.body or None), "body")
        return inputs.ReportFault(token, answer.fault.as_failure(is_fault=True), values)
    if answer.failure:
        return inputs.ReportFault(token, answer.failure.as_failure(), {})
    # Many serialisers write null for each field that is not set.
    if answer.body is not UNSET and (answer.body is not None or answer.ref is None):
        return inputs.Reply(token, encode_payload(answer.body, "body"), answer.transition)
    if answer.ref is not None:
        return inputs.Refer(token, as_key(answer.ref, "ref") or "")
    raise BadMessage("the answer has no body, fault or failure")
