"""Choosing among the calls of a held service, and among the incidents of its outage."""

from collections.abc import Collection, Sequence
from datetime import datetime
from enum import Enum
from typing import Any

from msgspec import Struct

from wakeful.core.data.effects import WorkKind, service_queue
from wakeful.store.base.records import ClaimedWork, StoredIncident, Wanted, WorkKey
from wakeful.store.base.sql import LISTED, Database, json_list, micros, moment
from wakeful.store.queries import instances

PROBED, ONCE_PARKED = 1, 2
"""The marks that a call gets. They keep what its tries do not: a probe costs none, and a resume clears them.

A commit that lowers a call's tries adds the second.
"""

_FREE = "queue = ? AND fence IS NULL AND due_at <= ? AND crashes < ?"
_UNTRIED = "tries = 0 AND marks = 0"
# An id ends in random digits, so this parts instances that were started together, and may be bad together.
_SCATTERED = "substr(instance_id, 15)"
_OF_OUTAGE = f"FROM wakeful_incidents WHERE service = ? AND cause {LISTED} AND NOT needs_person"


class Pick(Enum):
    OLDEST = "ORDER BY due_at"
    NEWEST_UNTRIED = f"AND {_UNTRIED} ORDER BY due_at DESC"
    ANY_UNTRIED = f"AND {_UNTRIED} ORDER BY {_SCATTERED}"
    LEAST_PROBED_OF_FAILED = f"AND NOT ({_UNTRIED}) ORDER BY marks, {_SCATTERED}"


class Picked(Struct):
    work: ClaimedWork
    due: datetime | None
    """None if it is parked."""
    has_failed: bool


class HeldCalls:
    def __init__(self, database: Database) -> None:
        self._database = database

    def longest_due(self, service: str, wanted: Wanted) -> datetime | None:
        sql = f"SELECT due_at FROM wakeful_work WHERE {_FREE} ORDER BY due_at LIMIT 1"
        return next((moment(due) for (due,) in self._database.query(sql, _free(service, wanted))), None)

    def count(self, service: str) -> int:
        sql = "SELECT count(*) FROM wakeful_work WHERE queue = ? AND fence IS NULL AND due_at IS NOT NULL"
        return int(self._database.query(sql, (service_queue(service),))[0][0])

    def has_failed(self, key: WorkKey) -> bool:
        """Whether a call that awaits its answer is known to have failed before."""
        sql = "SELECT 1 FROM wakeful_work WHERE instance_id = ? AND number = ? AND (tries > 0 OR marks > ?)"
        return bool(self._database.query(sql, (*key, PROBED)))

    def lease(
        self, service: str, wanted: Wanted, pick: Pick, limit: int, lease: tuple[int, int], marks: int = 0
    ) -> list[Picked]:
        """`lease` is the fence, and its end by the store's real clock."""
        return self._lease(f"{_FREE} {pick.value} LIMIT ?", (*_free(service, wanted), limit), lease, marks)

    def lease_of(self, instance_id: str, service: str, wanted: Wanted, lease: tuple[int, int]) -> list[Picked]:
        """As a probe, one that has just been resumed."""
        where = f"instance_id = ? AND {_FREE} ORDER BY number DESC LIMIT 1"
        return self._lease(where, (instance_id, *_free(service, wanted)), lease, PROBED)

    def lease_parked(self, key: WorkKey, lease: tuple[int, int]) -> list[Picked]:
        """As a probe. Its incident stays open."""
        where = "instance_id = ? AND number = ? AND fence IS NULL AND due_at IS NULL"
        return self._lease(where, key, lease, ONCE_PARKED)

    def incidents(self, service: str, causes: Collection[str], limit: int, skip: int = 0) -> list[StoredIncident]:
        """Those with these causes that the engine may resume by itself."""
        sql = f"SELECT * {_OF_OUTAGE} ORDER BY cause, instance_id, number LIMIT ? OFFSET ?"
        rows = self._database.query(sql, (service, json_list(causes), limit, skip)) if causes else ()
        return [incident for incident in map(instances.incident, rows) if not incident.failure.is_fault]

    def count_incidents(self, service: str, causes: Collection[str]) -> int:
        return int(self._database.query(f"SELECT count(*) {_OF_OUTAGE}", (service, json_list(causes)))[0][0])

    def leave_for_a_person(self, instance_ids: Collection[str], service: str) -> None:
        sql = f"UPDATE wakeful_incidents SET needs_person = TRUE WHERE instance_id {LISTED} AND service = ?"
        self._database.write(sql, (json_list(instance_ids), service))

    def _lease(self, where: str, arguments: Sequence[Any], lease: tuple[int, int], marks: int) -> list[Picked]:
        if self._database.kind == "postgres":
            chosen = f"ctid = ANY (ARRAY(SELECT ctid FROM wakeful_work WHERE {where} FOR UPDATE SKIP LOCKED))"
        else:
            chosen = f"(instance_id, number) IN (SELECT instance_id, number FROM wakeful_work WHERE {where})"
        sql = f"""UPDATE wakeful_work SET fence = ?, lease_until = ?, marks = marks + ? WHERE {chosen}
                  RETURNING due_at, instance_id, number, kind, queue, element, tries, crashes, request,
                      marks, reached, correction"""
        picked = []
        for due, id, number, kind, *rest in sorted(self._database.write(sql, (*lease, marks, *arguments))):
            work = ClaimedWork(id, number, WorkKind(kind), *rest)
            picked.append(Picked(work, None if due is None else moment(due), work.tries > 0 or work.marks > marks))
        return picked


def _free(service: str, wanted: Wanted) -> tuple[str, int, int]:
    return service_queue(service), micros(wanted.now), wanted.suspect_after
