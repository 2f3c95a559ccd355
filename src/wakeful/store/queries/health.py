"""How the database itself is doing."""

from datetime import timedelta
from pathlib import Path

import msgspec
from msgspec import Struct

from wakeful.store.base.sql import MICROSECOND
from wakeful.store.base.table import Table

LARGE_LOG = 256 * 2**20
"""SQLite's write-ahead log is cut back to a quarter of this, unless a reader still needs it."""
OLD_HORIZON = 1_000_000
"""In transactions. It stands in where the server tells no time: for a slot, a standby or another role's session."""
MAX_ROWS = 100

# A transaction that has written holds rows back in every database, and one that only reads in its own.
# Its statement is left out, as that may hold secrets.
_OLD_TRANSACTIONS = """
    SELECT * FROM (
        SELECT concat('session ', pid, ' of ', usename, ' (', nullif(application_name, '') || ', ',
                coalesce(state, 'state not shown'), ')') AS holder,
            concat('SELECT pg_terminate_backend(', pid, ')') AS remedy,
            extract(epoch FROM now() - xact_start)::float8 AS seconds,
            greatest(age(backend_xid), age(backend_xmin)) AS behind
        FROM pg_stat_activity
        WHERE pid <> pg_backend_pid() AND usename IS NOT NULL AND coalesce(query, '') !~* '^\\s*vacuum'
            AND (backend_xid IS NOT NULL
                 OR backend_xmin IS NOT NULL AND coalesce(datname, current_database()) = current_database())
        UNION ALL SELECT concat('the prepared transaction ', quote_literal(gid)),
            concat('ROLLBACK PREPARED ', quote_literal(gid)), extract(epoch FROM now() - prepared)::float8,
            age(transaction)
        FROM pg_prepared_xacts
        UNION ALL SELECT concat('the replication slot ', slot_name),
            concat('SELECT pg_drop_replication_slot(', quote_literal(slot_name), ')'), NULL, age(xmin)
        FROM pg_replication_slots WHERE xmin IS NOT NULL
    ) AS holders WHERE coalesce(seconds >= ?, behind >= ?) ORDER BY behind DESC LIMIT ?"""
_OUTAGES = """
    SELECT reason, count(*), wakeful_now() - min(since) FROM wakeful_deaf_workers WHERE valid_until >= wakeful_now()
    GROUP BY reason ORDER BY reason LIMIT ?"""
_REPORT_OUTAGE = """
    INSERT INTO wakeful_deaf_workers VALUES (?, wakeful_now(), wakeful_now() + ?, ?)
    ON CONFLICT (name) DO UPDATE SET valid_until = excluded.valid_until, reason = excluded.reason"""
_AWAITED_BACK = """
    SELECT queues FROM wakeful_workers WHERE extract(epoch FROM now() - pg_postmaster_start_time()) < ? LIMIT 10000"""


class OldTransaction(Struct, frozen=True):
    holder: str
    remedy: str | None
    """The statement that ends it."""
    age: timedelta | None


class NotificationOutage(Struct, frozen=True):
    """Workers that get no notifications, and so can only poll."""

    reason: str
    workers: int
    age: timedelta


class Health(Table):
    def old_transactions(self, older_than: timedelta) -> list[OldTransaction]:
        if self._database.kind == "sqlite":
            return self._old_reader()
        rows = self._rows(_OLD_TRANSACTIONS, older_than.total_seconds(), OLD_HORIZON, MAX_ROWS)
        return [
            OldTransaction(holder, remedy, None if seconds is None else timedelta(seconds=seconds))
            for holder, remedy, seconds, _ in rows
        ]

    def _old_reader(self) -> list[OldTransaction]:
        _, _, file = self._rows("PRAGMA database_list")[0]
        try:
            size = Path(f"{file}-wal").stat().st_size
        except FileNotFoundError:
            return []
        holder = f"a reader of {file}, whose write-ahead log has grown to {size // 2**20:,} MB,"
        return [OldTransaction(holder, None, None)] if size > LARGE_LOG else []

    def notification_outages(self) -> list[NotificationOutage]:
        rows = self._rows(_OUTAGES, MAX_ROWS) if self._database.kind == "postgres" else []
        return [NotificationOutage(reason, workers, age * MICROSECOND) for reason, workers, age in rows]

    def report_outage(self, worker: str, reason: str, valid_for: timedelta) -> None:
        self._write(_REPORT_OUTAGE, worker, valid_for // MICROSECOND, reason)

    def end_outage(self, worker: str) -> None:
        """Those of workers that have died go too."""
        sql = "DELETE FROM wakeful_deaf_workers WHERE name = ? OR valid_until < wakeful_now()"
        self._write(sql, worker)

    def queues_awaited_back(self, within: timedelta) -> set[str]:
        """If the server has just started, those of the workers from before, which may have yet to reconnect."""
        if self._database.kind == "sqlite":
            return set()
        rows = self._rows(_AWAITED_BACK, within.total_seconds())
        return {queue for (queues,) in rows for queue in msgspec.json.decode(queues)}
