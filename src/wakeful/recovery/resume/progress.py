"""A resume as the console shows it: running for as long as it works, and with the incidents that are left."""

from dataclasses import dataclass, replace
from itertools import islice

from wakeful.recovery.resume.plan import all_blocks, unpack_items
from wakeful.recovery.resume.report import JobLog, JobStatus
from wakeful.store.interface import Store
from wakeful.store.queries.incidents import Criteria

LOOKUP_BATCH = 2_000


@dataclass(frozen=True, slots=True)
class Progress:
    log: JobLog
    unanswered: int
    is_late: bool
    """It has worked past its time limit."""


def progress_of(log: JobLog) -> Progress:
    is_late = log.duration is not None and log.duration >= log.timeout and log.status is not JobStatus.FINISHED
    if log.status is JobStatus.TIMED_OUT:
        log = replace(log, status=JobStatus.RUNNING if log.unanswered else JobStatus.FINISHED)
    return Progress(log, log.unanswered, is_late)


def count_failing(store: Store, log: JobLog) -> int:
    """How many of its instances have an incident now, themselves or in one that they have called."""
    ids = (item.id for block in all_blocks(store.jobs, log.id) for item in unpack_items(block.items))
    count = 0
    while page := list(islice(ids, LOOKUP_BATCH)):
        own = {spot.instance_id for spot in store.failures.among(Criteria(), page)}
        count += len(own.union(id for id, _ in store.parked_below(page)))
    return count
