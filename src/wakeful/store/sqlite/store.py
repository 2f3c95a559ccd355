"""The Store interface on SQLite. Its methods are documented there."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime, timedelta

from wakeful.store import commit_rows
from wakeful.store.base.records import Change, ClaimedWork, Conflicts, Lease, Survey, Wanted, WorkKey
from wakeful.store.base.sql import MICROSECOND, json_list, micros, moment
from wakeful.store.shared import SqlStore
from wakeful.store.sqlite import commit, leases
from wakeful.store.sqlite.caller_transaction import SqliteTransaction, joined
from wakeful.store.sqlite.database import Database


class SqliteStore(SqlStore):
    _database: Database
    _UNINDEXED = "+"

    def __init__(self, database: Database, real_time: Callable[[], float] = time.time) -> None:
        super().__init__(database)
        self._real_time, self._answers = real_time, commit_rows.RecentAnswers()

    def commit(self, changes: Sequence[Change], lease: Lease | None) -> Conflicts:
        held = (lease.fence, self.real_now(lease.duration)) if lease else (None, None)
        rows = commit_rows.encode(changes, *held)
        self._answers.leave_out(rows)
        with self._database.alone() as query:
            conflicts = commit.write_winners(query, rows)
        self._answers.remember(rows)
        return conflicts

    @contextmanager
    def join(self, connection: object) -> Iterator[SqliteTransaction]:
        with joined(connection, self._database) as query:
            yield SqliteTransaction(query)

    def notifying(self, wake: Callable[[], None]) -> AbstractContextManager[object]:
        return nullcontext()

    def survey(self, queues: Collection[str], wanted: Wanted) -> Survey:
        return leases.survey(self._database.query, queues, wanted, self.real_now())

    def next_due(self, queues: Collection[str], after: datetime) -> datetime | None:
        due = self._value(leases.NEXT_DUE, micros(after), json_list(queues))
        return None if due is None else moment(due)

    def claim(
        self, limits: Mapping[str, int], wanted: Wanted, lease: Lease, suspects: bool = False
    ) -> list[ClaimedWork]:
        with self._database.alone() as query:
            return leases.claim(query, limits, wanted, lease.fence, self.real_now(lease.duration), suspects)

    def renew(self, held: Mapping[WorkKey, int], duration: timedelta) -> set[WorkKey]:
        with self._database.alone() as query:
            return leases.renew(query, held, self.real_now(duration))

    def hand_back(self, held: Mapping[WorkKey, int]) -> None:
        with self._database.alone() as query:
            leases.hand_back(query, held)

    def expire_leases(self, limit: int) -> None:
        # The time is read before the lock: while we wait for it, a live worker cannot renew either.
        real_now = self.real_now()
        with self._database.alone() as query:
            leases.expire_leases(query, real_now, limit)

    def real_now(self, plus: timedelta = timedelta(0)) -> int:
        return int(self._real_time() * 1e6) + plus // MICROSECOND
