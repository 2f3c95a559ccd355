"""How much is waiting, and since when. Each statement follows an index and stops at a limit."""

from datetime import datetime

from msgspec import Struct

from wakeful.store.base.records import StoredIncident
from wakeful.store.base.sql import Database, micros, moment
from wakeful.store.queries import instances

MOST_QUEUES = 500
MOST_PROCESSES = 2_000
MOST_COUNTED = 20_000
"""Rows of one queue, or of incidents."""

_FREE = "FROM wakeful_work WHERE fence IS NULL AND due_at IS NOT NULL"
_READY = f"{_FREE} AND queue = queues.name AND due_at <= ? ORDER BY due_at"
# It jumps through the index from each queue to the next, over the timers that are not due.
_BACKLOGS = f"""
    WITH RECURSIVE queues (name, place) AS (
        SELECT (SELECT queue {_FREE} ORDER BY queue LIMIT 1), 1
        UNION ALL SELECT (SELECT queue {_FREE} AND queue > queues.name ORDER BY queue LIMIT 1), place + 1
        FROM queues WHERE name IS NOT NULL AND place < ?)
    SELECT name, (SELECT count(*) FROM (SELECT 1 {_READY} LIMIT ?) AS ready), (SELECT due_at {_READY} LIMIT 1)
    FROM queues WHERE name IS NOT NULL"""
_CAUSES = """
    SELECT cause, count(*), max(instance_id)
    FROM (SELECT cause, instance_id FROM wakeful_incidents ORDER BY instance_id DESC LIMIT ?) AS newest
    GROUP BY cause ORDER BY 2 DESC, 1"""
_SAMPLE = "SELECT * FROM wakeful_incidents WHERE instance_id = ? AND cause = ? LIMIT 1"
# With plain equalities, a planner may walk the ids of all instances instead of this process's index.
_OLDEST_RUNNING = """
    SELECT name, (
        SELECT CASE WHEN process = name AND status = 'active' THEN started_at END FROM wakeful_instances
        WHERE (process, status) >= (name, 'active') ORDER BY process, status, id LIMIT 1)
    FROM (SELECT DISTINCT name FROM wakeful_definitions ORDER BY name LIMIT ?) AS processes"""


class Backlog(Struct, frozen=True):
    ready: int
    """Work that is due, and that no worker holds."""
    since: datetime | None


class Gauges:
    def __init__(self, database: Database) -> None:
        self._database = database

    def backlogs(self, now: datetime, most: int | None = None) -> dict[str, Backlog]:
        rows = self._database.query(_BACKLOGS, (MOST_QUEUES, micros(now), most or MOST_COUNTED, micros(now)))
        return {queue: Backlog(ready, None if due is None else moment(due)) for queue, ready, due in rows}

    def incidents(self, most_causes: int) -> tuple[list[tuple[StoredIncident, int]], int]:
        """A sample and a count for each of the largest causes, and the count of all the others."""
        with self._database.reading() as query:
            causes = query(_CAUSES, (MOST_COUNTED,))
            largest = [
                (instances.incident(query(_SAMPLE, (id, cause))[0]), count) for cause, count, id in causes[:most_causes]
            ]
        return largest, sum(count for _, count, _ in causes[most_causes:])

    def oldest_running(self) -> dict[str, datetime | None]:
        """For each deployed process, when its oldest instance that has not ended was started."""
        rows = self._database.query(_OLDEST_RUNNING, (MOST_PROCESSES,))
        return {process: None if started is None else moment(started) for process, started in rows}
