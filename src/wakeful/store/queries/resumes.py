"""Resumes and their blocks. The tables call a resume a job."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import islice

from msgspec import Struct

from wakeful.store.base.sql import for_rows, micros
from wakeful.store.base.table import Table
from wakeful.store.queries import bus
from wakeful.store.queries.bus import BusMessage

CODES = ("ok", "skipped", "failed_again", "not_sent", "unknown")
"""The columns that count a block's results, in the order of their return codes."""
BLOCK_BATCH = 256
DELETE_BATCH = 2_000

_RESUME = "id, started_at, deadline, ended_at, backlog, cancelled_by, plan, run_id"
_BLOCK = "number, begun, revision, refusal, results, items"
_IS_OPEN = "job_id = ? AND unanswered > 0"


class StoredResume(Struct, frozen=True):
    id: str
    started_at: datetime
    deadline: datetime
    ended_at: datetime | None
    backlog: int | None
    cancelled_by: str | None
    plan: bytes
    run_id: str | None = None
    """The latest resume that was made from it."""


class StoredBlock(Struct, frozen=True):
    number: int
    begun: int
    """How often a worker has taken it up."""
    revision: int
    refusal: str | None
    """Why none of its items was sent."""
    results: bytes | None
    items: bytes


class ResumeCounts(Struct, frozen=True):
    unanswered: int
    by_code: tuple[int, ...]
    sent: int
    received: int


def idempotency_prefix(id: str) -> str:
    return f"resume\n{id}\n"


def block_owner(id: str, number: int) -> str:
    return f"{id}-{number}"


