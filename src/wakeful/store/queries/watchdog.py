"""What the watchdog looks for among instances, their work and their incidents."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime

from msgspec import Struct, field

from wakeful.core.data.effects import WorkKind
from wakeful.failure import Failure
from wakeful.store.base.keyset import prefer_indexes
from wakeful.store.base.records import Head
from wakeful.store.base.sql import LISTED, Database, Query, Row, json_list, micros, moment
from wakeful.store.queries import instances
from wakeful.store.queries.health import Health

LARGE_STATE = 20_000
MOST_QUEUES = 10_000
LAST_STEPS = 50

_TOKEN_PAGES = "digest >= 't' AND digest < 'u'"
# "status <> 'completed'" is there for the partial index.
_LIVE = f"""
    SELECT id, length(state) > {LARGE_STATE}
        OR (SELECT 1 FROM wakeful_parts WHERE instance_id = id AND {_TOKEN_PAGES} LIMIT 1) IS NOT NULL
    FROM wakeful_instances WHERE status <> 'completed' AND status = 'active' AND id > ? AND id <= ?
    ORDER BY id LIMIT ?"""
_NEXT_QUEUE = """
    SELECT queue, due_at FROM wakeful_work WHERE fence IS NULL AND due_at IS NOT NULL AND queue > ?
    ORDER BY queue, due_at LIMIT 1"""
_FREE = "FROM wakeful_work WHERE queue = ? AND fence IS NULL AND due_at <= ?"
_ABANDONED = "FROM wakeful_work WHERE queue = ? AND lease_until < ?"
_WIDE = 2 * 10**18
"""Added to a time, it gives 19 digits. So the texts sort by their time, and `max` finds the newest one's instance."""
_CAUSES = f"""
    SELECT g.cause, g.needs_person, total, since, newest, i.instance_id, element, service, failure
    FROM (SELECT cause, needs_person, count(*) AS total, min(opened_at) AS since, min(instance_id) AS sample,
              max(CAST(opened_at + {_WIDE} AS TEXT) || instance_id) AS newest
          FROM wakeful_incidents GROUP BY cause, needs_person ORDER BY total DESC, cause LIMIT ?) AS g
    JOIN wakeful_incidents AS i ON i.instance_id = sample AND i.number = (
        SELECT min(number) FROM wakeful_incidents
        WHERE instance_id = sample AND cause = g.cause AND needs_person = g.needs_person)
    ORDER BY total DESC, g.cause"""


class WorkRow(Struct, gc=False):
    queue: str
    due: datetime | None
    lease_until: int | None
    tries: int


class Picture(Struct, gc=False):
    """An instance with all that could wake it, by number, as of one moment."""

    head: Head
    work: dict[int, WorkRow] = field(default_factory=dict)
    incidents: set[int] = field(default_factory=set)
    subscriptions: set[int] = field(default_factory=set)
    tasks: set[int] = field(default_factory=set)
    pages: dict[str, bytes] = field(default_factory=dict)
    """The shelf's pages of tokens."""


class ReadyWork(Struct, frozen=True):
    instance_id: str
    kind: WorkKind
    element: str
    due: datetime


class OpenCause(Struct, frozen=True):
    id: str
    needs_person: bool
    count: int
    since: datetime
    newest: tuple[datetime, str]
    """When its last incident was opened, and in which instance."""
    instance_id: str
    """This and the rest are of one of its incidents."""
    element: str
    service: str | None
    failure: Failure


