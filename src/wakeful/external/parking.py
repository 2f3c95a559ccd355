"""Parking a call from outside, and taking it up again."""

from wakeful.core import calls, inputs
from wakeful.core.effects import NewIncident, WorkKind
from wakeful.external.tasks import sends_what_it_sees
from wakeful.failure import Failure
from wakeful.runtime.commands import Command
from wakeful.runtime.draft import Draft
from wakeful.store.external import StoredCall


class Halt(Command):
    """Parks a call, whoever holds it, unless it is parked already."""

    needs_fresh_head = True

    def __init__(self, call: StoredCall, failure: Failure) -> None:
        self.instance_id, self._key, self._failure = call.instance_id, call.key, failure

    def apply(self, draft: Draft) -> None:
        # Read after the head, whose revision therefore guards it.
        for call in draft.environment.store.external.find([self._key]):
            if call.due is not None and not draft.effects.touches(call.number):
                parks = call.kind is WorkKind.CALL
                incident = NewIncident(call.element, self._failure, call.service, call.tries, parks)
                draft.effects.park(call.number, incident)


class Revive(Command):
    """Unlike a resume, it keeps the visit after variables were edited: its worker gets those of now anyway.

    It leaves a call as it is if that needs a new visit.
    """

    needs_fresh_head = True

    def __init__(self, call: StoredCall, user: str) -> None:
        self.instance_id, self._key, self._user = call.instance_id, call.key, user

    def apply(self, draft: Draft) -> None:
        for call in draft.environment.store.external.find([self._key]):
            step = draft.step()
            token = (
                inputs.caller(step, call.number) if call.is_parked and not step.effects.touches(call.number) else None
            )
            if token and sends_what_it_sees(step.graph, token) and not calls.open_call_of(token)[1].outdated:
                inputs.count_resume(step, {call.element}, is_automatic=False)
                inputs.renew_call(step, call.number)
                step.effects.record("resumed", call.element, {"user": self._user})
                step.effects.postpone(call.number, step.now)
