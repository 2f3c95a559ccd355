"""The services whose calls are held, and those whose failures may come to that."""

from datetime import datetime
from secrets import randbits
from typing import Literal

import msgspec
from msgspec import Struct, field

from wakeful.store.base.sql import micros
from wakeful.store.base.table import Table

MAX_BREAKERS = 10_000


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


class OutageState(Struct, omit_defaults=True):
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


class Breaker(Struct):
    """A service's circuit breaker. One that is well has none."""

    service: str
    state: Literal["open", "held", "releasing"]
    """`open` lets calls through, and counts their failures."""
    since: datetime
    held_by: str | None = None
    """None if the engine has held it by itself."""
    reason: str = ""
    outage: OutageState = field(default_factory=OutageState)
    revision: int = 0
    """Random, so that a breaker that has gone and come back is not taken for the old one."""


class Breakers(Table):
    def holds(self) -> list[Breaker]:
        return [breaker for breaker in self.all().values() if breaker.state != "open"]

    def all(self) -> dict[str, Breaker]:
        sql = "SELECT service, state, since, held_by, reason, course, revision FROM wakeful_holds ORDER BY 1 LIMIT ?"
        return {breaker.service: breaker for breaker in self._all(Breaker, sql, MAX_BREAKERS)}

    def swap(self, old: Breaker | None, new: Breaker | None) -> bool:
        """False, with nothing changed, if another program has changed the breaker since `old` was read."""
        if new is None:
            sql = "DELETE FROM wakeful_holds WHERE service = ? AND revision = ?"
            return old is None or bool(self._changes(sql, old.service, old.revision))
        new.revision = randbits(63)
        outage = msgspec.json.encode(new.outage).decode()
        row = (new.state, micros(new.since), new.held_by, new.reason, outage, new.revision, new.service)
        if old is None:
            sql = """INSERT INTO wakeful_holds (state, since, held_by, reason, course, revision, service)
                     VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
            return bool(self._changes(sql, *row))
        sql = """UPDATE wakeful_holds SET state = ?, since = ?, held_by = ?, reason = ?, course = ?, revision = ?
                 WHERE service = ? AND revision = ?"""
        return bool(self._changes(sql, *row, old.revision))