class Watch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.health = Health(database)

    def newest_id(self) -> str:
        return str(self._database.query("SELECT max(id) FROM wakeful_instances", ())[0][0] or "")

    def live(self, after: str, last: str, limit: int) -> list[tuple[str, bool]]:
        """Ids in order, each with whether the instance is too large to be read along with others."""
        with self._reading() as query:
            return [(id, bool(is_large)) for id, is_large in query(_LIVE, (after, last, limit))]

    def pictures(self, ids: Collection[str]) -> list[Picture]:
        listed, of_these = [json_list(ids)], f"WHERE instance_id {LISTED}"
        with self._reading() as query:
            heads = query(f"SELECT * FROM wakeful_instances WHERE id {LISTED} ORDER BY id", listed)
            found = {row[0]: Picture(instances.head(row)) for row in heads}
            listed = [json_list(found)]
            sql = f"SELECT instance_id, number, queue, due_at, lease_until, tries FROM wakeful_work {of_these}"
            for id, number, queue, due, lease_until, tries in query(sql, listed):
                found[id].work[number] = WorkRow(queue, None if due is None else moment(due), lease_until, tries)
            for table in ("incidents", "subscriptions", "tasks"):
                for id, number in query(f"SELECT instance_id, number FROM wakeful_{table} {of_these}", listed):
                    getattr(found[id], table).add(number)
            for id, name, page in query(f"SELECT * FROM wakeful_parts {of_these} AND {_TOKEN_PAGES}", listed):
                found[id].pages[name] = page
        return list(found.values())

    def statuses(self, ids: Collection[str]) -> dict[str, str]:
        """One that a letter is about to create counts as active."""
        sql = f"""SELECT 0, instance_id, 'active' FROM wakeful_work WHERE instance_id {LISTED} AND number < 0
                  UNION ALL SELECT 1, id, status FROM wakeful_instances WHERE id {LISTED}"""
        return {id: status for _, id, status in sorted(self._database.query(sql, [json_list(ids)] * 2))}

    def last_event(self, id: str, element: str) -> str | None:
        """The kind of the newest event at that element, if it is among the instance's last steps."""
        sql = "SELECT revision, time, entries FROM wakeful_history WHERE instance_id = ? ORDER BY revision DESC LIMIT ?"
        steps = map(instances.history_row, self._database.query(sql, (id, LAST_STEPS)))
        return next((kind for step in steps for kind, at, _ in reversed(step.entries) if at == element), None)

    def ready_queues(self, now: datetime, real_now: int) -> set[str]:
        """Those with work that is due and free, or whose lease has run out. It reads one row of each."""
        with self._reading() as query:
            abandoned = query("SELECT DISTINCT queue FROM wakeful_work WHERE lease_until < ?", (real_now,))
            ready, queue = {name for (name,) in abandoned}, ""
            for _ in range(MOST_QUEUES):
                rows = query(_NEXT_QUEUE, (queue,))
                if not rows:
                    break
                ((queue, due),) = rows
                if due <= micros(now):
                    ready.add(queue)
        return ready

    def ready_work(self, queue: str, due_by: datetime, real_now: int, limit: int) -> tuple[int, list[ReadyWork]]:
        """How much there is, and that which has been due longest."""
        count, rows = 0, []
        with self._reading() as query:
            for source, arguments in (
                (_FREE, (queue, micros(due_by))),
                (f"{_ABANDONED} AND due_at <= ?", (queue, real_now, micros(due_by))),
            ):
                count += query(f"SELECT count(*) {source}", arguments)[0][0]
                rows += query(
                    f"SELECT due_at, instance_id, kind, element {source} ORDER BY due_at LIMIT ?", (*arguments, limit)
                )
        oldest = sorted(rows)[:limit]
        return count, [ReadyWork(id, WorkKind(kind), element, moment(due)) for due, id, kind, element in oldest]

    def causes(self, limit: int) -> list[OpenCause]:
        """The largest first. The incidents of a cause that need a person make an entry of their own."""
        return [_cause(row) for row in self._database.query(_CAUSES, (limit,))]

    @contextmanager
    def _reading(self) -> Iterator[Query]:
        with self._database.reading() as query:
            prefer_indexes(self._database, query)
            yield query


def _cause(row: Row) -> OpenCause:
    id, needs_person, count, since, last, sample, element, service, failure = row
    newest = moment(int(last[:19]) - _WIDE), last[19:]
    cause = instances.stored_failure(failure)
    return OpenCause(id, bool(needs_person), count, moment(since), newest, sample, element, service, cause)
