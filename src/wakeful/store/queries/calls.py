"""How calls stand: their leases, whether they have left, and when their service last answered."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import msgspec

from wakeful.core.data.effects import CallRequest, Work, WorkKind, service_queue, signs_of_life
from wakeful.store.base.records import WorkKey
from wakeful.store.base.sql import Database, Row, json_list, micros, moment

ANSWERS_KEPT_TO = timedelta(seconds=1)
"""A service may have answered again for so long after the time that a commit has stored."""

_UNBEGUN = "reached = 0 AND tries = 0 AND marks = 0 AND crashes = 0 AND lock_fence IS NULL AND retries IS NULL"
_TO_CORRECT = "number, kind, queue, due_at, element, correction"
_AMONG = {
    "sqlite": """(instance_id, number) IN (
        SELECT CAST(json_extract(value, '$[0]') AS TEXT), json_extract(value, '$[1]') FROM json_each(?))""",
    "postgres": """ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM wakeful_work WHERE instance_id = r->>0 AND number = (r->1)::bigint {locking})
        FROM jsonb_array_elements(?::jsonb) AS r))""",
}


def among(database: Database, locking: str = "") -> str:
    """A condition on work, which takes a `json_list` of keys."""
    return _AMONG[database.kind].format(locking=locking)


def deliveries_to(service: str) -> str:
    """The name under which its one-way calls are noted as answered. Taking one does not show that it replies."""
    return f"{service}\none-way"


def _work(row: Row) -> Work:
    number, kind, queue, due, element, correction = row
    request = msgspec.msgpack.decode(correction, type=CallRequest | None) if correction else None
    return Work(number, WorkKind(kind), queue, moment(due), element, request)


class Calls:
    def __init__(self, database: Database) -> None:
        self._database = database

    def still_held(self, held: Mapping[WorkKey, int]) -> dict[WorkKey, bool]:
        """The work that is still leased under these fences, and whether it has a correction. Writes nothing."""
        sql = (
            f"SELECT instance_id, number, fence, correction IS NOT NULL FROM wakeful_work WHERE {among(self._database)}"
        )
        rows = self._database.query(sql, (json_list(held),))
        return {(id, number): bool(is_noted) for id, number, fence, is_noted in rows if fence == held[id, number]}

    def unsent(self, instance_id: str) -> list[tuple[Work, bool]]:
        """Its calls with no trace of having left, and whether each is leased. A request is that of a correction."""
        sql = f"""SELECT {_TO_CORRECT}, fence IS NOT NULL FROM wakeful_work
                  WHERE instance_id = ? AND kind IN ('call', 'send') AND due_at + 0 IS NOT NULL AND {_UNBEGUN}
                  ORDER BY number"""
        return [(_work(row[:-1]), bool(row[-1])) for row in self._database.query(sql, (instance_id,))]

    def to_correct(self, key: WorkKey) -> Work | None:
        """A call with a correction, unless a lease since then may have sent it."""
        sql = f"""SELECT {_TO_CORRECT} FROM wakeful_work WHERE instance_id = ? AND number = ?
                  AND correction IS NOT NULL AND crashes = 0 AND lock_fence IS NULL"""
        return next(map(_work, self._database.query(sql, key)), None)

    def note_reached(self, key: WorkKey) -> None:
        """A try that changes nothing else may have reached its service."""
        self._database.write("UPDATE wakeful_work SET reached = 1 WHERE instance_id = ? AND number = ?", key)

    def is_any_under_way(self, service: str) -> bool:
        """Whether a try is running, or has failed and may yet be followed by another."""
        sql = f"""SELECT 1 WHERE EXISTS (SELECT 1 FROM wakeful_work WHERE lease_until > 0 AND queue = ?)
                  OR EXISTS (SELECT 1 FROM wakeful_incidents WHERE service = ?)
                  OR EXISTS (SELECT 1 FROM wakeful_work
                             WHERE queue = ? AND fence IS NULL AND due_at IS NOT NULL AND NOT ({_UNBEGUN}))"""
        return bool(self._database.query(sql, (service_queue(service), service, service_queue(service))))

    def answered_at(self, service: str) -> datetime | None:
        """With a reply or a fault."""
        return self._latest(service, signs_of_life(service))

    def worked_at(self, service: str) -> datetime | None:
        """When it last gave a reply, or took a one-way call."""
        return self._latest(service, deliveries_to(service))

    def longest_answer(self, service: str) -> timedelta | None:
        """How long it has lately taken at the most, rounded up to minutes. None if it has never given a result."""
        rows = self._database.query("SELECT minutes FROM wakeful_answer_times WHERE service = ?", (service,))
        if rows:
            return timedelta(minutes=rows[0][0])
        return timedelta(0) if self._latest(service, service) else None

    def count_as_answered(self, service: str, time: datetime) -> None:
        sql = """INSERT INTO wakeful_answers VALUES (?, ?)
                 ON CONFLICT (service) DO UPDATE SET answered_at = excluded.answered_at RETURNING 1"""
        self._database.write(sql, (signs_of_life(service), micros(time)))

    def _latest(self, *names: str) -> datetime | None:
        rows = self._database.query("SELECT answered_at FROM wakeful_answers WHERE service IN (?, ?)", names)
        return max((moment(time) for (time,) in rows), default=None)
