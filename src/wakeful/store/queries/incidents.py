"""Open incidents: those of some instances, choosing among all, and counting them by cause."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from wakeful.core.data.state import UNDECODABLE
from wakeful.errors import UnreadableState
from wakeful.failure import Failure
from wakeful.store.base.records import StoredIncident, WorkKey
from wakeful.store.base.sql import LISTED, Query, Row, json_list, moment
from wakeful.store.base.table import Table, records, where

MAX_GROUPS = 100_000
MAX_COUNTED_INCIDENTS = 20_000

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


class IncidentRef(Struct, frozen=True, array_like=True, gc=False):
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


_FACTS = "element, service, parks, tries, opened_at, root_id, revision, cause, needs_person, failure"
_REF = "instance_id, number, revision, element, service, parks, needs_person"
_OWNER = "CASE WHEN parks THEN coalesce(root_id, instance_id) ELSE instance_id END"
"""A parked instance that was called goes by its root. A one-way call holds up no caller."""
_VERSION = ", ".join(
    f"(SELECT {each} FROM wakeful_instances WHERE id = instance_id)" for each in ("process", "version")
)
_OF_OUTAGE = f"FROM wakeful_incidents WHERE service = ? AND cause {LISTED} AND NOT needs_person"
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


class Incidents(Table):
    def of(self, ids: Collection[str]) -> list[StoredIncident]:
        return incidents_of(self._database.query, ids)

    def at(self, keys: Sequence[WorkKey]) -> list[StoredIncident]:
        """It reads no others, of which one instance may have thousands."""
        ids, numbers = (json_list({str(key[part]) for key in keys}) for part in (0, 1))
        sql = f"""SELECT * FROM wakeful_incidents WHERE instance_id {LISTED} AND CAST(number AS TEXT) {LISTED}
                  ORDER BY instance_id, number"""
        wanted = set(keys)
        return [_incident(row) for row in self._rows(sql, ids, numbers) if row[:2] in wanted]

    def oldest_of_each_failure(self, service: str, limit: int) -> list[StoredIncident]:
        """Of the service's incidents with one failure, those of the oldest root instance."""
        own = "FROM wakeful_incidents WHERE service = ? AND NOT needs_person"
        sql = f"""SELECT * {own} AND {_OWNER} IN (SELECT min({_OWNER}) {own} GROUP BY failure)
                  ORDER BY failure LIMIT ?"""
        return [_incident(row) for row in self._rows(sql, service, service, limit)]

    def at_revisions(self, ids: Collection[str]) -> dict[str, tuple[int, list[StoredIncident]]]:
        """The incidents of each that has any, with the revision at which it has just these."""
        sql = f"""SELECT (SELECT revision FROM wakeful_instances WHERE id = instance_id), * FROM wakeful_incidents
                  WHERE instance_id {LISTED} ORDER BY instance_id, number"""
        found: dict[str, tuple[int, list[StoredIncident]]] = {}
        for row in self._rows(sql, json_list(ids)):
            found.setdefault(row[1], (row[0], []))[1].append(_incident(row[1:]))
        return found

    def walk(self, instance_id: str | None = None, service: str | None = None) -> Iterator[list[StoredIncident]]:
        conditions, arguments = where({"instance_id = ?": instance_id or None, "service = ?": service or None})
        source = f"FROM wakeful_incidents WHERE {conditions}"
        for page in self._walk(("instance_id", "number"), (_FACTS,), source, *arguments):
            yield [_incident(row) for row in page]

    def page(self, criteria: Criteria, after: WorkKey, limit: int) -> list[tuple[str, IncidentRef]]:
        """Each with the instance that it goes by."""
        conditions, arguments = _where(criteria)
        sql = f"""SELECT {_OWNER} AS owner, {_REF} FROM wakeful_incidents AS incident
                  WHERE (instance_id, number) > (?, ?) AND {conditions} ORDER BY instance_id, number LIMIT ?"""
        rows = self._rows(sql, *after, *arguments, limit)
        return list(zip((row[0] for row in rows), records(IncidentRef, [row[1:] for row in rows]), strict=True))

    def among(self, criteria: Criteria, ids: Collection[str]) -> list[IncidentRef]:
        conditions, arguments = _where(criteria)
        sql = f"""SELECT {_REF} FROM wakeful_incidents AS incident
                  WHERE instance_id {LISTED} AND {conditions} ORDER BY instance_id, number"""
        return self._all(IncidentRef, sql, json_list(ids), *arguments)

    def of_outage(self, service: str, causes: Collection[str], limit: int, skip: int = 0) -> list[StoredIncident]:
        """Those with these causes that the engine may resume by itself."""
        sql = f"SELECT * {_OF_OUTAGE} ORDER BY cause, instance_id, number LIMIT ? OFFSET ?"
        rows = self._rows(sql, service, json_list(causes), limit, skip) if causes else ()
        return [incident for incident in map(_incident, rows) if not incident.failure.is_fault]

    def count_of_outage(self, service: str, causes: Collection[str]) -> int:
        return int(self._value(f"SELECT count(*) {_OF_OUTAGE}", service, json_list(causes)))

    def leave_for_a_person(self, ids: Collection[str], service: str) -> None:
        sql = f"UPDATE wakeful_incidents SET needs_person = TRUE WHERE instance_id {LISTED} AND service = ?"
        self._write(sql, json_list(ids), service)

    def count(self, most: int) -> int:
        return int(self._value("SELECT count(*) FROM (SELECT 1 FROM wakeful_incidents LIMIT ?) AS n", most))

    def backlog(self) -> int:
        """How many instances a resume of all would select."""
        return int(self._value(f"SELECT count(DISTINCT {_OWNER}) FROM wakeful_incidents"))

    def by_version(self) -> list[tuple[str, int, int]]:
        """How many instances of each process and version have any incident."""
        sql = f"SELECT {_VERSION}, count(DISTINCT instance_id) FROM wakeful_incidents GROUP BY 1, 2 LIMIT ?"
        return self._rows(sql, MAX_GROUPS)

    def by_element(self) -> list[tuple[str, int, str, int]]:
        """How many instances of each process and version have an incident at each element."""
        sql = f"SELECT {_VERSION}, element, count(DISTINCT instance_id) FROM wakeful_incidents GROUP BY 1, 2, 3 LIMIT ?"
        return self._rows(sql, MAX_GROUPS)

    def by_cause(self, criteria: Criteria, limit: int) -> list[CauseCount]:
        """The largest first."""
        conditions, arguments = _where(criteria)
        sql = f"""SELECT cause, count(*), count(DISTINCT {_OWNER}), count(*) FILTER (WHERE needs_person),
                      min(opened_at), max(opened_at), max(instance_id)
                  FROM wakeful_incidents AS incident WHERE {conditions} GROUP BY cause ORDER BY 2 DESC, 5, 1 LIMIT ?"""
        return self._all(CauseCount, sql, *arguments, limit)

    def open_causes(self, limit: int) -> list[OpenCause]:
        """The largest first. The incidents of a cause that need a person make an entry of their own."""
        return [_cause(row) for row in self._rows(_CAUSES, limit)]

    def sample_causes(self, most: int) -> tuple[list[tuple[StoredIncident, int]], int]:
        """Among the newest: a sample and a count for each of the largest causes, and the count of all the others."""
        sql = """SELECT cause, count(*), max(instance_id)
                 FROM (SELECT cause, instance_id FROM wakeful_incidents ORDER BY instance_id DESC LIMIT ?) AS newest
                 GROUP BY cause ORDER BY 2 DESC, 1"""
        sample = "SELECT * FROM wakeful_incidents WHERE instance_id = ? AND cause = ? LIMIT 1"
        with self._database.reading() as query:
            causes = query(sql, (MAX_COUNTED_INCIDENTS,))
            largest = [(_incident(query(sample, (id, cause))[0]), count) for cause, count, id in causes[:most]]
        return largest, sum(count for _, count, _ in causes[most:])


