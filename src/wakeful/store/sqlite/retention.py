"""Deleting instances and their rows, under the write lock. PostgreSQL has the same two as functions."""

from collections.abc import Collection

from wakeful.store.base.sql import LISTED, Query, json_list
from wakeful.store.queries.retention import DELETE_BATCH, ROW_BYTES, Retention

_REMOVE = f"""
    DELETE FROM wakeful_instances WHERE id {LISTED} AND root_id NOT IN (
        SELECT root_id FROM wakeful_instances AS i WHERE id {LISTED} AND (
            ended_at IS NULL
            OR EXISTS (SELECT 1 FROM wakeful_work WHERE instance_id = i.id)
            OR EXISTS (SELECT 1 FROM wakeful_incidents WHERE instance_id = i.id)
            OR EXISTS (SELECT 1 FROM wakeful_tasks WHERE instance_id = i.id)
            OR EXISTS (SELECT 1 FROM wakeful_instances WHERE parent_id = i.id AND +id NOT {LISTED})))
    RETURNING process"""
_GONE = "SELECT value FROM json_each(?) AS given WHERE NOT EXISTS (SELECT 1 FROM wakeful_instances WHERE id = value)"

# Each table with the columns that name a row.
_KEYS = {
    "wakeful_receipts": "key",
    "wakeful_references": "service, reference",
    "wakeful_subscriptions": "instance_id, number",
    "wakeful_history": "instance_id, revision",
}
_CLEAR = [
    f"DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE instance_id {LISTED} LIMIT ?)"
    for table, key in _KEYS.items()
]
_CLEAR_PARTS = f"""
    DELETE FROM wakeful_parts WHERE rowid IN (
        SELECT place FROM (
            SELECT place, sum(weight) OVER (ROWS UNBOUNDED PRECEDING) - weight AS ahead FROM (
                SELECT rowid AS place, 1 + length(value) / ? AS weight FROM wakeful_parts
                WHERE instance_id {LISTED} LIMIT ?))
        WHERE ahead < ?)"""
_NOTE_UNFINISHED = "INSERT INTO wakeful_remains SELECT given.value FROM json_each(?) AS given WHERE " + " OR ".join(
    f"EXISTS (SELECT 1 FROM {table} WHERE instance_id = given.value)" for table in (*_KEYS, "wakeful_parts")
)


class SqliteRetention(Retention):
    def remove(self, ids: Collection[str]) -> list[str]:
        with self._database.alone() as query:
            processes = [process for (process,) in query(_REMOVE, [json_list(ids)] * 3)]
            _clear(query, ids)
        return processes

    def clear(self, ids: Collection[str]) -> int:
        with self._database.alone() as query:
            return _clear(query, ids)


def _clear(query: Query, ids: Collection[str]) -> int:
    gone = json_list(id for (id,) in query(_GONE, [json_list(ids)]))
    before = _changes(query)
    for sql in _CLEAR:
        query(sql, (gone, DELETE_BATCH))
    query(_CLEAR_PARTS, (ROW_BYTES, gone, DELETE_BATCH, DELETE_BATCH))
    deleted = _changes(query) - before
    query(f"DELETE FROM wakeful_remains WHERE instance_id {LISTED}", [json_list(ids)])
    query(_NOTE_UNFINISHED, [gone])
    return deleted


def _changes(query: Query) -> int:
    return int(query("SELECT total_changes()", ())[0][0])
