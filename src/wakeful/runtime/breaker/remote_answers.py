"""An answer that comes back over a queue or HTTP tells of its service, as the end of a try does."""

from functools import partial
from typing import Any

from wakeful.core import accept
from wakeful.core.nodes.service_calls import open_call_of
from wakeful.reserved_names import OWN
from wakeful.runtime.base.leased_work import Past, Sign
from wakeful.runtime.breaker.breakers import Gates
from wakeful.runtime.breaker.observations import Setback, is_an_answer
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import Answer
from wakeful.runtime.step.submission import Input
from wakeful.runtime.step.work_results import spare


class Witnessed(Input, frozen=True):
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
        has_failed = gates.is_shut(service) and draft.environment.store.holds.calls.has_failed((draft.id, visit))
        past = Past.FAILED_IN_OUTAGE if has_failed else Past.UNTRIED
        setback = Setback(draft.id, failure, draft.now, past, True) if failure and not is_an_answer(failure) else None
        if not service.startswith(OWN):
            tally = gates.tally(service)
            note = partial(tally.note_failure, setback) if setback else partial(tally.note_success, Sign.ANSWERED, past)
            draft.after_commit = (note,)
        if setback and gates.spares_tries(service, draft.now):
            spare(draft, visit, element, setback.failure, draft.now, 0)
            return accept.Outcome.APPLIED
        return answer.apply(draft)
