"""Open incidents across instances: choosing among them, and counting them by cause."""

from collections.abc import Collection, Sequence
from datetime import datetime

from msgspec import Struct

from wakeful.core.data.state import Status
from wakeful.store.base.records import StoredIncident, WorkKey
from wakeful.store.base.sql import LISTED, Database, json_list, micros, moment
from wakeful.store.queries import instances

Names = tuple[str, ...] | None
"""Any of these. None is no condition, and an empty tuple matches nothing."""


class Criteria(Struct, frozen=True, omit_defaults=True):
    process: Names = None
    version: int | None = None
    """These two hold for the instance that has failed, or for its root."""
    element: Names = None
    service: Names = None
    cause_id: Names = None
    opened_before: datetime | None = None
    opened_after: datetime | None = None


class Spot(Struct, frozen=True, array_like=True, gc=False):
    """An incident without its text. The order of fields is the stored format."""

    instance_id: str
    number: int
    revision: int
    element: str
    service: str | None
    parks: bool
    needs_person: bool


class CauseCount(Struct, frozen=True):
    id: str
    incidents: int
    instances: int
    needing_person: int
    first: datetime
    last: datetime
    sample_instance: str


MOST_BY_KEY = 1_000_001
"""More than one resume takes, so that none is left out unseen."""

_SPOT = "instance_id, number, revision, element, service, parks, needs_person"
_OWNER = "CASE WHEN parks THEN coalesce(root_id, instance_id) ELSE instance_id END"
"""A parked instance that was called goes by its root. A one-way call holds up no caller."""


