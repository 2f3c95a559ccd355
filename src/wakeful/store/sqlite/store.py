"""The Store interface on SQLite. Its methods are documented there."""

import sqlite3
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from wakeful.store.records import (
    Change,
    ClaimedWork,
    Conflicts,
    Head,
    HistoryRow,
    Lease,
    NewDefinition,
    Progress,
    Selection,
    Snapshot,
    StoredDefinition,
    StoredIncident,
    Survey,
    Wanted,
    WorkKey,
)
from wakeful.store.sqlite import commit, reads, work
from wakeful.store.sqlite.database import Database
from wakeful.store.sqlite.reads import LISTED
from wakeful.store.sqlite.sql import MICROSECOND, for_rows, json_list, micros, moment


class SqliteStore:
    def __init__(self, database: Database, real_time: Callable[[], float] = time.time) -> None:
        self._database = database
        self._real_time = real_time

    def close(self) -> None:
        self._database.close()

    def add_definitions(
        self, definitions: Sequence[NewDefinition], now: datetime, force: bool
    ) -> list[StoredDefinition]:
        with self._database.writing() as db:
            return [_add_definition(db, definition, now, force) for definition in definitions]

    def latest_version(self, process: str) -> int | None:
        version: int | None = self._value("SELECT max(version) FROM wakeful_definitions WHERE name = ?", process)
        return version

    def model(self, process: str, version: int) -> bytes | None:
        sql = "SELECT model FROM wakeful_definitions WHERE name = ? AND version = ?"
        model: bytes | None = self._value(sql, process, version)
        return model

    def commit(self, changes: Sequence[Change], lease: Lease | None) -> Conflicts:
        changes = sorted(changes, key=lambda change: change.head.id)
        held = (lease.fence, self._real_now(lease.duration)) if lease else (None, None)
        rows = commit.encode(changes, *held)
        with self._database.writing() as db:
            conflicts = commit.find_conflicts(db, changes)
            if conflicts.instances:
                rows = commit.encode([each for each in changes if each.head.id not in conflicts.instances], *held)
            commit.write(db, rows)
        return conflicts

    def heads(self, ids: Collection[str]) -> list[Head]:
        rows = self._database.query(f"SELECT * FROM wakeful_instances WHERE id {LISTED}", [json_list(ids)])
        return [reads.head(row) for row in rows]

    def part(self, instance_id: str, digest: str) -> bytes | None:
        sql = "SELECT value FROM wakeful_parts WHERE instance_id = ? AND digest = ?"
        value: bytes | None = self._value(sql, instance_id, digest)
        return value

    def receipts(self, keys: Collection[str]) -> dict[str, str]:
        return dict(
            self._database.query(f"SELECT key, result FROM wakeful_receipts WHERE key {LISTED}", [json_list(keys)])
        )

    def reference(self, service: str, reference: str) -> str | None:
        sql = "SELECT reply_token FROM wakeful_references WHERE service = ? AND reference = ?"
        token: str | None = self._value(sql, service, reference)
        return token

    def incidents(self, ids: Collection[str]) -> list[StoredIncident]:
        return [reads.incident(row) for row in self._database.query(reads.INCIDENTS, [json_list(ids)])]

    def survey(self, queues: Collection[str], wanted: Wanted) -> Survey:
        return work.survey(self._database, queues, wanted, self._real_now())

    def next_due(self, queues: Collection[str], after: datetime) -> datetime | None:
        due = self._value(work.NEXT_DUE, micros(after), json_list(queues))
        return None if due is None else moment(due)

    def claim(
        self, limits: Mapping[str, int], wanted: Wanted, lease: Lease, suspects: bool = False
    ) -> list[ClaimedWork]:
        with self._database.writing() as db:
            return work.claim(db, limits, wanted, lease.fence, self._real_now(lease.duration), suspects)

    def renew(self, held: Mapping[WorkKey, int], duration: timedelta) -> set[WorkKey]:
        with self._database.writing() as db:
            return work.renew(db, held, self._real_now(duration))

    def hand_back(self, held: Mapping[WorkKey, int]) -> None:
        with self._database.writing() as db:
            work.hand_back(db, held)

    def expire_leases(self, limit: int) -> None:
        # The time is read before the lock: while we wait for it, a live worker cannot renew either.
        real_now = self._real_now()
        with self._database.writing() as db:
            work.expire_leases(db, real_now, limit)

    def progress(self, keys: Collection[WorkKey]) -> dict[WorkKey, Progress]:
        sql = """
            SELECT column1, column2, i.failure, w.fence, w.due_at FROM ({rows})
            LEFT JOIN wakeful_work AS w ON w.instance_id = column1 AND w.number = column2
            LEFT JOIN wakeful_incidents AS i ON i.instance_id = column1 AND i.number = column2
            WHERE w.number IS NOT NULL OR i.number IS NOT NULL"""
        with self._database.reading() as db:
            rows = for_rows(db, sql, list(keys))
        return {
            (id, number): Progress(
                failure and reads.failure(failure), fence is not None, None if due is None else moment(due)
            )
            for id, number, failure, fence, due in rows
        }

    def snapshot(self, id: str) -> Snapshot | None:
        return reads.snapshot(self._database, id)

    def snapshots(self, selection: Selection, after: str, limit: int) -> list[Snapshot]:
        with self._database.reading() as db:
            return reads.snapshots(db, selection, after, limit)

    def count(self, selection: Selection) -> int:
        conditions, arguments = reads.where(selection)
        return int(self._value(f"SELECT count(*) FROM wakeful_instances WHERE {conditions}", *arguments))

    def history(self, instance_id: str, after: int, limit: int) -> list[HistoryRow]:
        sql = """SELECT revision, time, entries FROM wakeful_history
                 WHERE instance_id = ? AND revision > ? ORDER BY revision LIMIT ?"""
        return [reads.history_row(row) for row in self._database.query(sql, (instance_id, after, limit))]

    def troubled(self, after: str, limit: int) -> list[str]:
        sql = "SELECT DISTINCT instance_id FROM wakeful_incidents WHERE instance_id > ? ORDER BY instance_id LIMIT ?"
        return [id for (id,) in self._database.query(sql, (after, limit))]

    def add_job(self, job_id: str, now: datetime, simulate: bool, selection: Sequence[str]) -> None:
        items = [(job_id, position, id) for position, id in enumerate(selection)]
        with self._database.writing() as db:
            db.execute("INSERT INTO wakeful_jobs VALUES (?, ?, ?)", (job_id, micros(now), simulate))
            for_rows(db, "INSERT INTO wakeful_job_items {rows}", items)

    def job_selection(self, job_id: str, offset: int, limit: int) -> list[str] | None:
        if not self._value("SELECT 1 FROM wakeful_jobs WHERE id = ?", job_id):
            return None
        sql = "SELECT instance_id FROM wakeful_job_items WHERE job_id = ? AND position >= ? ORDER BY position LIMIT ?"
        return [id for (id,) in self._database.query(sql, (job_id, offset, limit))]

    def _value(self, sql: str, *arguments: object) -> Any:
        rows = self._database.query(sql, arguments)
        return rows[0][0] if rows else None

    def _real_now(self, plus: timedelta = timedelta(0)) -> int:
        return int(self._real_time() * 1e6) + plus // MICROSECOND


def _add_definition(db: sqlite3.Connection, new: NewDefinition, now: datetime, force: bool) -> StoredDefinition:
    (latest,) = db.execute(
        "SELECT coalesce(max(version), 0) FROM wakeful_definitions WHERE name = ?", (new.name,)
    ).fetchone()
    sql = "SELECT max(version), file, deployed_at FROM wakeful_definitions WHERE name = ? AND digest = ?"
    version, file, deployed_at = db.execute(sql, (new.name, new.digest)).fetchone()
    if version and not force:
        return StoredDefinition(new.name, version, file, moment(deployed_at))
    row = (new.name, latest + 1, new.digest, new.file, micros(now), new.model, new.source)
    for_rows(db, "INSERT INTO wakeful_definitions {rows}", [row])
    return StoredDefinition(new.name, latest + 1, new.file, now, added=True)
