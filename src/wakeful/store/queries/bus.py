"""What the bus stores. The engine's own messages are rows of work that belong to no instance."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from hashlib import blake2b
from pathlib import Path

import msgspec
from msgspec import Struct

from wakeful.core.data.effects import CallRequest, WorkKind, service_queue
from wakeful.store.base.sql import MICROSECOND, Query, for_rows, micros
from wakeful.store.base.table import Table

MAX_UNREAD = 100

_IDENTITY = {
    "sqlite": "SELECT secret, file FROM wakeful_identity, pragma_database_list WHERE name = 'main'",
    "postgres": """SELECT secret, tableoid::bigint, current_database()::text, inet_server_addr()::text,
                   inet_server_port() FROM wakeful_identity""",
}


class BusMessage(Struct, frozen=True, gc=False):
    owner: str
    """Stands for an instance, so that a program can choose to work on just these."""
    number: int
    due: datetime
    request: CallRequest


class DatabaseIdentity(Struct, frozen=True):
    id: str
    """It goes by where the database is stored too, so that a copy has another."""
    secret: bytes
    """A copy has the same."""
    storage: str
    """Another for a copy too, but unlike the id the same by whichever path or address the database is reached."""


class Bus(Table):
    _identity: DatabaseIdentity | None = None

    def identity(self) -> DatabaseIdentity:
        if self._identity is None:
            ((secret, *place),) = self._rows(_IDENTITY[self._database.kind])
            if self._database.kind == "sqlite":
                place.append(Path(place[0]).stat().st_ino)  # Containers may each have their own file at one path.
            id = blake2b(repr(place).encode(), key=secret.encode(), digest_size=4).hexdigest()
            storage = repr(place[1:] if self._database.kind == "sqlite" else place[:2])
            self._identity = DatabaseIdentity(id, secret.encode(), storage)
        return self._identity

    def count_crash(self, digest: str) -> int:
        """Gives how many there have been with that command."""
        sql = """INSERT INTO wakeful_command_crashes AS known VALUES (?, 1)
                 ON CONFLICT (digest) DO UPDATE SET crashes = known.crashes + 1 RETURNING crashes"""
        return int(self._write(sql, digest)[0][0])

    def forget_crashes(self, digest: str) -> None:
        self._write("DELETE FROM wakeful_command_crashes WHERE digest = ?", digest)

    def report_unread(self, queue: str, reason: str, valid_for: timedelta) -> None:
        sql = """INSERT INTO wakeful_unread_queues AS known VALUES (?, ?, ?, ?) ON CONFLICT (queue) DO UPDATE
                 SET reason = excluded.reason, valid_until = excluded.valid_until,
                     since = CASE WHEN known.valid_until < excluded.since THEN excluded.since ELSE known.since END"""
        now = self._database.real_now()
        self._write(sql, queue, reason, now, now + valid_for // MICROSECOND)

    def forget_unread(self, queue: str) -> None:
        self._write("DELETE FROM wakeful_unread_queues WHERE queue = ?", queue)

    def unread(self) -> list[tuple[str, str, timedelta]]:
        """Each queue, with the reason, and for how long it has not been read."""
        sql = "SELECT queue, reason, since FROM wakeful_unread_queues WHERE valid_until >= ? ORDER BY queue LIMIT ?"
        now = self._database.real_now()
        rows = self._rows(sql, now, MAX_UNREAD)
        return [(queue, reason, (now - since) * MICROSECOND) for queue, reason, since in rows]

    def send(self, message: BusMessage) -> None:
        add(self._database.write, [message])


def add(query: Query, messages: Sequence[BusMessage]) -> None:
    sql = """INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at, request) {rows}
             ON CONFLICT DO NOTHING"""
    rows = [
        (
            each.owner, each.number, WorkKind.BUS.value, service_queue(each.request.service), "", micros(each.due),
            msgspec.msgpack.encode(each.request),
        )
        for each in messages
    ]  # fmt: skip
    for_rows(query, sql, rows)
