"""An answer that comes back over a queue or HTTP tells of its service, as the end of a try does."""

from functools import partial
from typing import Any

from wakeful.core import accept
from wakeful.core.nodes.service_calls import open_call_of
from wakeful.reserved_names import OWN
from wakeful.runtime.base.leased_work import Evidence, TryHistory
from wakeful.runtime.breaker.breakers import Gates
from wakeful.runtime.breaker.observations import ObservedFailure, is_an_answer
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import Answer
from wakeful.runtime.step.submission import Input
from wakeful.runtime.step.work_results import free_retry


class CountedAnswer(Input, frozen=True):
    answer: Answer
    gates: Gates

    def apply(self, draft: Draft) -> Any:
        answer, gates = self.answer, self.gates
        visit, element = answer.visit(draft)
        token = accept.caller(draft.step(), visit)
        if token is None:
            return answer.apply(draft)
        service, failure = open_call_of(token)[1].service, answer.failure
        gates.refresh()
        has_failed = gates.is_shut(service) and draft.environment.store.calls.has_failed((draft.id, visit))
        history = TryHistory.FAILED_IN_OUTAGE if has_failed else TryHistory.UNTRIED
        observed = (
            ObservedFailure(draft.id, failure, draft.now, history, True)
            if failure and not is_an_answer(failure)
            else None
        )
        if not service.startswith(OWN):
            tally = gates.tally(service)
            note = (
                partial(tally.note_failure, observed)
                if observed
                else partial(tally.note_success, Evidence.ANSWERED, history)
            )
            draft.after_commit = (note,)
        if observed and gates.has_free_retries(service, draft.now):
            free_retry(draft, visit, element, observed.failure, draft.now, 0)
            return accept.Outcome.APPLIED
        return answer.apply(draft)
