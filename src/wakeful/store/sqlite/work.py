"""Finding, leasing and freeing work."""

import sqlite3
from collections.abc import Collection, Mapping
from typing import Any

from wakeful.core.effects import WorkKind
from wakeful.store.records import ClaimedWork, Survey, Wanted, WorkKey
from wakeful.store.sqlite.commit import OTHER_FENCE
from wakeful.store.sqlite.database import Database
from wakeful.store.sqlite.sql import for_rows, json_list, micros

NEXT_DUE = """
    SELECT min((SELECT min(due_at) FROM wakeful_work WHERE queue = q.value AND fence IS NULL AND due_at > ?))
    FROM json_each(?) AS q"""
_SAME_FENCE = "FROM ({rows}) WHERE instance_id = column1 AND number = column2 AND fence = column3"


def _free_work(queue: str, wanted: Wanted, suspects: bool) -> str:
    """FROM and WHERE. Each form names its index, so that no statistics can turn it into a scan."""
    crashes = "crashes > 0 AND crashes >= :suspect_after" if suspects else "crashes < :suspect_after"
    free = f"fence IS NULL AND due_at <= :now AND {crashes}"
    if wanted.instances is not None:
        chosen = "instance_id IN (SELECT value FROM json_each(:instances))"
        return f"FROM wakeful_work WHERE {chosen} AND +queue = {queue} AND {free}"
    index = "wakeful_work_crashed" if suspects else "wakeful_work_free"
    return f"FROM wakeful_work INDEXED BY {index} WHERE queue = {queue} AND {free}"


def _arguments(wanted: Wanted) -> dict[str, Any]:
    instances = json_list(wanted.instances or ())
    return {"now": micros(wanted.now), "suspect_after": wanted.suspect_after, "instances": instances}


def survey(database: Database, queues: Collection[str], wanted: Wanted, real_now: int) -> Survey:
    each_queue = "FROM json_each(:queues) AS q WHERE EXISTS"
    rows = database.query(
        f"""SELECT 'ready', q.value {each_queue} (SELECT 1 {_free_work("q.value", wanted, False)})
            UNION ALL SELECT 'suspect', q.value {each_queue} (SELECT 1 {_free_work("q.value", wanted, True)})
            UNION ALL SELECT 'expired', '' WHERE EXISTS (SELECT 1 FROM wakeful_work WHERE lease_until < :real_now)""",
        _arguments(wanted) | {"queues": json_list(queues), "real_now": real_now},
    )
    ready, suspects = ({queue for finding, queue in rows if finding == kind} for kind in ("ready", "suspect"))
    return Survey(ready, suspects, ("expired", "") in rows)


def claim(
    db: sqlite3.Connection, limits: Mapping[str, int], wanted: Wanted, fence: int, until: int, suspects: bool
) -> list[ClaimedWork]:
    sql = f"""
        UPDATE wakeful_work SET fence = :fence, lease_until = :until
        WHERE (instance_id, number) IN (
            SELECT instance_id, number {_free_work(":queue", wanted, suspects)} ORDER BY due_at LIMIT :limit)
        RETURNING due_at, instance_id, number, kind, queue, element, tries, crashes, request"""
    arguments = _arguments(wanted) | {"fence": fence, "until": until}
    rows = []
    for queue, limit in limits.items():
        rows += db.execute(sql, arguments | {"queue": queue, "limit": limit}).fetchall()
    return [ClaimedWork(id, number, WorkKind(kind), *rest) for _, id, number, kind, *rest in sorted(rows)]


def renew(db: sqlite3.Connection, held: Mapping[WorkKey, int], until: int) -> set[WorkKey]:
    rows = [(*key, fence) for key, fence in held.items()]
    for_rows(db, f"UPDATE wakeful_work SET lease_until = column4 {_SAME_FENCE}", [(*row, until) for row in rows])
    return set(for_rows(db, OTHER_FENCE, rows))


def hand_back(db: sqlite3.Connection, held: Mapping[WorkKey, int]) -> None:
    rows = [(*key, fence) for key, fence in held.items()]
    for_rows(db, f"UPDATE wakeful_work SET fence = NULL, lease_until = NULL {_SAME_FENCE}", rows)


def expire_leases(db: sqlite3.Connection, real_now: int, limit: int) -> None:
    db.execute(
        """UPDATE wakeful_work SET fence = NULL, lease_until = NULL, crashes = crashes + 1
           WHERE (instance_id, number) IN (
               SELECT instance_id, number FROM wakeful_work WHERE lease_until < ? LIMIT ?)""",
        (real_now, limit),
    )
