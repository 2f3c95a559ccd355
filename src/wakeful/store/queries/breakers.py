"""The services whose calls are held, and those whose failures may come to that."""

from datetime import datetime
from secrets import randbits
from typing import Literal

import msgspec
from msgspec import Struct, field

from wakeful.store.base.sql import Database, micros, moment
from wakeful.store.queries.held_calls import HeldCalls

MOST_HOLDS = 10_000


class StoredHold(Struct, frozen=True):
    service: str
    state: Literal["held", "releasing"]
    since: datetime
    held_by: str | None
    """None if the engine has held it by itself."""
    reason: str
    causes: list[str]


class Streak(Struct, omit_defaults=True):
    """The failures since the last success."""

    since: datetime
    instances: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)


class Release(Struct, omit_defaults=True):
    rate: float
    raised_at: datetime
    paid_until: datetime
    """The calls that the rate allows up to this time have gone."""
    has_passed: bool = False
    """A call has succeeded since the rate was last raised."""
    is_proven: bool = False
    """A call that had failed has succeeded, so the service was to blame and not the instances."""
    failed_again: int = 0
    """How many have not, for as long as that is unproven."""


class Course(Struct, omit_defaults=True):
    """How an outage has gone so far."""

    changed_at: datetime | None = None
    """When the calls were last held, or their release began."""
    streak: Streak | None = None
    causes: list[str] = field(default_factory=list)
    """Incidents with these belong to the outage."""
    fails_by_answer: bool = False
    """It takes calls, and then fails them or stays silent. So a request that is delivered proves nothing."""
    rounds: int = 0
    next_probe: datetime | None = None
    release: Release | None = None
    false_starts: int = 0
    """Releases in a row that have stopped before they got anywhere."""
    answered_at: datetime | None = None
    """If it fails by answer, the last of its answers that has been weighed."""


class Gate(Struct):
    """What stands between a service and its calls. One that is well has none."""

    service: str
    state: Literal["open", "held", "releasing"]
    since: datetime
    held_by: str | None = None
    reason: str = ""
    course: Course = field(default_factory=Course)
    revision: int = 0
    """Random, so that a gate that has gone and come back is not taken for the old one."""


_decode = msgspec.json.Decoder(Course).decode


class Holds:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.calls = HeldCalls(database)

    def all(self) -> list[StoredHold]:
        return [
            StoredHold(gate.service, gate.state, gate.since, gate.held_by, gate.reason, gate.course.causes)
            for gate in self.gates().values()
            if gate.state != "open"
        ]

    def gates(self) -> dict[str, Gate]:
        sql = "SELECT service, state, since, held_by, reason, course, revision FROM wakeful_holds ORDER BY 1 LIMIT ?"
        return {
            service: Gate(service, state, moment(since), held_by, reason, _decode(course), revision)
            for service, state, since, held_by, reason, course, revision in self._database.query(sql, (MOST_HOLDS,))
        }

    def swap(self, old: Gate | None, new: Gate | None) -> bool:
        """False, with nothing changed, if another program has changed the gate since `old` was read."""
        if new is None:
            sql = "DELETE FROM wakeful_holds WHERE service = ? AND revision = ? RETURNING 1"
            return old is None or bool(self._database.write(sql, (old.service, old.revision)))
        new.revision = randbits(63)
        course = msgspec.json.encode(new.course).decode()
        row = (new.state, micros(new.since), new.held_by, new.reason, course, new.revision, new.service)
        if old is None:
            sql = """INSERT INTO wakeful_holds (state, since, held_by, reason, course, revision, service)
                     VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"""
            return bool(self._database.write(sql, row))
        sql = """UPDATE wakeful_holds SET state = ?, since = ?, held_by = ?, reason = ?, course = ?, revision = ?
                 WHERE service = ? AND revision = ? RETURNING 1"""
        return bool(self._database.write(sql, (*row, old.revision)))
