"""The watchdog's lap, its alerts, and how far each destination has been told of them."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from wakeful.store.sql import Database, Query, Row, json_list, micros, moment

KEPT_FOR = timedelta(days=14)
"""How long a cleared alert stays, for a destination that is down."""
STILL_NEWS = timedelta(hours=1)
"""A destination that knows nothing of an alert is still told for so long after it has cleared."""
MOST_ROWS = 1_000

_COLUMNS = "id, cause, kind, title, body, opened_at, cleared_at"
_UNKNOWN_TO = """
    FROM wakeful_alerts WHERE (cleared_at IS NULL OR cleared_at > ?)
        AND NOT EXISTS (SELECT 1 FROM wakeful_deliveries WHERE destination = ? AND alert = id)"""
_OWED = "FROM wakeful_deliveries JOIN wakeful_alerts ON id = alert WHERE sent < notices"
_ONE = "WHERE destination = ? AND alert = ? AND sent = ?"


class Lap(Struct, frozen=True):
    serial: int = 0
    reached: str = ""
    """The last instance that was examined."""
    goal: str = ""
    """The newest when the lap began. Later ones are left for the next lap, or a busy engine would never end this."""
    causes: frozenset[str] = frozenset()


class NewAlert(Struct, frozen=True):
    cause: str
    kind: str
    title: str
    body: str


class StoredAlert(Struct, frozen=True):
    id: int
    cause: str
    kind: str
    title: str
    body: str
    opened_at: datetime
    cleared_at: datetime | None


class Delivery(Struct, frozen=True):
    """The next notice that a destination is owed of an alert."""

    destination: str
    alert: StoredAlert
    sent: int
    tries: int
    due: datetime
    error: str | None

    @property
    def key(self) -> tuple[str, int, int]:
        return self.destination, self.alert.id, self.sent


class Alerts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def standing(self) -> tuple[Lap, list[StoredAlert]]:
        """With the open alerts."""
        sql = f"SELECT {_COLUMNS} FROM wakeful_alerts WHERE cleared_at IS NULL LIMIT ?"
        # The lap goes first: if a turn is stored in between, its serial is out of date and `conclude` refuses.
        return _lap(self._database.query), [_alert(row) for row in self._database.query(sql, (MOST_ROWS,))]

    def conclude(
        self, lap: Lap, opened: Sequence[NewAlert], cleared: Collection[int], closed: Collection[int], now: datetime
    ) -> bool:
        """Store a turn, unless another has been stored since `lap.serial` was read. `closed` end with no notice."""
        with self._database.alone() as query:
            if _lap(query).serial != lap.serial:
                return False
            query("DELETE FROM wakeful_lap", ())
            row = (lap.serial + len(opened) + 1, lap.reached, lap.goal, json_list(sorted(lap.causes)))
            query("INSERT INTO wakeful_lap VALUES (?, ?, ?, ?)", row)
            for id, new in enumerate(opened, lap.serial + 1):
                facts = (id, new.cause, new.kind, new.title, new.body, micros(now))
                query("INSERT INTO wakeful_alerts VALUES (?, ?, ?, ?, ?, ?, NULL, 1)", facts)
            for id in (*cleared, *closed):
                sql = "UPDATE wakeful_alerts SET cleared_at = ?, notices = ? WHERE id = ?"
                query(sql, (micros(now), 2 if id in cleared else 1, id))
            old = "SELECT id FROM wakeful_alerts WHERE cleared_at < ? ORDER BY cleared_at, id LIMIT ?"
            for table, column in (("wakeful_deliveries", "alert"), ("wakeful_alerts", "id")):
                query(f"DELETE FROM {table} WHERE {column} IN ({old})", (micros(now - KEPT_FOR), MOST_ROWS))
        return True

    def enlist(self, destination: str, now: datetime) -> None:
        """Note what it is owed. Whoever stored those alerts may not have had this destination."""
        arguments = (micros(now - STILL_NEWS), destination)
        if self._database.query(f"SELECT 1 {_UNKNOWN_TO} LIMIT 1", arguments):
            sql = f"""INSERT INTO wakeful_deliveries (destination, alert) SELECT ?, id {_UNKNOWN_TO}
                      ON CONFLICT DO NOTHING"""
            self._database.write(sql, (destination, *arguments))

    def owed(self, destination: str) -> list[Delivery]:
        """Oldest first."""
        sql = f"SELECT sent, tries, due_at, error, {_COLUMNS} {_OWED} AND destination = ? ORDER BY alert LIMIT ?"
        return [
            Delivery(destination, _alert(tuple(alert)), sent, tries, moment(due), error)
            for sent, tries, due, error, *alert in self._database.query(sql, (destination, MOST_ROWS))
        ]

    def claim(self, delivery: Delivery, real_now: int, until: int) -> bool:
        sql = f"UPDATE wakeful_deliveries SET busy_until = ? {_ONE} AND tries = ? AND busy_until < ? RETURNING 1"
        return bool(self._database.write(sql, (until, *delivery.key, delivery.tries, real_now)))

    def note_sent(self, delivery: Delivery) -> None:
        changes = "sent = sent + 1, tries = 0, due_at = 0, busy_until = 0, error = NULL"
        self._database.write(f"UPDATE wakeful_deliveries SET {changes} {_ONE}", delivery.key)

    def note_failure(self, delivery: Delivery, error: str, due: datetime) -> None:
        changes = "tries = tries + 1, due_at = ?, busy_until = 0, error = ?"
        self._database.write(f"UPDATE wakeful_deliveries SET {changes} {_ONE}", (micros(due), error, *delivery.key))


def _lap(query: Query) -> Lap:
    for serial, reached, goal, causes in query("SELECT serial, reached, goal, causes FROM wakeful_lap", ()):
        return Lap(serial, reached, goal, frozenset(msgspec.json.decode(causes)))
    return Lap()


def _alert(row: Row) -> StoredAlert:
    id, cause, kind, title, body, opened_at, cleared_at = row
    cleared = None if cleared_at is None else moment(cleared_at)
    return StoredAlert(id, cause, kind, title, body, moment(opened_at), cleared)
