"""Writing inside a caller's own sqlite3 transaction."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from wakeful.core.effects import STEP_QUEUE, WorkKind
from wakeful.errors import InvalidArgument, StoreError
from wakeful.store import reads, writes
from wakeful.store.connections import driver_connection, unusable
from wakeful.store.records import Change, Conflicts, Head
from wakeful.store.sql import Query, micros
from wakeful.store.sqlite import commit
from wakeful.store.sqlite.database import Database, querying

_TAKE_WRITE_LOCK = "DELETE FROM wakeful_schema WHERE FALSE"
_ADD_INPUT = f"""
    INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at, request)
    SELECT ?1, min(0, coalesce(min(number), 0)) - 1, '{WorkKind.INPUT}', '{STEP_QUEUE}', '', ?2, ?3
    FROM wakeful_work WHERE instance_id = ?1"""


class SqliteTransaction:
    def __init__(self, query: Query) -> None:
        self._query = query

    def heads(self, ids: Collection[str]) -> list[Head]:
        return reads.heads(self._query, ids)

    def receipts(self, keys: Collection[str]) -> dict[str, str]:
        return reads.receipts(self._query, keys)

    def add_instances(self, changes: Sequence[Change]) -> Conflicts:
        return commit.write_winners(self._query, writes.encode(changes, None, None))

    def add_input(self, instance_id: str, now: datetime, data: bytes, receipt: str | None) -> None:
        claim = "INSERT OR IGNORE INTO wakeful_receipts VALUES (?, ?, '') RETURNING 1"
        if receipt is None or self._query(claim, (receipt, instance_id)):
            self._query(_ADD_INPUT, (instance_id, micros(now), data))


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
