"""Answers that have come before their call has given its provider's reference."""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

from wakeful.store.base.sql import LISTED, Database, Query, json_list, micros, moment


class EarlyAnswer(Struct, frozen=True):
    service: str
    reference: str
    data: bytes
    reply_token: str | None = None
    """Its call's, once that has given the reference."""


def add(query: Query, answer: EarlyAnswer, now: datetime) -> bool:
    """False if one is kept for that reference already."""
    sql = "INSERT INTO wakeful_early_answers VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
    return bool(query(sql, (answer.reference, answer.service, micros(now), answer.data)))


class EarlyAnswers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, answer: EarlyAnswer, now: datetime) -> bool:
        return add(self._database.write, answer, now)

    def due(self, references: Collection[str] | None, expired_by: datetime, limit: int) -> list[EarlyAnswer]:
        """Those whose reference is known by now, and those that have waited too long for it."""
        chosen, listed = ("", ()) if references is None else (f"AND e.reference {LISTED}", (json_list(references),))
        sql = f"""SELECT e.service, e.reference, answer, reply_token FROM wakeful_early_answers AS e
                  LEFT JOIN wakeful_references AS r ON r.service = e.service AND r.reference = e.reference
                  WHERE (reply_token IS NOT NULL OR received_at <= ?) {chosen} LIMIT ?"""
        return [EarlyAnswer(*row) for row in self._database.query(sql, (micros(expired_by), *listed, limit))]

    def unclaimed(self, received_by: datetime, limit: int) -> list[tuple[str, int, datetime, str]]:
        """For each service, how many have waited since then, when the first came, and one of their references."""
        sql = """SELECT service, count(*), min(received_at), max(reference) FROM wakeful_early_answers AS e
                 WHERE received_at <= ? AND NOT EXISTS (
                     SELECT 1 FROM wakeful_references AS r WHERE r.service = e.service AND r.reference = e.reference)
                 GROUP BY service ORDER BY service LIMIT ?"""
        rows = self._database.query(sql, (micros(received_by), limit))
        return [(service, count, moment(since), reference) for service, count, since, reference in rows]

    def remove(self, answers: Collection[EarlyAnswer]) -> None:
        sql = "DELETE FROM wakeful_early_answers WHERE reference = ? AND service = ? RETURNING 1"
        with self._database.alone() as query:
            for answer in answers:
                query(sql, (answer.reference, answer.service))
