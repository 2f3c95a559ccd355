"""The services whose calls are held."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from wakeful.store.sql import Database, moment

MOST_HOLDS = 10_000


class StoredHold(Struct, frozen=True):
    service: str
    state: Literal["held", "releasing"]
    since: datetime
    held_by: str | None
    """None if the engine has held it by itself."""
    reason: str


class Holds:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[StoredHold]:
        sql = "SELECT service, state, since, held_by, reason FROM wakeful_holds ORDER BY service LIMIT ?"
        rows = self._database.query(sql, (MOST_HOLDS,))
        return [StoredHold(service, state, moment(since), *rest) for service, state, since, *rest in rows]