class Failures:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, criteria: Criteria, after: WorkKey, limit: int) -> list[tuple[str, Spot]]:
        """Each with the instance that it goes by."""
        conditions, arguments = _where(criteria)
        sql = f"""SELECT {_OWNER} AS owner, {_SPOT} FROM wakeful_incidents AS incident
                  WHERE (instance_id, number) > (?, ?) AND {conditions} ORDER BY instance_id, number LIMIT ?"""
        return [(owner, _spot(*row)) for owner, *row in self._database.query(sql, (*after, *arguments, limit))]

    def among(self, criteria: Criteria, ids: Collection[str]) -> list[Spot]:
        conditions, arguments = _where(criteria)
        sql = f"""SELECT {_SPOT} FROM wakeful_incidents AS incident
                  WHERE instance_id {LISTED} AND {conditions} ORDER BY instance_id, number"""
        return [_spot(*row) for row in self._database.query(sql, (json_list(ids), *arguments))]

    def at(self, keys: Sequence[WorkKey]) -> list[StoredIncident]:
        """It reads no others, of which one instance may have thousands."""
        ids, numbers = (json_list({str(key[part]) for key in keys}) for part in (0, 1))
        sql = f"""SELECT * FROM wakeful_incidents WHERE instance_id {LISTED} AND CAST(number AS TEXT) {LISTED}
                  ORDER BY instance_id, number"""
        wanted = set(keys)
        return [instances.incident(row) for row in self._database.query(sql, (ids, numbers)) if row[:2] in wanted]

    def at_revisions(self, ids: Collection[str]) -> dict[str, tuple[int, list[StoredIncident]]]:
        """The incidents of each that has any, with the revision at which it has just these."""
        sql = f"""SELECT (SELECT revision FROM wakeful_instances WHERE id = instance_id), * FROM wakeful_incidents
                  WHERE instance_id {LISTED} ORDER BY instance_id, number"""
        found: dict[str, tuple[int, list[StoredIncident]]] = {}
        for row in self._database.query(sql, (json_list(ids),)):
            found.setdefault(row[1], (row[0], []))[1].append(instances.incident(row[1:]))
        return found

    def statuses(self, ids: Collection[str]) -> dict[str, Status]:
        sql = f"SELECT id, status FROM wakeful_instances WHERE id {LISTED}"
        return {id: Status(status) for id, status in self._database.query(sql, (json_list(ids),))} if ids else {}

    def keys(self, ids: Collection[str]) -> dict[str, str]:
        sql = f"SELECT id, key FROM wakeful_instances WHERE id {LISTED} AND key || '' <> ''"
        return dict(self._database.query(sql, (json_list(ids),)))

    def by_key(self, keys: Collection[str]) -> dict[str, list[str]]:
        """For each business key that is in use, its instances that have incidents, or else its newest."""
        sql = f"""SELECT key, id FROM wakeful_instances AS own WHERE key {LISTED}
                  AND (EXISTS (SELECT 1 FROM wakeful_incidents WHERE root_id = own.id AND parks)
                       OR EXISTS (SELECT 1 FROM wakeful_incidents WHERE instance_id = own.id
                                  AND NOT (parks AND own.root_id <> own.id AND EXISTS (
                                      SELECT 1 FROM wakeful_instances AS root
                                      WHERE root.id = own.root_id AND root.key || '' = own.key))))
                  ORDER BY id LIMIT ?"""
        found: dict[str, list[str]] = {}
        for key, id in self._database.query(sql, (json_list(keys), MOST_BY_KEY)):
            found.setdefault(key, []).append(id)
        sql = f"SELECT key, max(id) FROM wakeful_instances WHERE key {LISTED} GROUP BY key"
        return {key: [id] for key, id in self._database.query(sql, (json_list(keys),))} | found

    def states(self, ids: Collection[str]) -> dict[str, bytes]:
        sql = f"SELECT id, state FROM wakeful_instances WHERE id {LISTED}"
        return dict(self._database.query(sql, (json_list(ids),))) if ids else {}

    def by_cause(self, criteria: Criteria, limit: int) -> list[CauseCount]:
        """The largest first."""
        conditions, arguments = _where(criteria)
        sql = f"""SELECT cause, count(*), count(DISTINCT {_OWNER}), count(*) FILTER (WHERE needs_person),
                      min(opened_at), max(opened_at), max(instance_id)
                  FROM wakeful_incidents AS incident WHERE {conditions} GROUP BY cause ORDER BY 2 DESC, 5, 1 LIMIT ?"""
        rows = self._database.query(sql, (*arguments, limit))
        return [
            CauseCount(id, incidents, instances, flagged, moment(first), moment(last), sample)
            for id, incidents, instances, flagged, first, last, sample in rows
        ]

    def backlog(self) -> int:
        """How many instances a resume of all would select."""
        return int(self._database.query(f"SELECT count(DISTINCT {_OWNER}) FROM wakeful_incidents", ())[0][0])


def _spot(id: str, number: int, revision: int, element: str, service: str | None, parks: int, flagged: int) -> Spot:
    return Spot(id, number, revision, element, service, bool(parks), bool(flagged))


def _where(criteria: Criteria) -> tuple[str, list[object]]:
    own = _given(
        (f"element {LISTED}", criteria.element),
        (f"service {LISTED}", criteria.service),
        (f"cause {LISTED}", criteria.cause_id),
        ("opened_at <= ?", criteria.opened_before),
        ("opened_at >= ?", criteria.opened_after),
    )
    # Joined to nothing, so that each instance is looked up by its key and not by its process.
    head = _given((f"process || '' {LISTED}", criteria.process), ("version = ?", criteria.version))
    conditions = list(own)
    if head:
        conditions.append(f"""(SELECT TRUE FROM wakeful_instances WHERE id IN (incident.instance_id, incident.root_id)
                               AND {" AND ".join(head)} LIMIT 1)""")
    return " AND ".join(conditions) or "TRUE", [*own.values(), *head.values()]


def _given(*conditions: tuple[str, object]) -> dict[str, object]:
    return {
        sql: json_list(value) if isinstance(value, tuple) else micros(value) if isinstance(value, datetime) else value
        for sql, value in conditions
        if value is not None
    }
