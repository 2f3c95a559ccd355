"""Writing inside a caller's own sqlite3 transaction."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from wakeful.core.data.effects import Message
from wakeful.errors import InvalidArgument, StoreError
from wakeful.store import commit_rows
from wakeful.store.base.caller_connections import driver_connection, unusable
from wakeful.store.base.records import Change, Conflicts
from wakeful.store.base.sql import Query, Row, micros
from wakeful.store.queries import messages
from wakeful.store.shared import SqlTransaction
from wakeful.store.sqlite import commit
from wakeful.store.sqlite.database import Database, querying
from wakeful.store.sqlite.messages import add_input, add_message

_TAKE_WRITE_LOCK = "DELETE FROM wakeful_schema WHERE FALSE"
_WAL_RESET_MENDED = (3, 51, 3)
_CHECKPOINT_LATE = "PRAGMA wal_autocheckpoint = 16000"
"""Pages, about 64 MB. `Database._checkpoint` comes long before that, unless only callers' connections write."""


class SqliteTransaction(SqlTransaction):
    def __init__(self, query: Query) -> None:
        self._run = query

    def _query(self, sql: str, arguments: Sequence[Any]) -> list[Row]:
        return self._run(sql, arguments)

    def add_instances(self, changes: Sequence[Change]) -> Conflicts:
        return commit.write_winners(self._query, commit_rows.encode(changes, None, None))

    def add_input(self, instance_id: str, now: datetime, data: bytes, receipt: str | None, may_listen: bool) -> None:
        if self._takes(receipt, instance_id):
            add_input(self._query, instance_id, messages.MAY_LISTEN if may_listen else "", micros(now), data)

    def add_message(self, message: Message, receipt: str | None) -> int | None:
        is_first = self._takes(receipt, messages.POST)
        return add_message(self._query, messages.columns(message, "new")) if is_first else None

    def _takes(self, receipt: str | None, owner: str) -> bool:
        claim = "INSERT OR IGNORE INTO wakeful_receipts VALUES (?, ?, '') RETURNING 1"
        return receipt is None or bool(self._query(claim, (receipt, owner)))


@contextmanager
def joined(given: object, database: Database) -> Iterator[Query]:
    connection = driver_connection(given)
    if not isinstance(connection, sqlite3.Connection):
        raise unusable(connection, "sqlite3")
    try:
        with closing(connection.cursor()) as cursor:
            cursor.row_factory = None
            query = querying(cursor)
            file = query("PRAGMA database_list", ())[0][2]
            if not (file and database.path.exists() and Path(file).samefile(database.path)):
                raise InvalidArgument(f"connection= is open on {file or 'memory'}, and the engine on {database.path}")
            database.check_schema()
            if sqlite3.sqlite_version_info < _WAL_RESET_MENDED:
                query(_CHECKPOINT_LATE, ())
            # A write makes sqlite3 begin a transaction, unless the caller has asked for autocommit. Then the
            # savepoint is the transaction, which needs the lock before it reads.
            query(_TAKE_WRITE_LOCK, ())
            query("SAVEPOINT wakeful", ())
            try:
                query(_TAKE_WRITE_LOCK, ())
                yield query
            except BaseException:
                if connection.in_transaction:
                    query("ROLLBACK TO wakeful", ())
                raise
            finally:
                if connection.in_transaction:
                    query("RELEASE wakeful", ())
    except sqlite3.Error as error:
        raise StoreError(f"connection= cannot be used: {error}") from error
