"""What repairs and migrations read, in statements that both databases run."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import msgspec

from wakeful.core.data.effects import CallRequest
from wakeful.core.data.state import UNDECODABLE
from wakeful.store.base.keyset import prefer_indexes, walk
from wakeful.store.base.sql import LISTED, Database, Query, Row, json_list

STATES_AT_ONCE = 500
_decode_request = msgspec.msgpack.Decoder(CallRequest).decode


class Repairs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def request(self, instance_id: str, visit: int) -> CallRequest | None:
        """What an open call sends. None if that is lost or damaged."""
        sql = "SELECT request FROM wakeful_work WHERE instance_id = ? AND number = ? AND request IS NOT NULL"
        rows = self._database.query(sql, (instance_id, visit))
        try:
            return _decode_request(rows[0][0]) if rows else None
        except UNDECODABLE:
            return None

    def running_by_version(self, process: str) -> dict[int, int]:
        sql = "SELECT version, count(*) FROM wakeful_instances WHERE process = ? AND status = 'active' GROUP BY version"
        return dict(self._database.query(sql, (process,)))

    def running(self, process: str, versions: tuple[int, int], after: str, limit: int) -> list[str]:
        """The ids, in order, of those from the first of these versions to the second."""
        sql = """SELECT id FROM wakeful_instances
                 WHERE process = ? AND status = 'active' AND version BETWEEN ? AND ? AND id > ? ORDER BY id LIMIT ?"""
        return [id for (id,) in self._database.query(sql, (process, *versions, after, limit))]

    def versions_of(self, ids: Collection[str]) -> list[tuple[str, int]]:
        """Each process and version that one of these is running on."""
        sql = f"SELECT DISTINCT process, version FROM wakeful_instances WHERE id {LISTED} AND ended_at IS NULL"
        return self._database.query(sql, (json_list(ids),))

    def running_children(self, id: str) -> list[str]:
        source = "FROM wakeful_instances WHERE parent_id = ? AND ended_at IS NULL"
        return [child for page in walk(self._database, ["id"], [], source, [id]) for (child,) in page]

    @contextmanager
    def census(self, process: str, version: int) -> Iterator[tuple[dict[str, int], Iterator[Row]]]:
        """As of one moment: the count at each element of a version, and the id and state of its running instances."""
        sql = """SELECT element, CAST(sum(count) AS BIGINT) FROM wakeful_counts
                 WHERE process = ? AND version = ? AND status = 'active' GROUP BY 1"""
        with self._database.reading() as query:
            counted: dict[str, int] = dict(query(sql, (process, version)))
            prefer_indexes(self._database, query)
            yield counted, _running_states(query, process, version)


def _running_states(query: Query, process: str, version: int) -> Iterator[Row]:
    sql = """SELECT id, state FROM wakeful_instances
             WHERE process = ? AND status = 'active' AND version = ? AND id > ? ORDER BY id LIMIT ?"""
    after = ""
    while page := query(sql, (process, version, after, STATES_AT_ONCE)):
        yield from page
        after = page[-1][0]