class Resumes(Table):
    def add(
        self,
        resume: StoredResume,
        kept_until: datetime,
        blocks: Iterable[tuple[int, bytes, BusMessage]],
        runs: str | None,
    ) -> None:
        """Each block is its size, its items and its trigger. All are stored, or none. `runs` is an earlier resume."""
        times = micros(resume.started_at), micros(resume.deadline), micros(kept_until)
        numbered = enumerate(blocks)
        with self._database.alone() as query:
            sql = "INSERT INTO wakeful_jobs (id, started_at, deadline, kept_until, plan) VALUES (?, ?, ?, ?, ?)"
            query(sql, (resume.id, *times, resume.plan))
            if runs:
                query("UPDATE wakeful_jobs SET run_id = ? WHERE id = ?", (resume.id, runs))
            while some := list(islice(numbered, BLOCK_BATCH)):
                rows = [(resume.id, number, size, items) for number, (size, items, _) in some]
                for_rows(query, "INSERT INTO wakeful_job_blocks (job_id, number, unanswered, items) {rows}", rows)
                bus.add(query, [trigger for _, (_, _, trigger) in some])

    def one(self, id: str) -> StoredResume | None:
        return self._one(StoredResume, f"SELECT {_RESUME} FROM wakeful_jobs WHERE id = ?", id)

    def before(self, id: str, limit: int) -> list[StoredResume]:
        """Newest first."""
        sql = f"SELECT {_RESUME} FROM wakeful_jobs WHERE id < ? ORDER BY id DESC LIMIT ?"
        return self._all(StoredResume, sql, id, limit)

    def counts(self, id: str) -> ResumeCounts:
        sums = ("unanswered", *CODES, "CASE WHEN refusal IS NULL THEN 1 END", "revision")
        totals = ", ".join(f"coalesce(sum({each}), 0)" for each in sums)
        sql = f"SELECT {totals} FROM wakeful_job_blocks WHERE job_id = ?"
        ((unanswered, *by_code, sent, used),) = self._rows(sql, id)
        sql = "SELECT count(*) FROM wakeful_job_strays WHERE job_id = ? AND is_whole"
        return ResumeCounts(unanswered, tuple(by_code), sent, used + self._value(sql, id))

    def blocks(self, id: str, first: int, limit: int) -> list[StoredBlock]:
        sql = f"SELECT {_BLOCK} FROM wakeful_job_blocks WHERE job_id = ? AND number >= ? ORDER BY number LIMIT ?"
        return self._all(StoredBlock, sql, id, first, limit)

    def open_blocks(self, id: str, limit: int) -> list[int]:
        sql = f"SELECT number FROM wakeful_job_blocks WHERE {_IS_OPEN} ORDER BY number LIMIT ?"
        return self._column(sql, id, limit)

    def begin(self, id: str, number: int) -> StoredBlock | None:
        """None if all of it is answered or refused. From now on it cannot be refused."""
        sql = f"UPDATE wakeful_job_blocks SET begun = begun + 1 WHERE {_IS_OPEN} AND number = ? RETURNING {_BLOCK}"
        return next((StoredBlock(*row) for row in self._write(sql, id, number)), None)

    def refuse(self, id: str, numbers: range, reason: str) -> None:
        """Those of these blocks that no worker has begun."""
        sql = f"""UPDATE wakeful_job_blocks SET refusal = ?, not_sent = not_sent + unanswered, unanswered = 0
                  WHERE {_IS_OPEN} AND begun = 0 AND number >= ? AND number < ?"""
        self._write(sql, reason, id, numbers.start, numbers.stop)

    def answer(self, id: str, block: StoredBlock, results: bytes, added: Sequence[int]) -> bool:
        """`added` counts the new results by their code. False if the block has changed since it was read."""
        counts = ", ".join(f"{name} = {name} + ?" for name in CODES)
        sql = f"""UPDATE wakeful_job_blocks
                  SET revision = revision + 1, results = ?, unanswered = unanswered - ?, {counts}
                  WHERE {_IS_OPEN} AND number = ? AND revision = ?"""
        return bool(self._changes(sql, results, sum(added), *added, id, block.number, block.revision))

    def add_unused_results(self, id: str, message_id: str, results: bytes, is_whole: bool) -> None:
        sql = "INSERT INTO wakeful_job_strays VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self._write(sql, id, message_id, is_whole, results)

    def unused_results(self, id: str, after: str, limit: int) -> list[tuple[str, bytes]]:
        sql = """SELECT message_id, results FROM wakeful_job_strays
                 WHERE job_id = ? AND message_id > ? ORDER BY 1 LIMIT ?"""
        return self._rows(sql, id, after, limit)

    def end(self, id: str, now: datetime, backlog: int) -> None:
        sql = "UPDATE wakeful_jobs SET ended_at = ?, backlog = ? WHERE id = ? AND ended_at IS NULL"
        self._write(sql, micros(now), backlog, id)

    def cancel(self, id: str, user: str) -> None:
        self._write("UPDATE wakeful_jobs SET cancelled_by = ? WHERE id = ? AND cancelled_by IS NULL", user, id)

    def take_slot(self, id: str, real_now: int, duration: int) -> int:
        """Reserves so many microseconds of the resume's rate, and gives the real time at which they begin."""
        sql = """UPDATE wakeful_jobs SET next_slot = CASE WHEN next_slot > ? THEN next_slot ELSE ? END + ?
                 WHERE id = ? RETURNING next_slot"""
        rows = self._write(sql, real_now, real_now, duration, id)
        return int(rows[0][0]) - duration if rows else real_now

    def overdue(self, now: datetime, limit: int) -> list[StoredResume]:
        sql = f"SELECT {_RESUME} FROM wakeful_jobs WHERE ended_at IS NULL AND deadline <= ? LIMIT ?"
        return self._all(StoredResume, sql, micros(now), limit)

    def forget_some(self, now: datetime) -> bool:
        """One short batch of the oldest resume that has outlived its retention. False if there is none."""
        sql = "SELECT id FROM wakeful_jobs WHERE kept_until <= ? ORDER BY kept_until LIMIT 1"
        for (id,) in self._rows(sql, micros(now)):
            for table, key, column, prefix, most in (
                ("work", "instance_id, number", "instance_id", f"{id}-", DELETE_BATCH),
                ("job_blocks", "job_id, number", "job_id", id, BLOCK_BATCH),
                ("job_strays", "job_id, message_id", "job_id", id, BLOCK_BATCH),
                ("receipts", "key", "key", idempotency_prefix(id), DELETE_BATCH),
            ):
                some = f"SELECT {key} FROM wakeful_{table} WHERE {column} >= ? AND {column} < ? LIMIT ?"
                arguments = (prefix, f"{prefix}~", most)
                if self._rows(some, *arguments[:2], 1):
                    self._write(f"DELETE FROM wakeful_{table} WHERE ({key}) IN ({some})", *arguments)
                    return True
            self._write("DELETE FROM wakeful_jobs WHERE id = ?", id)
            return True
        return False
