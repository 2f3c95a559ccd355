"""The audit log. An entry is stored before its change is made, so no change can lack one."""

import logging
from dataclasses import dataclass
from datetime import datetime

from wakeful.engine import Engine
from wakeful.errors import OutcomeUnknown, StoreError
from wakeful.failure import storable
from wakeful.store.base.sql import moment
from wakeful.telemetry.redaction import hidden
from wakeful.values import MAX_NAME, as_key

log = logging.getLogger("wakeful")

DONE = "done"
MAX_DETAIL = 1_000
FORGET_EVERY = 100
"""Each so many entries, up to ten times as many expired ones go."""
_NEWEST = 2**62


@dataclass(frozen=True, slots=True)
class AuditEntry:
    id: int
    time: datetime
    author: str
    action: str
    target: str
    """The instance, job or name that it was about."""
    detail: str
    outcome: str | None
    """`done`, or the code of the error. None if it is under way, or its program died meanwhile."""


class AuditLog:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._stored = engine, engine.access.audit

    def begin(self, author: str | None, action: str, target: str) -> int:
        """With no author, it is the user of this program."""
        engine, now = self._engine, self._engine.queries.now()
        id = self._stored.begin(now, engine.access.author(author), action, _text(target, MAX_NAME))
        if id % FORGET_EVERY == 0:
            self._stored.forget(now - engine.settings.server.audit_retention, 10 * FORGET_EVERY)
        return id

    def conclude(self, id: int, target: str, detail: str = "", outcome: str = DONE) -> None:
        """The change stands whether or not this is stored, so its caller must not be told of a failure."""
        try:
            self._stored.conclude(id, _text(target, MAX_NAME), _text(detail, MAX_DETAIL), outcome)
        except (StoreError, OutcomeUnknown) as error:
            log.error("audit entry %d lacks its outcome, which is %s: %s", id, outcome, error)

    def entries(
        self, *, author: str | None = None, target: str | None = None, before: int | None = None, limit: int = 100
    ) -> list[AuditEntry]:
        """Newest first."""
        rows = self._stored.page(
            as_key(author, "author"), as_key(target, "target"), min(before or _NEWEST, _NEWEST), limit
        )
        return [AuditEntry(id, moment(time), *rest) for id, time, *rest in rows]


def _text(text: str, max_length: int) -> str:
    return storable(hidden(text))[:max_length]
