"""Reading instances."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from wakeful.core.state import Status
from wakeful.errors import UnreadableState
from wakeful.failure import Failure
from wakeful.store.records import Head, HistoryRow, Selection, Snapshot, StoredIncident
from wakeful.store.sqlite.database import Database
from wakeful.store.sqlite.sql import Row, json_list, moment

LISTED = "IN (SELECT value FROM json_each(?))"
INCIDENTS = f"SELECT * FROM wakeful_incidents WHERE instance_id {LISTED} ORDER BY instance_id, number"

_HEAD_AND_WHETHER_MORE = """
    SELECT *, EXISTS (SELECT 1 FROM wakeful_incidents WHERE instance_id = :id)
        OR EXISTS (SELECT 1 FROM wakeful_parts WHERE instance_id = :id)
        OR EXISTS (SELECT 1 FROM wakeful_instances WHERE parent_id = :id)
    FROM wakeful_instances WHERE id = :id"""
_PARKED = "SELECT instance_id FROM wakeful_incidents WHERE parks"
_LIVE = "status <> 'completed' AND status = 'active'"
# "status <> 'completed'" is there for the partial index.
_STATUS = {
    Status.ACTIVE: f"{_LIVE} AND NOT EXISTS ({_PARKED} AND instance_id = id)",
    Status.SUSPENDED: f"id IN ({_PARKED}) AND +status = 'active'",
    Status.CANCELLED: "status <> 'completed' AND status = 'cancelled'",
    Status.COMPLETED: "status = 'completed'",
}


def head(row: Sequence[Any]) -> Head:
    id, process, version, key, status, revision, parent_id, root_id, started_at, ended_at, state = row
    ended = None if ended_at is None else moment(ended_at)
    return Head(
        id, process, version, key, Status(status), revision, parent_id, root_id, moment(started_at), ended, state
    )


def incident(row: Row) -> StoredIncident:
    instance_id, number, element, service, parks, tries, opened_at, data = row
    return StoredIncident(instance_id, number, element, service, bool(parks), tries, moment(opened_at), failure(data))


def failure(data: bytes) -> Failure:
    return msgspec.msgpack.decode(data, type=Failure)


def history_row(row: Row) -> HistoryRow:
    revision, time, entries = row
    try:
        return HistoryRow(revision, moment(time), msgspec.msgpack.decode(entries))
    except msgspec.DecodeError as error:
        raise UnreadableState(f"step {revision} of the history cannot be read: {error}") from error


def where(selection: Selection) -> tuple[str, list[str]]:
    equal = {"process": selection.process, "key": selection.key}
    given = {column: value for column, value in equal.items() if value is not None}
    # A key narrows far more than a process does, and "+" keeps the planner off the wrong index.
    conditions = [f"{'+' if column == 'process' and len(given) > 1 else ''}{column} = ?" for column in given]
    if selection.status:
        conditions.append(_STATUS[selection.status])
    return " AND ".join(conditions) or "TRUE", list(given.values())


def snapshot(database: Database, id: str) -> Snapshot | None:
    """Most instances are a head and nothing else, which one statement shows."""
    for *row, has_more in database.query(_HEAD_AND_WHETHER_MORE, {"id": id}):
        if not has_more:
            return Snapshot(head(row))
        with database.reading() as db:
            return next(iter(_complete(db, db.execute("SELECT * FROM wakeful_instances WHERE id = ?", (id,)))), None)
    return None


def snapshots(db: sqlite3.Connection, selection: Selection, after: str, limit: int) -> list[Snapshot]:
    conditions, arguments = where(selection)
    sql = f"SELECT * FROM wakeful_instances WHERE {conditions} AND id > ? ORDER BY id LIMIT ?"
    return _complete(db, db.execute(sql, [*arguments, after, limit]))


def _complete(db: sqlite3.Connection, heads: Iterable[Row]) -> list[Snapshot]:
    found = {row[0]: Snapshot(head(row)) for row in heads}
    ids = [json_list(found)]
    for row in db.execute(INCIDENTS, ids):
        found[row[0]].incidents.append(incident(row))
    for id, digest, value in db.execute(f"SELECT * FROM wakeful_parts WHERE instance_id {LISTED}", ids):
        found[id].parts[digest] = value
    for id, child in db.execute(
        f"SELECT parent_id, id FROM wakeful_instances WHERE parent_id {LISTED} ORDER BY +id", ids
    ):
        found[id].children.append(child)
    return list(found.values())
