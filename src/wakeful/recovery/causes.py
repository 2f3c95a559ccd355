"""Open incidents, grouped by their cause."""

from dataclasses import dataclass
from datetime import datetime

from wakeful.fingerprint import masked
from wakeful.store.interface import Store
from wakeful.store.queries.incidents import Criteria
from wakeful.views.instances import Incident, view_incident

MAX_CAUSES = 10_000
_SAMPLE_BATCH = 100


@dataclass(frozen=True, slots=True)
class Cause:
    id: str
    service: str | None
    code: str
    pattern: str
    """The message, with # for each id and number."""
    count: int
    """Of incidents."""
    instances: int
    """Counting a called instance as its root."""
    needing_person: int
    first: datetime
    last: datetime
    sample: Incident

    @property
    def text(self) -> str:
        return f"{self.code}: {self.pattern}" if self.pattern else self.code


def causes(store: Store, criteria: Criteria, limit: int) -> list[Cause]:
    """The largest first. One whose sample closes while this reads is counted once more."""
    found: list[Cause] = []
    for _ in range(3):
        counts, found = store.failures.by_cause(criteria, limit), []
        for start in range(0, len(counts), _SAMPLE_BATCH):
            some = counts[start : start + _SAMPLE_BATCH]
            incidents = store.incidents({each.sample_instance for each in some})
            samples = {(incident.instance_id, incident.cause_id): incident for incident in incidents}
            found += (
                Cause(
                    each.id, sample.service, sample.failure.code, masked(sample.failure.message), each.incidents,
                    each.instances, each.needing_person, each.first, each.last, view_incident(sample),
                )
                for each in some
                if (sample := samples.get((each.sample_instance, each.id)))
            )  # fmt: skip
        if len(found) == len(counts):
            break
    return found
