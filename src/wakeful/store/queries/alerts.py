"""How far the watchdog's scan has got, its alerts, and how far each destination has been told of them."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from wakeful.store.base.records import Head
from wakeful.store.base.sql import LISTED, Query, for_rows, json_list, micros, moment
from wakeful.store.base.table import Table, records

KEPT_FOR = timedelta(days=14)
"""How long a cleared alert stays, for a destination that is down."""
STILL_NEWS = timedelta(hours=1)
"""A destination that knows nothing of an alert is still told for so long after it has cleared."""
MAX_ROWS = 1_000

_COLUMNS = "id, cause, kind, title, body, opened_at, cleared_at, total, named"
_UNKNOWN_TO = """
    FROM wakeful_alerts WHERE (cleared_at IS NULL OR cleared_at > ?)
        AND NOT EXISTS (SELECT 1 FROM wakeful_deliveries WHERE destination = ? AND alert = id)"""
_OWED = "FROM wakeful_deliveries JOIN wakeful_alerts ON id = alert WHERE sent < notices"
_ONE = "WHERE destination = ? AND alert = ? AND sent = ?"


class ScanCursor(Struct, frozen=True):
    serial: int = 0
    reached: str = ""
    """The last instance that was examined."""
    goal: str = ""
    """The newest when the scan began. Later ones are left for the next scan, or a busy engine would never end this."""
    causes: frozenset[str] = frozenset()


class NewAlert(Struct, frozen=True):
    cause: str
    kind: str
    title: str
    body: str
    total: int = 1
    named: tuple[str, ...] = ()
    replaces: int | None = None
    """The open alert of its cause, which it tells again."""


class StoredAlert(Struct, frozen=True):
    id: int
    cause: str
    kind: str
    title: str
    body: str
    opened_at: datetime
    cleared_at: datetime | None
    total: int
    """The count that it has told of."""
    named: tuple[str, ...]
    """The last that it, or those that it has replaced, have told of."""


class PendingRepair(Struct, frozen=True):
    """One that was begun, and is in no alert yet."""

    instance_id: str
    revision: int
    noted_at: datetime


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


class Alerts(Table):
    def cursor_and_open(self) -> tuple[ScanCursor, list[StoredAlert]]:
        sql = f"SELECT {_COLUMNS} FROM wakeful_alerts WHERE cleared_at IS NULL LIMIT ?"
        # The cursor goes first: if a turn is stored in between, its serial is out of date and `conclude` refuses.
        return _cursor(self._database.query), self._all(StoredAlert, sql, MAX_ROWS)

    def conclude(
        self,
        cursor: ScanCursor,
        opened: Sequence[NewAlert],
        cleared: Collection[int],
        closed: Collection[int],
        now: datetime,
    ) -> bool:
        """Store a turn, unless another has been stored since `cursor.serial` was read. `closed` end with no notice."""
        with self._database.alone() as query:
            if _cursor(query).serial != cursor.serial:
                return False
            query("DELETE FROM wakeful_lap", ())
            row = (cursor.serial + len(opened) + 1, cursor.reached, cursor.goal, json_list(sorted(cursor.causes)))
            query("INSERT INTO wakeful_lap VALUES (?, ?, ?, ?)", row)
            for id, new in enumerate(opened, cursor.serial + 1):
                facts = (id, new.cause, new.kind, new.title, new.body, micros(now), new.total, json_list(new.named))
                query("INSERT INTO wakeful_alerts VALUES (?, ?, ?, ?, ?, ?, NULL, 1, ?, ?)", facts)
                if new.replaces:
                    # A destination that is down gets only the last.
                    query("DELETE FROM wakeful_deliveries WHERE alert = ?", (new.replaces,))
                    query("DELETE FROM wakeful_alerts WHERE id = ?", (new.replaces,))
            for id in (*cleared, *closed):
                sql = "UPDATE wakeful_alerts SET cleared_at = ?, notices = ? WHERE id = ?"
                query(sql, (micros(now), 2 if id in cleared else 1, id))
            old = "SELECT id FROM wakeful_alerts WHERE cleared_at < ? ORDER BY cleared_at, id LIMIT ?"
            for table, column in (("wakeful_deliveries", "alert"), ("wakeful_alerts", "id")):
                query(f"DELETE FROM {table} WHERE {column} IN ({old})", (micros(now - KEPT_FOR), MAX_ROWS))
        return True

    def lower_total(self, id: int, total: int) -> None:
        self._write("UPDATE wakeful_alerts SET total = ? WHERE id = ?", total, id)

    def note_repairs(self, heads: Sequence[Head], now: datetime) -> None:
        sql = "INSERT INTO wakeful_repairs {rows} ON CONFLICT DO NOTHING"
        for_rows(self._database.write, sql, [(head.id, head.revision, micros(now)) for head in heads])

    def repairs(self) -> list[PendingRepair]:
        return self._all(PendingRepair, "SELECT * FROM wakeful_repairs ORDER BY instance_id LIMIT ?", MAX_ROWS)

    def forget_repairs(self, ids: Collection[str]) -> None:
        self._write(f"DELETE FROM wakeful_repairs WHERE instance_id {LISTED}", json_list(ids))

    def add_deliveries(self, destination: str, now: datetime) -> None:
        """Note what it is owed. Whoever stored those alerts may not have had this destination."""
        arguments = (micros(now - STILL_NEWS), destination)
        if self._rows(f"SELECT 1 {_UNKNOWN_TO} LIMIT 1", *arguments):
            sql = f"""INSERT INTO wakeful_deliveries (destination, alert) SELECT ?, id {_UNKNOWN_TO}
                      ON CONFLICT DO NOTHING"""
            self._write(sql, destination, *arguments)

    def owed(self, destination: str) -> list[Delivery]:
        """Oldest first."""
        sql = f"SELECT sent, tries, due_at, error, {_COLUMNS} {_OWED} AND destination = ? ORDER BY alert LIMIT ?"
        return [
            Delivery(destination, records(StoredAlert, [alert])[0], sent, tries, moment(due), error)
            for sent, tries, due, error, *alert in self._rows(sql, destination, MAX_ROWS)
        ]

    def claim(self, delivery: Delivery, real_now: int, until: int) -> bool:
        sql = f"UPDATE wakeful_deliveries SET busy_until = ? {_ONE} AND tries = ? AND busy_until < ?"
        return bool(self._changes(sql, until, *delivery.key, delivery.tries, real_now))

    def note_sent(self, delivery: Delivery) -> None:
        changes = "sent = sent + 1, tries = 0, due_at = 0, busy_until = 0, error = NULL"
        self._write(f"UPDATE wakeful_deliveries SET {changes} {_ONE}", *delivery.key)

    def note_failure(self, delivery: Delivery, error: str, due: datetime) -> None:
        changes = "tries = tries + 1, due_at = ?, busy_until = 0, error = ?"
        self._write(f"UPDATE wakeful_deliveries SET {changes} {_ONE}", micros(due), error, *delivery.key)


def _cursor(query: Query) -> ScanCursor:
    rows = query("SELECT serial, reached, goal, causes FROM wakeful_lap", ())
    return records(ScanCursor, rows)[0] if rows else ScanCursor()
