"""An answer that comes back over a queue or HTTP tells of its service, as the end of a try does."""

from wakeful.core import accept
from wakeful.core.data.effects import service_queue
from wakeful.core.nodes.service_calls import open_call_of
from wakeful.reserved_names import OWN
from wakeful.runtime.base.leased_work import Past
from wakeful.runtime.breaker.breakers import Gates
from wakeful.runtime.breaker.observations import Setback, Sign, is_an_answer
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import Command, Reply, ReportFault
from wakeful.runtime.step.work_results import spare


class Witnessed(Command):
    def __init__(self, answer: Reply | ReportFault, gates: Gates) -> None:
        self.instance_id, self._answer, self._gates = answer.instance_id, answer, gates
        self._service: str | None = None
        self._past = Past.UNTRIED
        self._setback: Setback | None = None

    def apply(self, draft: Draft) -> accept.Outcome:
        answer, gates = self._answer, self._gates
        visit = answer.visit(draft)
        token = accept.caller(draft.step(), visit)
        self._service = service = open_call_of(token)[1].service if token else None
        if service is None:
            return answer.apply(draft)
        gates.refresh()
        if service_queue(service) in gates.shut and draft.environment.store.holds.calls.has_failed((draft.id, visit)):
            self._past = Past.FAILED_IN_OUTAGE
        if isinstance(answer, ReportFault) and not is_an_answer(answer.fault):
            self._setback = Setback(draft.id, answer.fault, draft.now, self._past, is_by_answer=True)
            if gates.spares_tries(service, draft.now):
                spare(draft, visit, answer.element, answer.fault, draft.now, 0)
                return accept.Outcome.APPLIED
        return answer.apply(draft)

    def settle(self) -> None:
        if self._service and not self.error and not self._service.startswith(OWN):
            tally = self._gates.tally(self._service)
            if self._setback:
                tally.note_failure(self._setback)
            else:
                tally.note_success(Sign.ANSWERED, self._past)
        self._answer.result, self._answer.error = self.result, self.error
        self._answer.settle()
        self.done = True
