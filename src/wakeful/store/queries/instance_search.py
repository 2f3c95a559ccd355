"""Pages of definitions and instances, in statements that both databases run."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import partial
from itertools import islice, product

from msgspec import Struct

from wakeful.core.data.state import Status
from wakeful.store.base.keyset import by_index
from wakeful.store.base.records import Head
from wakeful.store.base.sql import LISTED, Database, Query, json_list, moment
from wakeful.store.queries import instances

NEWEST = "~"
"""It sorts after every id."""
RUNNING = "running"
"""Active or suspended."""
STORED_STATUSES = (Status.ACTIVE, Status.COMPLETED, Status.CANCELLED)
MOST_PROCESSES = 10_000
_RANGES_AT_ONCE = 100

PARKED = "SELECT instance_id FROM wakeful_incidents WHERE parks"
ABOVE_PARKED = f"{instances.above_parked('root_id IS NOT NULL')} SELECT caller FROM above"
_NOT_PARKED = f"({PARKED} AND instance_id = id LIMIT 1) IS NULL"
# With `status = ?`, PostgreSQL may go through all ids in their order instead, hoping to meet enough on the way.
_RANGE = {
    True: "process = ? AND status >= ? AND (status, id) < (?, ?) AND {} ORDER BY status DESC, id DESC LIMIT ?",
    False: "process = ? AND status <= ? AND (status, id) > (?, ?) AND {} ORDER BY status, id LIMIT ?",
}
_SUSPENDED = f"""
    SELECT instance_id FROM ({PARKED} UNION SELECT * FROM ({ABOVE_PARKED}) AS above) AS parked
    WHERE instance_id < ? AND (SELECT process FROM wakeful_instances WHERE id = instance_id) || '' {LISTED}
    ORDER BY 1 DESC LIMIT ?"""
MOST_GROUPS = 100_000
_OWNER = ", ".join(f"(SELECT {each} FROM wakeful_instances WHERE id = instance_id)" for each in ("process", "version"))
_VERSION = "SELECT name, version, file, deployed_at, tag FROM wakeful_definitions AS d"


class StoredVersion(Struct, frozen=True):
    name: str
    version: int
    file: str
    deployed_at: datetime
    tag: str | None


def ids_in_ranges(
    query: Query,
    ranges: Iterable[tuple[str, str]],
    beyond: str,
    limit: int,
    *,
    newest_first: bool,
    condition: str = "TRUE",
) -> list[str]:
    """Each pair of a process and a status is a range of one index. It takes the first of each, and merges them."""
    one = f"SELECT * FROM (SELECT id FROM wakeful_instances WHERE {_RANGE[newest_first].format(condition)}) AS found"
    ids: list[str] = []
    remaining = iter(ranges)
    while some := list(islice(remaining, _RANGES_AT_ONCE)):
        arguments = [each for process, status in some for each in (process, str(status), str(status), beyond, limit)]
        ids += (id for (id,) in query(" UNION ALL ".join([one] * len(some)), arguments))
        ids = sorted(ids, reverse=newest_first)[:limit]
    return ids


class Browsing:
    def __init__(self, database: Database) -> None:
        self._database = database

    def processes(self) -> list[str]:
        sql = "SELECT name FROM wakeful_definitions WHERE version = 1 ORDER BY name LIMIT ?"
        return [name for (name,) in self._database.query(sql, (MOST_PROCESSES,))]

    def latest_versions(self, after: str, limit: int) -> list[StoredVersion]:
        latest = "version = (SELECT max(version) FROM wakeful_definitions WHERE name = d.name)"
        return self._versions(f"{_VERSION} WHERE name > ? AND {latest} ORDER BY name LIMIT ?", (after, limit))

    def versions(self, name: str, before: int, limit: int) -> list[StoredVersion]:
        sql = f"{_VERSION} WHERE name = ? AND version < ? ORDER BY version DESC LIMIT ?"
        return self._versions(sql, (name, before, limit))

    def source(self, name: str, version: int) -> bytes | None:
        sql = "SELECT source FROM wakeful_definitions WHERE name = ? AND version = ?"
        return next((source for (source,) in self._database.query(sql, (name, version))), None)

    def newest(self, processes: Sequence[str], status: Status | str | None, before: str, limit: int) -> list[str]:
        """Among the `active` ones are those that only an instance which they called holds up."""
        if status is Status.SUSPENDED:
            return [id for (id,) in self._database.query(_SUSPENDED, (before, json_list(processes), limit))]
        ranges = product(processes, [Status.ACTIVE if status == RUNNING else status] if status else STORED_STATUSES)
        condition = _NOT_PARKED if status is Status.ACTIVE else "TRUE"
        query = partial(by_index, self._database)
        return ids_in_ranges(query, ranges, before, limit, newest_first=True, condition=condition)

    def newest_with(self, column: str, value: str, before: str, limit: int) -> list[str]:
        assert column in ("key", "parent_id")
        sql = f"SELECT id FROM wakeful_instances WHERE {column} = ? AND id < ? ORDER BY id DESC LIMIT ?"
        return [id for (id,) in self._database.query(sql, (value, before, limit))]

    def standing(self, ids: Collection[str]) -> tuple[list[Head], set[str]]:
        """Their heads, and which of them are suspended."""
        with self._database.reading() as query:
            heads = instances.heads(query, ids)
            live = [head.id for head in heads if head.ended_at is None]
            if not live:
                return heads, set()
            parked = {id for (id,) in query(f"{PARKED} AND instance_id {LISTED}", (json_list(live),))}
            return heads, parked | {id for id, _ in instances.parked_below(query, live)}

    def count_incidents(self, most: int) -> int:
        return int(
            self._database.query("SELECT count(*) FROM (SELECT 1 FROM wakeful_incidents LIMIT ?) AS n", (most,))[0][0]
        )

    def failures(self) -> list[tuple[str, int, str, int]]:
        """How many instances of each process and version have an incident at each element."""
        sql = f"SELECT {_OWNER}, element, count(DISTINCT instance_id) FROM wakeful_incidents GROUP BY 1, 2, 3 LIMIT ?"
        return self._database.query(sql, (MOST_GROUPS,))

    def failed_instances(self) -> list[tuple[str, int, int]]:
        """How many instances of each process and version have any incident."""
        sql = f"SELECT {_OWNER}, count(DISTINCT instance_id) FROM wakeful_incidents GROUP BY 1, 2 LIMIT ?"
        return self._database.query(sql, (MOST_GROUPS,))

    def _versions(self, sql: str, arguments: Sequence[object]) -> list[StoredVersion]:
        rows = self._database.query(sql, arguments)
        return [StoredVersion(name, version, file, moment(time), tag) for name, version, file, time, tag in rows]
