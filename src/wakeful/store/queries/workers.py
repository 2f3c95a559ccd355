"""Which workers are alive, and whose turn it is at a chore."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from itertools import islice

import msgspec

from wakeful.core.data.effects import STEP_QUEUE
from wakeful.store.base.sql import MICROSECOND, Database, json_list, micros, moment

MOST_WORKERS = 10_000
_ROWS_AT_ONCE = 1_000


class Workers:
    def __init__(self, database: Database, real_now: Callable[[], int]) -> None:
        self._database, self._real_now = database, real_now
        self._noted_handlers: set[str] = set()

    def announce(self, name: str, queues: Collection[str], duration: timedelta) -> None:
        sql = """INSERT INTO wakeful_workers VALUES (?, ?, ?)
                 ON CONFLICT (name) DO UPDATE SET alive_until = excluded.alive_until, queues = excluded.queues"""
        self._database.write(sql, (name, self._real_now() + duration // MICROSECOND, json_list(sorted(queues))))

    def leave(self, name: str) -> None:
        """Those that died without a word go too."""
        gone, arguments = "FROM wakeful_workers WHERE name = ? OR alive_until < ?", (name, self._real_now())
        self._database.write(f"DELETE FROM wakeful_worker_versions WHERE worker IN (SELECT name {gone})", arguments)
        self._database.write(f"DELETE {gone}", arguments)

    def note_versions(self, name: str, versions: Mapping[str, int]) -> None:
        """What that worker's program has deployed, by process."""
        sql = """INSERT INTO wakeful_worker_versions VALUES {}
                 ON CONFLICT (worker, process) DO UPDATE SET version = excluded.version"""
        remaining = iter(versions.items())
        while some := list(islice(remaining, _ROWS_AT_ONCE)):
            arguments = [each for pair in some for each in (name, *pair)]
            self._database.write(sql.format(", ".join(["(?, ?, ?)"] * len(some))), arguments)

    def note_handlers(self, names: Collection[str]) -> None:
        """Those that could stand for a bean's property are remembered, also for when their worker is down."""
        new = sorted(name for name in names if "." in name and name not in self._noted_handlers)
        for first in range(0, len(new), _ROWS_AT_ONCE):
            some = new[first : first + _ROWS_AT_ONCE]
            rows = ", ".join(["(?)"] * len(some))
            self._database.write(f"INSERT INTO wakeful_handlers VALUES {rows} ON CONFLICT DO NOTHING", some)
            self._noted_handlers.update(some)

    def has_had_handler(self, name: str) -> bool:
        return bool(self._database.query("SELECT 1 FROM wakeful_handlers WHERE name = ?", (name,)))

    def newest_deployed(self, process: str, but: Collection[str]) -> int:
        """The highest version that any other live worker has deployed, or else 0."""
        sql = """SELECT name, version FROM wakeful_workers CROSS JOIN wakeful_worker_versions
                 WHERE worker = name AND process = ? AND alive_until >= ? ORDER BY version DESC LIMIT ?"""
        rows = self._database.query(sql, (process, self._real_now(), len(but) + 1))
        return next((int(version) for name, version in rows if name not in but), 0)

    def alive(self) -> dict[str, list[str]]:
        """The queues that each serves."""
        sql = "SELECT name, queues FROM wakeful_workers WHERE alive_until >= ? ORDER BY name LIMIT ?"
        rows = self._database.query(sql, (self._real_now(), MOST_WORKERS))
        return {name: msgspec.json.decode(queues) for name, queues in rows}

    def count_engines(self) -> int:
        """Those that take steps and fire timers, which a stand-in for external workers does not."""
        return sum(STEP_QUEUE in queues for queues in self.alive().values())

    def served_queues(self) -> set[str]:
        return {queue for queues in self.alive().values() for queue in queues}

    def take_turn(self, chore: str, now: datetime, every: timedelta) -> tuple[bool, datetime]:
        """Whether the chore is the caller's to do now, and when it is next due."""
        for (due,) in self._database.query("SELECT due_at FROM wakeful_chores WHERE name = ?", (chore,)):
            # A time further off was set by another clock, or for a longer interval.
            if now < moment(due) <= now + 2 * every:
                return False, moment(due)
        sql = """INSERT INTO wakeful_chores AS chore VALUES (?, ?)
                 ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at
                 WHERE chore.due_at <= ? OR chore.due_at > ? RETURNING 1"""
        rows = self._database.write(sql, (chore, micros(now + every), micros(now), micros(now + 2 * every)))
        return bool(rows), now + every
