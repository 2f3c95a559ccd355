"""The part of the Store interface that is the same on both databases. Its methods are documented there."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar

from wakeful.core.data.effects import Message
from wakeful.core.data.state import Status
from wakeful.store.base.keyset import prefer_indexes
from wakeful.store.base.records import (
    Head,
    HistoryRow,
    NewDefinition,
    Progress,
    Selection,
    Snapshot,
    StartEvent,
    StoredDefinition,
    StoredIncident,
    StoredInput,
    StoredMessage,
    StoredTask,
    TaskSelection,
    Waiter,
    WorkKey,
)
from wakeful.store.base.sql import LISTED, Database, Row, json_list
from wakeful.store.queries import definitions, early_answers, instances, messages, user_tasks
from wakeful.store.queries.alerts import Alerts
from wakeful.store.queries.audit import Audit
from wakeful.store.queries.breakers import Holds
from wakeful.store.queries.calls import Calls
from wakeful.store.queries.catalogue import Catalogue
from wakeful.store.queries.counters import Counts
from wakeful.store.queries.early_answers import EarlyAnswer, EarlyAnswers
from wakeful.store.queries.expired_messages import ExpiredMessages
from wakeful.store.queries.external_tasks import ExternalCalls
from wakeful.store.queries.incidents import Failures
from wakeful.store.queries.instance_search import ABOVE_PARKED, PARKED, STORED_STATUSES, Browsing, ids_in_ranges
from wakeful.store.queries.internal_queues import Bus
from wakeful.store.queries.metrics import Gauges
from wakeful.store.queries.repairs import Repairs
from wakeful.store.queries.resumes import Jobs
from wakeful.store.queries.retention import Purge
from wakeful.store.queries.schedules import Schedules
from wakeful.store.queries.users import Access
from wakeful.store.queries.watchdog import Watch
from wakeful.store.queries.workers import Workers

# "status <> 'completed'" is there for the partial index.
_STATUS = {
    Status.ACTIVE: f"""status <> 'completed' AND status = 'active' AND NOT EXISTS ({PARKED} AND instance_id = id)
        AND id NOT IN ({ABOVE_PARKED})""",
    Status.SUSPENDED: f"id IN ({ABOVE_PARKED} UNION ALL {PARKED}) AND {{unindexed}}status = 'active'",
    Status.CANCELLED: "status <> 'completed' AND status = 'cancelled'",
    Status.COMPLETED: "status = 'completed'",
}


class Lookups:
    """What a caller's own transaction can read too."""

    def _query(self, sql: str, arguments: Sequence[Any]) -> list[Row]:
        raise NotImplementedError

    def heads(self, ids: Collection[str]) -> list[Head]:
        return instances.heads(self._query, ids)

    def receipts(self, keys: Collection[str]) -> dict[str, str]:
        return instances.receipts(self._query, keys)

    def subscribers(self, mailbox: str, name: str, limit: int) -> list[WorkKey]:
        return messages.subscribers(self._query, mailbox, name, limit)

    def first_subscribers(self, mailbox: str, name: str) -> list[Waiter]:
        return messages.first_subscribers(self._query, mailbox, name)

    def starts(self, kind: str, name: str) -> list[StartEvent]:
        return definitions.starts(self._query, kind, name)


class SqlTransaction(Lookups):
    def add_early_answer(self, answer: EarlyAnswer, now: datetime) -> bool:
        return early_answers.add(self._query, answer, now)


