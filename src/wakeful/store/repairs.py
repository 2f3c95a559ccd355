"""What repairs and migrations read, in statements that both databases run."""

from collections.abc import Collection

import msgspec

from wakeful.core.effects import CallRequest
from wakeful.store.sql import LISTED, Database, json_list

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
        except msgspec.DecodeError:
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
