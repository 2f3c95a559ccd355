"""Schedules and their slots, which only their schedulers' steps write; the definitions and the locks of jobs."""

from msgspec import Struct

from wakeful.core.data.effects import ScheduleUpdate
from wakeful.store.base.sql import Rows
from wakeful.store.base.table import Table

SLOTS_KEPT = 1_000
"""For each schedule."""


class StoredSchedule(Struct, frozen=True):
    name: str
    record: bytes


class StoredJobDefinition(Struct, frozen=True):
    name: str
    definition: bytes


def add_rows(rows: Rows, id: str, update: ScheduleUpdate) -> None:
    """Two runs of a scheduler may share a commit, so a store applies `schedules` in the order of their revisions."""
    outdated = max(update.slots, default=0) - SLOTS_KEPT
    rows["schedules"].append((id, update.revision, update.name, update.owner, update.record, outdated))
    # A resumed run or another scheduler may have written the record since it was read. All writers take this lock.
    rows["locks"].append((id, f"schedule {update.name}"))
    rows["schedule_records"].append((id, update.name, update.read))
    for number, entry in update.slots.items():
        rows["slots"].append((id, update.name, number, entry))


class Schedules(Table):
    def record(self, name: str) -> bytes | None:
        return self._bytes("SELECT record FROM wakeful_schedules WHERE name = ?", name)

    def page(self, after: str, limit: int) -> list[StoredSchedule]:
        sql = "SELECT name, record FROM wakeful_schedules WHERE name > ? ORDER BY name LIMIT ?"
        return self._all(StoredSchedule, sql, after, limit)

    def owned_by(self, process: str, limit: int) -> list[StoredSchedule]:
        sql = "SELECT name, record FROM wakeful_schedules WHERE owner = ? ORDER BY name LIMIT ?"
        return self._all(StoredSchedule, sql, process, limit)

    def slots(self, name: str, limit: int) -> list[bytes]:
        """Newest first."""
        sql = "SELECT entry FROM wakeful_slots WHERE schedule = ? ORDER BY number DESC LIMIT ?"
        return self._column(sql, name, limit)

    def lock(self, name: str, instance_id: str, fence: int) -> bool:
        """False if another run of the schedule has the lock, and still has the lease under which it took it."""
        row = (name, instance_id, fence)
        take = "INSERT INTO wakeful_running_jobs VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        free = """DELETE FROM wakeful_running_jobs AS run WHERE schedule = ? AND (instance_id = ? OR NOT EXISTS (
                      SELECT 1 FROM wakeful_work WHERE instance_id = run.instance_id AND fence = run.fence))"""
        return bool(self._changes(take, *row) or (self._changes(free, *row[:2]) and self._changes(take, *row)))

    def unlock(self, name: str, instance_id: str, fence: int) -> None:
        sql = "DELETE FROM wakeful_running_jobs WHERE schedule = ? AND instance_id = ? AND fence = ?"
        self._write(sql, name, instance_id, fence)

    def define_job(self, name: str, definition: bytes) -> None:
        sql = """INSERT INTO wakeful_job_definitions VALUES (?, ?)
                 ON CONFLICT (name) DO UPDATE SET definition = excluded.definition"""
        self._write(sql, name, definition)

    def job_definition(self, name: str) -> bytes | None:
        return self._bytes("SELECT definition FROM wakeful_job_definitions WHERE name = ?", name)

    def job_definitions(self, after: str, limit: int) -> list[StoredJobDefinition]:
        sql = "SELECT name, definition FROM wakeful_job_definitions WHERE name > ? ORDER BY name LIMIT ?"
        return self._all(StoredJobDefinition, sql, after, limit)
