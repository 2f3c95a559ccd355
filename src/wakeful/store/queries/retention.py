"""Finding and deleting what has outlived its retention. Every statement reads or writes a bounded number of rows."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from wakeful.store.base.records import StoredInput
from wakeful.store.base.sql import LISTED, Database, Row, json_list, micros, moment
from wakeful.store.queries.messages import POST
from wakeful.store.sqlite import purge as on_sqlite

PAGE = 250
MOST_ROWS = 2_000
"""What one transaction deletes from one table."""
ROW_BYTES = 4_096
"""A large value counts as one more row for each so many bytes."""

# A subquery with a LIMIT is looked up row by row, where an EXISTS may be planned as one scan of its whole table.
_MEMBERS = f"""
    SELECT id, process, ended_at, root_id,
        (SELECT 1 FROM wakeful_work WHERE instance_id = i.id LIMIT 1),
        (SELECT 1 FROM wakeful_incidents WHERE instance_id = i.id LIMIT 1),
        (SELECT 1 FROM wakeful_tasks WHERE instance_id = i.id LIMIT 1),
        (SELECT 1 FROM wakeful_instances WHERE parent_id = i.id LIMIT 1),
        4 + revision + length(state) / {ROW_BYTES} + (
            SELECT coalesce(sum(weight), 0) FROM (
                SELECT 1 + length(value) / {ROW_BYTES} AS weight FROM wakeful_parts
                WHERE instance_id = i.id LIMIT {MOST_ROWS}) AS parts)
    FROM wakeful_instances AS i"""
_ROOTS = f"""{_MEMBERS}
    WHERE process = ? AND parent_id IS NULL AND (ended_at, id) > (?, ?) AND ended_at <= ?
    ORDER BY ended_at, id LIMIT ?"""
_CHILDREN = f"{_MEMBERS} WHERE parent_id = ? AND id > ? ORDER BY id LIMIT ?"
_HAS_NO_INSTANCE = "(SELECT 1 FROM wakeful_instances WHERE id = instance_id LIMIT 1) IS NULL"
_UNRECEIVED = f"""
    SELECT instance_id, number, request FROM wakeful_work
    WHERE queue = 'step' AND fence IS NULL AND due_at <= ? AND number < 0 AND {_HAS_NO_INSTANCE}
    UNION ALL SELECT instance_id, number, request FROM wakeful_work
    WHERE lease_until > 0 AND due_at + 0 <= ? AND number < 0 AND {_HAS_NO_INSTANCE} LIMIT ?"""
# The statistics of a table that is being emptied are no guide.
_BY_INDEX_ONLY = """
    SELECT set_config(name, 'off', true)
    FROM unnest('{enable_seqscan, enable_bitmapscan, enable_sort, jit}'::text[]) name"""

# A receipt has no time. One that belongs to no instance gets the time at which a purge first saw it, as its owner.
_MAILBOX = "mailbox "
_UNDATED = ((_MAILBOX, "mailbox!"), (POST, f"{POST} "))
_DATED = "seen "
_BEFORE_ALL_TIME = -(2**62)


class Member(Struct, frozen=True, gc=False):
    """An instance, as one of the family of its root."""

    id: str
    process: str
    ended_at: datetime | None
    root_id: str
    has_work: bool
    has_incident: bool
    has_task: bool
    has_children: bool
    weight: int
    """About how many rows it has."""


class Purge:
    def __init__(self, database: Database) -> None:
        self._database = database

    def processes(self) -> Iterator[str]:
        """The counts also know one whose models are missing."""
        sql = """SELECT name FROM wakeful_definitions WHERE name > ?
                 UNION SELECT process FROM wakeful_counts WHERE element = '' AND process > ? ORDER BY 1 LIMIT ?"""
        after = ""
        while page := self._read(sql, (after, after, PAGE)):
            yield from (name for (name,) in page)
            (after,) = page[-1]

    def roots(self, process: str, ended_by: datetime) -> Iterator[list[Member]]:
        """A page at a time, in the order in which they ended."""
        after = (_BEFORE_ALL_TIME, "")
        while page := self._read(_ROOTS, (process, *after, micros(ended_by), PAGE)):
            yield [_member(row) for row in page]
            after = (page[-1][2], page[-1][0])

    def children(self, id: str) -> Iterator[Member]:
        after: str | None = ""
        while after is not None:
            page = self._read(_CHILDREN, (id, after, PAGE))
            yield from map(_member, page)
            after = page[-1][0] if len(page) == PAGE else None

    def unreceived(self, sent_by: datetime, limit: int) -> list[StoredInput]:
        """Stored inputs whose instance does not exist."""
        return [StoredInput(*row) for row in self._read(_UNRECEIVED, (micros(sent_by), micros(sent_by), limit))]

    def remove(self, ids: Collection[str]) -> list[str]:
        """Delete these instances with their rows, and give the process of each that went.

        One that is live, has work, an incident or a task, or has called one that is not listed, keeps all its family.
        """
        if self._database.kind == "postgres":
            sql = "SELECT wakeful_purge(?::jsonb, ?, ?)"
            return list(self._database.write(sql, (json_list(ids), MOST_ROWS, ROW_BYTES))[0][0])
        with self._database.alone() as query:
            return on_sqlite.remove(query, ids, MOST_ROWS, ROW_BYTES)

    def remains(self) -> list[str]:
        """Some purged instances that still have rows."""
        return [id for (id,) in self._database.query("SELECT instance_id FROM wakeful_remains LIMIT ?", (PAGE,))]

    def clear(self, ids: Collection[str]) -> int:
        """Delete a batch of the rows of those that do not exist, and count them. The rest is noted as remains."""
        if self._database.kind == "postgres":
            sql = "SELECT wakeful_clear(?::jsonb, ?, ?)"
            return int(self._database.write(sql, (json_list(ids), MOST_ROWS, ROW_BYTES))[0][0])
        with self._database.alone() as query:
            return on_sqlite.clear(query, ids, MOST_ROWS, ROW_BYTES)

    def drop_inputs(self, id: str, last: int) -> int:
        """Delete the stored inputs down to that number, and their receipts, unless the instance exists. Counts them."""
        sql = f"""DELETE FROM wakeful_work WHERE instance_id = ? AND number < 0 AND number >= ? AND {_HAS_NO_INSTANCE}
                  RETURNING 1"""
        # Noted first for a crash in between, and cleared last for a receipt that is committed in between.
        self._database.write("INSERT INTO wakeful_remains VALUES (?) ON CONFLICT DO NOTHING", (id,))
        dropped = len(self._database.write(sql, (id, last)))
        self.clear([id])
        return dropped

    def date_message_keys(self, now: datetime) -> bool:
        """Date a batch of the receipts that belong to no instance. True if more may be left."""
        sql = "SELECT key FROM wakeful_receipts WHERE instance_id >= ? AND instance_id < ? ORDER BY instance_id LIMIT ?"
        keys = [key for owners in _UNDATED for (key,) in self._read(sql, (*owners, PAGE))]
        if keys:
            sql = f"""UPDATE wakeful_receipts SET instance_id = ?
                      WHERE key {LISTED} AND substr(instance_id, 1, {len(_MAILBOX)}) IN (?, ?)"""
            self._database.write(sql, (_dated(now), json_list(keys), _MAILBOX, POST))
        return len(keys) >= PAGE

    def message_keys(self, seen_by: datetime) -> Iterator[dict[str, datetime]]:
        """A page at a time, each with its date."""
        # The last condition is there for the partial index.
        sql = f"""SELECT instance_id, key FROM wakeful_receipts
                  WHERE (instance_id, key) > (?, ?) AND instance_id <= ? AND instance_id >= '{_DATED}'
                  ORDER BY instance_id, key LIMIT ?"""
        after: Row = (_DATED, "")
        while page := self._read(sql, (*after, _dated(seen_by), PAGE)):
            yield {key: moment(int(owner.removeprefix(_DATED)) + _BEFORE_ALL_TIME) for owner, key in page}
            after = page[-1]

    def oldest_undelivered(self, mailbox: str, name: str) -> datetime | None:
        """When the first was published of those that may yet be delivered, or be sent again."""
        sql = """SELECT
            (SELECT published_at FROM wakeful_messages WHERE state = 'new' AND mailbox = ? ORDER BY id LIMIT 1),
            (SELECT published_at FROM wakeful_messages
             WHERE state = 'buffered' AND mailbox = ? AND name = ? ORDER BY id LIMIT 1),
            (SELECT published_at FROM wakeful_messages
             WHERE state IN ('expired', 'refused') AND mailbox = ? AND name = ? ORDER BY id LIMIT 1)"""
        (times,) = self._database.query(sql, (mailbox, mailbox, name, mailbox, name))
        return min((moment(time) for time in times if time is not None), default=None)

    def forget_message_keys(self, keys: Collection[str], seen_by: datetime) -> int:
        """Counts them. One that another purge has forgotten, and that was then used again, stays."""
        sql = f"DELETE FROM wakeful_receipts WHERE key {LISTED} AND instance_id || '' BETWEEN ? AND ? RETURNING 1"
        return len(self._database.write(sql, (json_list(keys), _DATED, _dated(seen_by))))

    def _read(self, sql: str, arguments: Sequence[Any]) -> list[Row]:
        with self._database.reading() as query:
            if self._database.kind == "postgres":
                query(_BY_INDEX_ONLY, ())
            return query(sql, arguments)


def _member(row: Row) -> Member:
    id, process, ended_at, root_id, work, incident, task, child, weight = row
    ended = None if ended_at is None else moment(ended_at)
    return Member(id, process, ended, root_id, bool(work), bool(incident), bool(task), bool(child), int(weight))


def _dated(time: datetime) -> str:
    """These sort by their time."""
    return f"{_DATED}{micros(time) - _BEFORE_ALL_TIME:019d}"
