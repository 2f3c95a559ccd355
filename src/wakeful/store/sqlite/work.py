"""Finding, leasing and freeing work."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from wakeful.store.base.records import ClaimedWork, Lease, ReadyQueues, WorkFilter, WorkKey
from wakeful.store.base.sql import MICROSECOND, Query, json_list, micros
from wakeful.store.queries.work import CLAIMED, WorkQueues, claimed, polled
from wakeful.store.sqlite.commit import LOST_LEASES
from wakeful.store.sqlite.statements import Statement

_POLL_OF_INSTANCES = """
    SELECT DISTINCT CASE WHEN crashes < ?2 THEN 'ready' ELSE 'suspect' END, queue FROM wakeful_work
    WHERE instance_id IN (SELECT value FROM json_each(?3)) AND +queue IN (SELECT value FROM json_each(?4))
        AND fence IS NULL AND +due_at <= ?1"""
# Renews the leases that still have their fence, or with no time ends them.
_CHANGE_LEASES = Statement(
    "leases",
    """UPDATE wakeful_work SET lease_until = r.lease_until, fence = iif(r.lease_until IS NULL, NULL, fence)
       FROM {rows} WHERE instance_id = r.instance_id AND number = r.number AND fence = r.fence""",
)


def _free_work(queue: str, wanted: WorkFilter, suspects: bool) -> str:
    """FROM and WHERE, with `_arguments` as ?1 to ?3. Each form names its index, so that it cannot become a scan."""
    free = f"fence IS NULL AND due_at <= ?1 AND {'crashes > 0 AND crashes >= ?2' if suspects else 'crashes < ?2'}"
    if wanted.instances is not None:
        chosen = "instance_id IN (SELECT value FROM json_each(?3))"
        return f"FROM wakeful_work WHERE {chosen} AND +queue = {queue} AND {free}"
    index = "wakeful_work_crashed" if suspects else "wakeful_work_free"
    return f"FROM wakeful_work INDEXED BY {index} WHERE queue = {queue} AND {free}"


def _arguments(wanted: WorkFilter) -> tuple[int, int, str]:
    return micros(wanted.now), wanted.suspect_after, json_list(wanted.instances or ())


def _change_leases(query: Query, held: Mapping[WorkKey, int], until: int | None) -> None:
    _CHANGE_LEASES.run(query, [(*key, fence, until) for key, fence in held.items()])


class SqliteWork(WorkQueues):
    def poll(self, queues: Collection[str], wanted: WorkFilter) -> ReadyQueues:
        each_queue = "FROM json_each(?4) AS q WHERE EXISTS"
        if wanted.instances is None:
            found = f"""SELECT 'ready', q.value {each_queue} (SELECT 1 {_free_work("q.value", wanted, False)})
                UNION ALL SELECT 'suspect', q.value {each_queue} (SELECT 1 {_free_work("q.value", wanted, True)})"""
        else:
            found = _POLL_OF_INSTANCES
        sql = f"{found} UNION ALL SELECT 'expired', '' WHERE EXISTS (SELECT 1 FROM wakeful_work WHERE lease_until < ?5)"
        return polled(self._rows(sql, *_arguments(wanted), json_list(queues), self._database.real_now()))

    def claim(
        self, limits: Mapping[str, int], wanted: WorkFilter, lease: Lease, suspects: bool = False
    ) -> list[ClaimedWork]:
        sql = f"""UPDATE wakeful_work SET fence = ?4, lease_until = ?5
                  WHERE (instance_id, number) IN (
                      SELECT instance_id, number {_free_work("?6", wanted, suspects)} ORDER BY due_at LIMIT ?7)
                  RETURNING {CLAIMED}"""
        with self._database.alone() as query:
            arguments = (*_arguments(wanted), lease.fence, self._database.real_now() + lease.duration // MICROSECOND)
            return claimed(row for queue, limit in limits.items() for row in query(sql, (*arguments, queue, limit)))

    def renew(self, held: Mapping[WorkKey, int], duration: timedelta) -> set[WorkKey]:
        with self._database.alone() as query:
            _change_leases(query, held, self._database.real_now() + duration // MICROSECOND)
            return set(LOST_LEASES.run(query, [(*key, fence) for key, fence in held.items()]))

    def hand_back(self, held: Mapping[WorkKey, int]) -> None:
        with self._database.alone() as query:
            _change_leases(query, held, None)
