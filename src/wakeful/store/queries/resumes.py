"""Jobs and their blocks."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import islice

from msgspec import Struct

from wakeful.store.base.sql import LISTED, Database, Row, for_rows, json_list, micros, moment
from wakeful.store.queries import internal_queues
from wakeful.store.queries.internal_queues import BusMessage

CODES = ("ok", "skipped", "failed_again", "not_sent", "unknown")
"""The columns that count a block's results, in the order of their return codes."""
ROWS_AT_ONCE = 256
FORGOTTEN_AT_ONCE = 2_000

_JOB = "id, started_at, deadline, ended_at, backlog, cancelled_by, plan, run_id"
_BLOCK = "number, begun, revision, refusal, results, items"
_IS_OPEN = "job_id = ? AND unanswered > 0"


class StoredJob(Struct, frozen=True):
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


class Tally(Struct, frozen=True):
    unanswered: int
    by_code: tuple[int, ...]
    sent: int
    received: int


def receipt_prefix(job_id: str) -> str:
    return f"resume\n{job_id}\n"


def block_owner(job_id: str, number: int) -> str:
    return f"{job_id}-{number}"


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, job: StoredJob, kept_until: datetime, blocks: Iterable[tuple[int, bytes, BusMessage]], runs: str | None
    ) -> None:
        """Each block is its size, its items and its trigger. All are stored, or none. `runs` is an earlier job."""
        times = micros(job.started_at), micros(job.deadline), micros(kept_until)
        numbered = enumerate(blocks)
        with self._database.alone() as query:
            sql = "INSERT INTO wakeful_jobs (id, started_at, deadline, kept_until, plan) VALUES (?, ?, ?, ?, ?)"
            query(sql, (job.id, *times, job.plan))
            if runs:
                query("UPDATE wakeful_jobs SET run_id = ? WHERE id = ?", (job.id, runs))
            while some := list(islice(numbered, ROWS_AT_ONCE)):
                rows = [(job.id, number, size, items) for number, (size, items, _) in some]
                for_rows(query, "INSERT INTO wakeful_job_blocks (job_id, number, unanswered, items) {rows}", rows)
                internal_queues.add(query, [trigger for _, (_, _, trigger) in some])

    def send(self, message: BusMessage) -> None:
        internal_queues.add(self._database.write, [message])

    def one(self, id: str) -> StoredJob | None:
        return next(map(_job, self._database.query(f"SELECT {_JOB} FROM wakeful_jobs WHERE id = ?", (id,))), None)

    def before(self, id: str, limit: int) -> list[StoredJob]:
        """Newest first."""
        sql = f"SELECT {_JOB} FROM wakeful_jobs WHERE id < ? ORDER BY id DESC LIMIT ?"
        return list(map(_job, self._database.query(sql, (id, limit))))

    def tally(self, id: str) -> Tally:
        sums = ("unanswered", *CODES, "CASE WHEN refusal IS NULL THEN 1 END", "revision")
        sql = (
            f"SELECT {', '.join(f'coalesce(sum({each}), 0)' for each in sums)} FROM wakeful_job_blocks WHERE job_id = ?"
        )
        ((unanswered, *by_code, sent, used),) = self._database.query(sql, (id,))
        sql = "SELECT count(*) FROM wakeful_job_strays WHERE job_id = ? AND is_whole"
        return Tally(unanswered, tuple(by_code), sent, used + self._database.query(sql, (id,))[0][0])

    def blocks(self, id: str, first: int, limit: int) -> list[StoredBlock]:
        sql = f"SELECT {_BLOCK} FROM wakeful_job_blocks WHERE job_id = ? AND number >= ? ORDER BY number LIMIT ?"
        return [StoredBlock(*row) for row in self._database.query(sql, (id, first, limit))]

    def open_blocks(self, id: str, limit: int) -> list[int]:
        sql = f"SELECT number FROM wakeful_job_blocks WHERE {_IS_OPEN} ORDER BY number LIMIT ?"
        return [number for (number,) in self._database.query(sql, (id, limit))]

    def begin(self, id: str, number: int) -> StoredBlock | None:
        """None if all of it is answered or refused. From now on it cannot be refused."""
        sql = f"UPDATE wakeful_job_blocks SET begun = begun + 1 WHERE {_IS_OPEN} AND number = ? RETURNING {_BLOCK}"
        return next((StoredBlock(*row) for row in self._database.write(sql, (id, number))), None)

    def refuse(self, id: str, numbers: range, reason: str) -> None:
        """Those of these blocks that no worker has begun."""
        sql = f"""UPDATE wakeful_job_blocks SET refusal = ?, not_sent = not_sent + unanswered, unanswered = 0
                  WHERE {_IS_OPEN} AND begun = 0 AND number >= ? AND number < ?"""
        self._database.write(sql, (reason, id, numbers.start, numbers.stop))

    def answer(self, id: str, block: StoredBlock, results: bytes, added: Sequence[int]) -> bool:
        """`added` counts the new results by their code. False if the block has changed since it was read."""
        counts = ", ".join(f"{name} = {name} + ?" for name in CODES)
        sql = f"""UPDATE wakeful_job_blocks
                  SET revision = revision + 1, results = ?, unanswered = unanswered - ?, {counts}
                  WHERE {_IS_OPEN} AND number = ? AND revision = ? RETURNING 1"""
        return bool(self._database.write(sql, (results, sum(added), *added, id, block.number, block.revision)))

    def add_strays(self, id: str, message_id: str, results: bytes, is_whole: bool) -> None:
        sql = "INSERT INTO wakeful_job_strays VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self._database.write(sql, (id, message_id, is_whole, results))

    def strays(self, id: str, after: str, limit: int) -> list[tuple[str, bytes]]:
        sql = (
            "SELECT message_id, results FROM wakeful_job_strays WHERE job_id = ? AND message_id > ? ORDER BY 1 LIMIT ?"
        )
        return self._database.query(sql, (id, after, limit))

    def end(self, id: str, now: datetime, backlog: int) -> None:
        sql = "UPDATE wakeful_jobs SET ended_at = ?, backlog = ? WHERE id = ? AND ended_at IS NULL"
        self._database.write(sql, (micros(now), backlog, id))

    def cancel(self, id: str, user: str) -> None:
        self._database.write(
            "UPDATE wakeful_jobs SET cancelled_by = ? WHERE id = ? AND cancelled_by IS NULL", (user, id)
        )

    def take_slot(self, id: str, real_now: int, duration: int) -> int:
        """Reserves so many microseconds of the job's rate, and gives the real time at which they begin."""
        sql = """UPDATE wakeful_jobs SET next_slot = CASE WHEN next_slot > ? THEN next_slot ELSE ? END + ?
                 WHERE id = ? RETURNING next_slot"""
        rows = self._database.write(sql, (real_now, real_now, duration, id))
        return int(rows[0][0]) - duration if rows else real_now

    def with_work(self, owners: Collection[str], queues: Collection[str], now: datetime) -> set[str]:
        """Those with work in these queues that is due or under way."""
        sql = f"""SELECT instance_id FROM wakeful_work
                  WHERE instance_id {LISTED} AND queue || '' {LISTED} AND due_at + 0 <= ?"""
        return {id for (id,) in self._database.query(sql, (json_list(owners), json_list(queues), micros(now)))}

    def overdue(self, now: datetime, limit: int) -> list[StoredJob]:
        sql = f"SELECT {_JOB} FROM wakeful_jobs WHERE ended_at IS NULL AND deadline <= ? LIMIT ?"
        return list(map(_job, self._database.query(sql, (micros(now), limit))))

    def forget_some(self, now: datetime) -> bool:
        """One short batch of the oldest job that has outlived its retention. False if there is none."""
        sql = "SELECT id FROM wakeful_jobs WHERE kept_until <= ? ORDER BY kept_until LIMIT 1"
        for (id,) in self._database.query(sql, (micros(now),)):
            for table, key, column, prefix, most in (
                ("work", "instance_id, number", "instance_id", f"{id}-", FORGOTTEN_AT_ONCE),
                ("job_blocks", "job_id, number", "job_id", id, ROWS_AT_ONCE),
                ("job_strays", "job_id, message_id", "job_id", id, ROWS_AT_ONCE),
                ("receipts", "key", "key", receipt_prefix(id), FORGOTTEN_AT_ONCE),
            ):
                some = f"SELECT {key} FROM wakeful_{table} WHERE {column} >= ? AND {column} < ? LIMIT ?"
                arguments = (prefix, f"{prefix}~", most)
                if self._database.query(some, (*arguments[:2], 1)):
                    self._database.write(f"DELETE FROM wakeful_{table} WHERE ({key}) IN ({some})", arguments)
                    return True
            self._database.write("DELETE FROM wakeful_jobs WHERE id = ?", (id,))
            return True
        return False


def _job(row: Row) -> StoredJob:
    id, started_at, deadline, ended_at, *rest = row
    return StoredJob(id, moment(started_at), moment(deadline), None if ended_at is None else moment(ended_at), *rest)
