"""Finding, leasing and freeing work."""

from collections.abc import Collection, Mapping

from wakeful.store.base.records import ClaimedWork, Survey, Wanted, WorkKey
from wakeful.store.base.sql import Query, for_rows, json_list, micros
from wakeful.store.queries import instances
from wakeful.store.sqlite.commit import OTHER_FENCE

NEXT_DUE = """
    SELECT min((SELECT min(due_at) FROM wakeful_work WHERE queue = q.value AND fence IS NULL AND due_at > ?))
    FROM json_each(?) AS q"""
_SURVEY_OF_INSTANCES = """
    SELECT DISTINCT CASE WHEN crashes < ?2 THEN 'ready' ELSE 'suspect' END, queue FROM wakeful_work
    WHERE instance_id IN (SELECT value FROM json_each(?3)) AND +queue IN (SELECT value FROM json_each(?4))
        AND fence IS NULL AND +due_at <= ?1"""
_SAME_FENCE = "FROM ({rows}) WHERE instance_id = column1 AND number = column2 AND fence = column3"


def _free_work(queue: str, wanted: Wanted, suspects: bool) -> str:
    """FROM and WHERE, with `_arguments` as ?1 to ?3. Each form names its index, so that it cannot become a scan."""
    free = f"fence IS NULL AND due_at <= ?1 AND {'crashes > 0 AND crashes >= ?2' if suspects else 'crashes < ?2'}"
    if wanted.instances is not None:
        chosen = "instance_id IN (SELECT value FROM json_each(?3))"
        return f"FROM wakeful_work WHERE {chosen} AND +queue = {queue} AND {free}"
    index = "wakeful_work_crashed" if suspects else "wakeful_work_free"
    return f"FROM wakeful_work INDEXED BY {index} WHERE queue = {queue} AND {free}"


def _arguments(wanted: Wanted) -> tuple[int, int, str]:
    return micros(wanted.now), wanted.suspect_after, json_list(wanted.instances or ())


def survey(query: Query, queues: Collection[str], wanted: Wanted, real_now: int) -> Survey:
    each_queue = "FROM json_each(?4) AS q WHERE EXISTS"
    if wanted.instances is None:
        found = f"""SELECT 'ready', q.value {each_queue} (SELECT 1 {_free_work("q.value", wanted, False)})
            UNION ALL SELECT 'suspect', q.value {each_queue} (SELECT 1 {_free_work("q.value", wanted, True)})"""
    else:
        found = _SURVEY_OF_INSTANCES
    rows = query(
        f"{found} UNION ALL SELECT 'expired', '' WHERE EXISTS (SELECT 1 FROM wakeful_work WHERE lease_until < ?5)",
        (*_arguments(wanted), json_list(queues), real_now),
    )
    return instances.survey(rows)


def claim(
    query: Query, limits: Mapping[str, int], wanted: Wanted, fence: int, until: int, suspects: bool
) -> list[ClaimedWork]:
    sql = f"""
        UPDATE wakeful_work SET fence = ?4, lease_until = ?5
        WHERE (instance_id, number) IN (
            SELECT instance_id, number {_free_work("?6", wanted, suspects)} ORDER BY due_at LIMIT ?7)
        RETURNING due_at, instance_id, number, kind, queue, element, tries, crashes, request,
            marks, reached, correction"""
    arguments = (*_arguments(wanted), fence, until)
    return instances.claimed(row for queue, limit in limits.items() for row in query(sql, (*arguments, queue, limit)))


def renew(query: Query, held: Mapping[WorkKey, int], until: int) -> set[WorkKey]:
    rows = [(*key, fence) for key, fence in held.items()]
    for_rows(query, f"UPDATE wakeful_work SET lease_until = column4 {_SAME_FENCE}", [(*row, until) for row in rows])
    return set(for_rows(query, OTHER_FENCE, rows))


def hand_back(query: Query, held: Mapping[WorkKey, int]) -> None:
    rows = [(*key, fence) for key, fence in held.items()]
    for_rows(query, f"UPDATE wakeful_work SET fence = NULL, lease_until = NULL {_SAME_FENCE}", rows)


def expire_leases(query: Query, real_now: int, limit: int) -> None:
    query(
        """UPDATE wakeful_work SET fence = NULL, lease_until = NULL,
               crashes = crashes + (kind <> 'bus' AND fence IS NOT lock_fence)
           WHERE (instance_id, number) IN (
               SELECT instance_id, number FROM wakeful_work WHERE lease_until < ? LIMIT ?)""",
        (real_now, limit),
    )