def incidents_of(query: Query, ids: Iterable[str]) -> list[StoredIncident]:
    sql = f"SELECT * FROM wakeful_incidents WHERE instance_id {LISTED} ORDER BY instance_id, number"
    return [_incident(row) for row in query(sql, [json_list(ids)])]


def _incident(row: Row) -> StoredIncident:
    id, number, element, service, parks, tries, opened_at, _, revision, cause_id, needs_person, failure = row
    facts = (element, service, bool(parks), tries, moment(opened_at), revision, cause_id, bool(needs_person))
    return StoredIncident(id, number, *facts, _failure(failure))


def _cause(row: Row) -> OpenCause:
    id, needs_person, count, since, last, sample, element, service, failure = row
    newest = moment(int(last[:19]) - _WIDE), last[19:]
    return OpenCause(id, bool(needs_person), count, moment(since), newest, sample, element, service, _failure(failure))


def _failure(data: bytes) -> Failure:
    try:
        return msgspec.msgpack.decode(data, type=Failure)
    except UNDECODABLE as error:
        return Failure(UnreadableState.__name__, f"the stored failure cannot be read: {error}")


def _where(criteria: Criteria) -> tuple[str, list[object]]:
    conditions, arguments = where(
        {
            f"element {LISTED}": criteria.element,
            f"service {LISTED}": criteria.service,
            f"cause {LISTED}": criteria.cause_id,
            "opened_at <= ?": criteria.opened_before,
            "opened_at >= ?": criteria.opened_after,
        }
    )
    # Joined to nothing, so that each instance is looked up by its key and not by its process.
    of_head, given = where({f"process || '' {LISTED}": criteria.process, "version = ?": criteria.version})
    if given:
        conditions += f""" AND (SELECT TRUE FROM wakeful_instances
                                WHERE id IN (incident.instance_id, incident.root_id) AND {of_head} LIMIT 1)"""
    return conditions, arguments + given
