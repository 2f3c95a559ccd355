"""Which automatic resumes count. A failure says nothing against its instance while its service works for nobody."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta

from wakeful.core.data.state import State
from wakeful.store.base.records import StoredIncident
from wakeful.store.interface import Store
from wakeful.store.queries.incidents import Criteria

RETRYING = timedelta(minutes=1)
"""A call that parks so soon after a success may have begun to fail before it, and is no sign of a new outage."""


def last_successes(store: Store, services: Iterable[str]) -> Iterator[tuple[str, datetime]]:
    """When each service last worked for anybody. One that is held, or has only failed since, is left out."""
    held = {hold.service for hold in store.holds.all()}
    for service in set(services) - held:
        if worked := store.calls.worked_at(service):
            since = Criteria(service=(service,), opened_after=worked + RETRYING)
            if not store.failures.page(since, ("", 0), 1):
                yield service, worked


def is_own_failure(incident: StoredIncident, successes: Mapping[str, datetime], state: State) -> bool:
    """It is no service's, or the call kills its workers, or the service has worked for others meanwhile."""
    if incident.service is None or incident.failure.code == "WorkerCrashed":
        return True
    since = incident.opened_at
    if state.resumed_at and incident.element in state.automatic_resumes:
        since = min(since, state.resumed_at)  # Others may have got through while it used up its tries.
    return incident.service in successes and successes[incident.service] >= since