class SqlStore(Lookups):
    _database: Database
    _UNINDEXED: ClassVar[str]
    """Written before a column, it keeps the planner off that column's index."""
    _HEAD_AND_WHETHER_MORE: ClassVar[str] = instances.HEAD_AND_WHETHER_MORE

    def __init__(self, database: Database) -> None:
        self._database = database
        self.workers, self.jobs, self.holds = Workers(database, self.real_now), Jobs(database), Holds(database)
        self.expired_messages = ExpiredMessages(database)
        self.failures, self.gauges = Failures(database), Gauges(database)
        self.watch, self.alerts, self.purge = Watch(database), Alerts(database), Purge(database)
        self.repairs, self.schedules = Repairs(database), Schedules(database)
        self.calls, self.early_answers = Calls(database), EarlyAnswers(database)
        self.access, self.audit, self.bus = Access(database), Audit(database), Bus(database)
        self.browsing, self.counts = Browsing(database), Counts(database)
        self.external, self.catalogue = ExternalCalls(database, self.real_now), Catalogue(database)

    def real_now(self) -> int:
        raise NotImplementedError

    def close(self) -> None:
        self._database.close()

    def schema_version(self) -> int:
        return int(self._value("SELECT max(version) FROM wakeful_schema"))

    def add_definitions(self, new: Sequence[NewDefinition], now: datetime, force: bool) -> list[StoredDefinition]:
        with self._database.alone() as query:
            return definitions.add(query, new, now, force)

    def latest_version(self, process: str) -> int | None:
        version: int | None = self._value("SELECT max(version) FROM wakeful_definitions WHERE name = ?", process)
        return version

    def version_seen_by(self, process: str, caller: str, caller_version: int) -> int | None:
        version: int | None = self._value(definitions.SEEN_BY, process, caller, caller_version)
        return version

    def tagged_version(self, process: str, tag: str) -> int | None:
        version: int | None = self._value(definitions.TAGGED, process, tag)
        return version

    def model(self, process: str, version: int) -> bytes | None:
        sql = "SELECT model FROM wakeful_definitions WHERE name = ? AND version = ?"
        model: bytes | None = self._value(sql, process, version)
        return model

    def inputs(self, ids: Collection[str], limit: int) -> list[StoredInput]:
        sql = f"""SELECT instance_id, number, request FROM wakeful_work
                  WHERE instance_id {LISTED} AND number < 0 ORDER BY number DESC LIMIT ?"""
        return [StoredInput(*row) for row in self._database.query(sql, (json_list(ids), limit))]

    def part(self, instance_id: str, digest: str) -> bytes | None:
        sql = "SELECT value FROM wakeful_parts WHERE instance_id = ? AND digest = ?"
        value: bytes | None = self._value(sql, instance_id, digest)
        return value

    def part_at(self, instance_id: str, name: str) -> tuple[int, bytes | None]:
        sql = """SELECT revision, (SELECT value FROM wakeful_parts WHERE instance_id = id AND digest = ?)
                 FROM wakeful_instances WHERE id = ?"""
        return next(iter(self._database.query(sql, (name, instance_id))), (0, None))

    def unrouted(self, mailbox: str) -> tuple[Message, int] | None:
        return messages.unrouted(self._database.query, mailbox)

    def pending(self, mailbox: str, up_to: int, limit: int) -> list[Message]:
        return messages.pending(self._database.query, mailbox, up_to, limit)

    def buffered(self, mailbox: str, after: Mapping[str, int], now: datetime, sharer: str) -> Message | None:
        return messages.buffered(self._database.query, mailbox, after, now, sharer)

    def listeners(self, instance_id: str, mailbox: str, name: str) -> list[int]:
        return messages.listeners(self._database.query, instance_id, mailbox, name)

    def audience(self, name: str, limit: int) -> list[str]:
        return messages.audience(self._database.query, name, limit)

    def messages(self, name: str | None, mailbox: str | None, after: int, limit: int) -> list[StoredMessage]:
        return messages.listed(self._database.query, name, mailbox, after, limit)

    def tasks(self, selection: TaskSelection, after: WorkKey, limit: int) -> list[StoredTask]:
        return user_tasks.listed(self._database.query, selection, after, limit)

    def parked_below(self, ids: Collection[str]) -> list[tuple[str, str]]:
        return instances.parked_below(self._database.query, ids)

    def reference(self, service: str, reference: str) -> str | None:
        sql = "SELECT reply_token FROM wakeful_references WHERE service = ? AND reference = ?"
        token: str | None = self._value(sql, service, reference)
        return token

    def incidents(self, ids: Collection[str]) -> list[StoredIncident]:
        return instances.incidents(self._database.query, ids)

    def progress(self, ids: Collection[str]) -> dict[str, list[Progress]]:
        with self._database.reading() as query:
            return instances.progress(query, ids)

    def snapshot(self, id: str) -> Snapshot | None:
        # Most instances are a head and nothing else, which one statement shows.
        for *row, has_more in self._database.query(self._HEAD_AND_WHETHER_MORE, (id,)):
            if not has_more:
                return Snapshot(instances.head(row))
            with self._database.reading() as query:
                heads = query("SELECT * FROM wakeful_instances WHERE id = ?", (id,))
                return next(iter(instances.snapshots(query, heads)), None)
        return None

    def snapshots(self, selection: Selection, after: str, limit: int) -> list[Snapshot]:
        conditions, arguments = self._where(selection)
        sql = f"SELECT * FROM wakeful_instances WHERE {conditions} AND id > ? ORDER BY id LIMIT ?"
        with self._database.reading() as query:
            if selection.status != Status.SUSPENDED:  # Those are found from their incidents, and then sorted.
                prefer_indexes(self._database, query)
            if selection.process is None or selection.key is not None or selection.status is not None:
                return instances.snapshots(query, query(sql, [*arguments, after, limit]))
            # The index of a process has its ids in order only within each status.
            ranges = [(selection.process, status) for status in STORED_STATUSES]
            ids = json_list(ids_in_ranges(query, ranges, after, limit, newest_first=False))
            return instances.snapshots(
                query, query(f"SELECT * FROM wakeful_instances WHERE id {LISTED} ORDER BY id", [ids])
            )

    def count(self, selection: Selection) -> int:
        conditions, arguments = self._where(selection)
        return int(self._value(f"SELECT count(*) FROM wakeful_instances WHERE {conditions}", *arguments))

    def history(self, instance_id: str, after: int, limit: int) -> list[HistoryRow]:
        sql = """SELECT revision, time, entries FROM wakeful_history
                 WHERE instance_id = ? AND revision > ? ORDER BY revision LIMIT ?"""
        return [instances.history_row(row) for row in self._database.query(sql, (instance_id, after, limit))]

    def _query(self, sql: str, arguments: Sequence[Any]) -> list[Row]:
        return self._database.query(sql, arguments)

    def _value(self, sql: str, *arguments: object) -> Any:
        rows = self._database.query(sql, arguments)
        return rows[0][0] if rows else None

    def _where(self, selection: Selection) -> tuple[str, list[str]]:
        equal = {"process": selection.process, "key": selection.key}
        given = {column: value for column, value in equal.items() if value is not None}
        # A key narrows far more than a process does.
        conditions = [f"{self._UNINDEXED if name == 'process' and len(given) > 1 else ''}{name} = ?" for name in given]
        if selection.status:
            conditions.append(_STATUS[selection.status].format(unindexed=self._UNINDEXED))
        return " AND ".join(conditions) or "TRUE", list(given.values())
