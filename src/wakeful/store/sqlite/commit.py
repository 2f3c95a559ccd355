"""The group commit: check every guard, then write each table once for all the winners."""

from wakeful.store.base.records import Conflicts
from wakeful.store.base.sql import Query, Rows, for_rows
from wakeful.store.sqlite import counts, messages, schedules

_BROKEN_GUARD = """
    SELECT column1 FROM ({rows}) LEFT JOIN wakeful_instances ON id = column1
    WHERE coalesce(revision, 0) <> column2
        OR (column3 AND column5 IS NOT (SELECT max(version) FROM wakeful_definitions WHERE name = column4))
        OR (column6 AND EXISTS (SELECT 1 FROM wakeful_work WHERE instance_id = column1 AND number < 0))"""
OTHER_FENCE = """
    SELECT column1, column2 FROM ({rows}) LEFT JOIN wakeful_work ON instance_id = column1 AND number = column2
    WHERE fence IS NOT column3 OR column3 IS NULL AND (crashes > 0 OR lock_fence IS NOT NULL)"""
"""With no fence, a call is also to have had no lease that may have sent it."""
_TAKEN_KEY = "SELECT column1 FROM ({rows}) CROSS JOIN wakeful_receipts ON key = column2"
# Without the cast, SQLite searches by the first column alone, and goes through all the rows of an instance.
_AMONG_ROWS = "IN (SELECT CAST(column1 AS TEXT), column2 FROM ({rows}))"
_CLOSE_INCIDENTS = f"DELETE FROM wakeful_incidents WHERE (instance_id, number) {_AMONG_ROWS}"
_OF_ROWS = "FROM ({rows}) WHERE instance_id = column1 AND number = column2"
_RENAME = f"SET element = column3 {_OF_ROWS}"

# In the order in which they run.
_WRITES = (
    ("new instances", "INSERT INTO wakeful_instances {rows}"),
    ("instances", "UPDATE wakeful_instances SET revision = column2, state = column3 FROM ({rows}) WHERE id = column1"),
    (
        "ended instances",
        """UPDATE wakeful_instances SET revision = column2, state = column3, status = column4, ended_at = column5
           FROM ({rows}) WHERE id = column1""",
    ),
    ("history", "INSERT INTO wakeful_history {rows}"),
    ("released", f"DELETE FROM wakeful_work WHERE (instance_id, number) {_AMONG_ROWS}"),
    ("closed incidents", _CLOSE_INCIDENTS),
    ("postponed", _CLOSE_INCIDENTS),
    (
        "postponed",
        """UPDATE wakeful_work SET due_at = column3, tries = column4, crashes = 0, fence = NULL, lease_until = NULL,
               marks = marks + 2 * (column4 < tries), reached = reached | column5, correction = NULL
           FROM ({rows}) WHERE instance_id = column1 AND number = column2""",
    ),
    (
        "work",
        """INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at, fence, lease_until, request)
           {rows}""",
    ),
    ("sent before", f"UPDATE wakeful_work SET reached = 1 WHERE (instance_id, number) {_AMONG_ROWS}"),
    ("corrections", f"UPDATE wakeful_work SET correction = column3 {_OF_ROWS}"),
    ("incidents", "INSERT INTO wakeful_incidents {rows}"),
    ("versions", "UPDATE wakeful_instances SET version = column2 FROM ({rows}) WHERE id = column1"),
    ("renamed", f"UPDATE wakeful_work {_RENAME}"),
    ("renamed", f"UPDATE wakeful_incidents {_RENAME}"),
    ("dropped parts", f"DELETE FROM wakeful_parts WHERE (instance_id, digest) {_AMONG_ROWS}"),
    ("parts", "INSERT OR REPLACE INTO wakeful_parts {rows}"),
    ("closed tasks", f"DELETE FROM wakeful_tasks WHERE (instance_id, number) {_AMONG_ROWS}"),
    ("tasks", "INSERT OR REPLACE INTO wakeful_tasks {rows}"),
    ("relabelled tasks", f"DELETE FROM wakeful_task_labels WHERE (instance_id, number) {_AMONG_ROWS}"),
    ("task labels", "INSERT INTO wakeful_task_labels {rows}"),
    ("unsubscribed", f"DELETE FROM wakeful_subscriptions WHERE (instance_id, number) {_AMONG_ROWS}"),
    ("subscriptions", "INSERT INTO wakeful_subscriptions {rows}"),
    ("receipts", "INSERT INTO wakeful_receipts (instance_id, key, result) {rows}"),
    (
        "passed receipts",
        "UPDATE wakeful_receipts SET instance_id = column3, result = column3 FROM ({rows}) WHERE key = column2",
    ),
    ("freed receipts", "DELETE FROM wakeful_receipts WHERE key IN (SELECT column2 FROM ({rows}))"),
    ("references", "INSERT OR REPLACE INTO wakeful_references (instance_id, service, reference, reply_token) {rows}"),
    (
        "answers",
        """INSERT INTO wakeful_answers SELECT column2, column3 FROM ({rows}) WHERE TRUE
           ON CONFLICT (service) DO UPDATE SET answered_at = excluded.answered_at
           WHERE abs(excluded.answered_at - answered_at) >= 500000""",
    ),
    (
        "answer times",
        """INSERT INTO wakeful_answer_times SELECT column2, column3, column4 FROM ({rows}) WHERE TRUE
           ON CONFLICT (service) DO UPDATE SET minutes = excluded.minutes, noted_at = excluded.noted_at
           WHERE excluded.minutes > minutes - (excluded.noted_at - noted_at) / (30 * 60000000)""",
    ),
)


def write_winners(query: Query, rows: Rows) -> Conflicts:
    """The write lock is held, so what holds now still holds at the commit."""
    lost = for_rows(query, OTHER_FENCE, rows["fences"])
    broken = for_rows(query, _BROKEN_GUARD, rows["guards"]) + for_rows(query, _TAKEN_KEY, rows["receipts"]) + lost
    losers = {row[0] for row in broken}
    if "mailboxes" in rows:
        losers |= messages.losers(query, rows) | schedules.losers(query, rows)
    if losers:
        losers |= {family for id, family in rows["ties"] if id in losers}
        losers |= {id for id, family in rows["ties"] if family in losers}
        rows = {name: [row for row in each if row[0] not in losers] for name, each in rows.items()}
    for name, sql in _WRITES:
        if name in rows:
            for_rows(query, sql, rows[name])
    messages.write(query, rows)
    if "shifts" in rows:
        counts.write(query, rows["shifts"], losers)
    if "schedules" in rows:
        schedules.write(query, rows)
    return Conflicts(losers, set(lost))
