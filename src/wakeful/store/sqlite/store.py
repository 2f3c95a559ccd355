"""The store on SQLite."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from wakeful.store import commit_rows
from wakeful.store.base.records import Change, Conflicts, Lease
from wakeful.store.base.sql import MICROSECOND
from wakeful.store.sqlite import caller_transaction, commit
from wakeful.store.sqlite.database import Database
from wakeful.store.sqlite.retention import SqliteRetention
from wakeful.store.sqlite.work import SqliteWork
from wakeful.store.store import Store, Transaction


class SqliteStore(Store):
    database: Database

    def __init__(self, database: Database) -> None:
        super().__init__(database, SqliteWork(database), SqliteRetention(database))
        self._answers = commit_rows.RecentAnswers()

    def commit(self, changes: Sequence[Change], lease: Lease | None) -> Conflicts:
        held = (lease.fence, self.database.real_now() + lease.duration // MICROSECOND) if lease else (None, None)
        rows = commit_rows.encode(changes, *held)
        self._answers.leave_out(rows)
        with self.database.alone() as query:
            conflicts = commit.write_winners(query, rows)
        self._answers.remember(rows)
        return conflicts

    def join(self, connection: object) -> AbstractContextManager[Transaction]:
        return caller_transaction.join(connection, self.database)
