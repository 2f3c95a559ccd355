"""The group commit: check every guard, then write each table once for all the winners."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from msgspec.msgpack import Encoder

from wakeful.store.records import Change, Conflicts
from wakeful.store.sqlite.sql import Row, for_rows, micros

_pack = Encoder().encode

_OTHER_REVISION = """
    SELECT column1 FROM ({rows}) LEFT JOIN wakeful_instances ON id = column1
    WHERE coalesce(revision, 0) <> column2
        OR (column3 AND column5 IS NOT (SELECT max(version) FROM wakeful_definitions WHERE name = column4))"""
OTHER_FENCE = """
    SELECT column1, column2 FROM ({rows}) LEFT JOIN wakeful_work ON instance_id = column1 AND number = column2
    WHERE fence IS NOT column3"""
_TAKEN_KEY = "SELECT column2 FROM ({rows}) CROSS JOIN wakeful_receipts ON key = column1"

# In the order in which they run.
_WRITES = {
    "new instances": "INSERT INTO wakeful_instances {rows}",
    "instances": """
        UPDATE wakeful_instances SET revision = column2, state = column3 FROM ({rows}) WHERE id = column1""",
    "ended instances": """
        UPDATE wakeful_instances SET revision = column2, state = column3, status = column4, ended_at = column5
        FROM ({rows}) WHERE id = column1""",
    "history": "INSERT INTO wakeful_history {rows}",
    "released work": "DELETE FROM wakeful_work WHERE (instance_id, number) IN (SELECT column1, column2 FROM ({rows}))",
    "closed incidents": """
        DELETE FROM wakeful_incidents WHERE (instance_id, number) IN (SELECT column1, column2 FROM ({rows}))""",
    "postponed work": """
        UPDATE wakeful_work SET due_at = column3, tries = column4, crashes = 0, fence = NULL, lease_until = NULL
        FROM ({rows}) WHERE instance_id = column1 AND number = column2""",
    "work": """
        INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at, fence, lease_until, request)
        {rows}""",
    "incidents": "INSERT INTO wakeful_incidents {rows}",
    "dropped parts": "DELETE FROM wakeful_parts WHERE (instance_id, digest) IN (SELECT column1, column2 FROM ({rows}))",
    "parts": "INSERT INTO wakeful_parts {rows}",
    "receipts": "INSERT INTO wakeful_receipts {rows}",
    "references": "INSERT OR REPLACE INTO wakeful_references {rows}",
}

Rows = dict[str, list[Row]]


def find_conflicts(db: sqlite3.Connection, changes: Sequence[Change]) -> Conflicts:
    """The write lock is held, so what holds now still holds at the commit."""
    revisions = [
        (change.head.id, change.head.revision - 1, change.needs_latest, change.head.process, change.head.version)
        for change in changes
    ]
    fences = [(change.head.id, number, fence) for change in changes for number, fence in change.fences.items()]
    keys = [(key, change.head.id) for change in changes for key in change.receipts]
    lost = for_rows(db, OTHER_FENCE, fences)
    losers = for_rows(db, _OTHER_REVISION, revisions) + for_rows(db, _TAKEN_KEY, keys) + lost
    return Conflicts({row[0] for row in losers}, set(lost))


def write(db: sqlite3.Connection, rows: Rows) -> None:
    for name, sql in _WRITES.items():
        if rows.get(name):
            for_rows(db, sql, rows[name])


def encode(changes: Sequence[Change], fence: int | None, lease_until: int | None) -> Rows:
    rows: Rows = defaultdict(list)
    for change in changes:
        head, effects = change.head, change.effects
        id, time = head.id, micros(change.time)
        ended_at = micros(head.ended_at) if head.ended_at else None
        if head.revision == 1:
            facts = (id, head.process, head.version, head.key, head.status.value, 1, head.parent_id, head.root_id)
            rows["new instances"].append((*facts, micros(head.started_at), ended_at, head.state))
        elif ended_at is None:
            rows["instances"].append((id, head.revision, head.state))
        else:
            rows["ended instances"].append((id, head.revision, head.state, head.status.value, ended_at))
        if effects.history:
            rows["history"].append((id, head.revision, time, _pack(effects.history)))
        for number in effects.released:
            rows["released work"].append((id, number))
            rows["closed incidents"].append((id, number))
        for number, later in effects.postponed.items():
            rows["postponed work"].append((id, number, micros(later.due) if later.due else None, later.tries))
            rows["closed incidents"].append((id, number))
        for number, work in effects.scheduled.items():
            due = time if work.due is change.time else micros(work.due)
            lease = (fence, lease_until) if number in change.leased else (None, None)
            request = _pack(work.request) if work.request else None
            rows["work"].append((id, number, work.kind.value, work.queue, work.element, due, *lease, request))
        for number, new in effects.incidents.items():
            rows["incidents"].append(
                (id, number, new.element, new.service, new.parks, new.tries, time, _pack(new.failure))
            )
        for digest in effects.dropped_parts:
            rows["dropped parts"].append((id, digest))
        for digest, value in effects.new_parts.items():
            rows["parts"].append((id, digest, value))
        for key, result in change.receipts.items():
            rows["receipts"].append((key, id, result))
        for (service, reference), reply_token in change.references.items():
            rows["references"].append((service, reference, id, reply_token))
    return rows
