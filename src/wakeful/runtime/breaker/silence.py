"""Calls that have left and got no answer. No try fails, so the holds are told of them here."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from wakeful.core.data.tokens import Wait
from wakeful.failure import Failure
from wakeful.reserved_names import OWN
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.base.leased_work import TryHistory
from wakeful.runtime.breaker.breakers import Gates
from wakeful.runtime.breaker.observations import ObservedFailure
from wakeful.store.base.records import Change
from wakeful.store.queries.external_tasks import StoredCall

TIMED_OUT = Failure("NoAnswer", "the call timed out, and the service has answered no other since it was made")
OVERDUE = Failure("NoAnswer", "the call is overdue, and the service has answered no other since it was made")
LOCK_EXPIRED = Failure("NoAnswer", "the lock of its external worker ran out")

LEEWAY = 4
"""Times its longest answer, so that one that answers daily may pause for a long weekend."""


def note_timeouts(environment: Environment, gates: Gates, changes: Sequence[Change]) -> None:
    """Before their commit, while the calls' rows still show which had left."""
    waits = {(change.id, wait.number): (wait, change.time) for change in changes for wait in change.effects.timed_out}
    for call in environment.store.external_tasks.find(waits) if waits else ():
        wait, now = waits[call.key]
        has_left = not call.is_parked and (call.fence is not None or call.due is None)
        # One that spent most of its time behind a backlog or a hold says nothing of its service.
        if has_left and _taken_at(wait) - wait.since <= now - _taken_at(wait):
            _note(
                gates,
                call.service,
                ObservedFailure(call.instance_id, TIMED_OUT, now, TryHistory.UNTRIED, True, wait.since),
            )


class Overdue:
    """For one turn of the watchdog, whose default time is only a guess: a batch may rightly answer once a night."""

    def __init__(self, environment: Environment, gates: Gates, now: datetime) -> None:
        self._environment, self._gates, self._now = environment, gates, now
        self._allowed: dict[str, timedelta] = dict.fromkeys(environment.settings.watchdog.services, timedelta(0))

    def note(self, instance_id: str, wait: Wait) -> None:
        assert wait.call
        service, since = wait.call.service, _taken_at(wait)
        if service not in self._allowed:
            longest = self._environment.store.answers.longest_answer(service)
            self._allowed[service] = LEEWAY * (longest or timedelta(0))
        if self._now - since > self._allowed[service]:
            _note(
                self._gates, service, ObservedFailure(instance_id, OVERDUE, self._now, TryHistory.UNTRIED, True, since)
            )


def expire_locks(environment: Environment, gates: Gates) -> None:
    expired = environment.store.external_tasks.expire_locks()
    for call in expired:
        observed = ObservedFailure(call.instance_id, LOCK_EXPIRED, environment.now(), try_history_of(call, gates), True)
        _note(gates, call.service, observed)
    if expired:
        gates.review()


def try_history_of(call: StoredCall, gates: Gates) -> TryHistory:
    """Of an external worker's call."""
    if not call.tries and call.retries is None and call.error_message is None:
        return TryHistory.UNTRIED
    return TryHistory.FAILED_IN_OUTAGE if gates.is_shut(call.service) else TryHistory.RETRIED


def _taken_at(wait: Wait) -> datetime:
    return (wait.call.renewed_at if wait.call else None) or wait.since


def _note(gates: Gates, service: str, observed: ObservedFailure) -> None:
    if not service.startswith(OWN):
        gates.tally(service).note_failure(observed)
