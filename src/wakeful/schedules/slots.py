"""One turn of a scheduler: which of the slots that are due start a run, which wait, and which are skipped."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice, takewhile

from msgspec.structs import replace

from wakeful.core.data.effects import ScheduleUpdate
from wakeful.core.data.state import Status
from wakeful.core.kernel.context import MAX_STATUSES, Context, lookups_of
from wakeful.errors import Fault, UnreadableState
from wakeful.reserved_names import JOB
from wakeful.runtime.base.job_functions import run_variables
from wakeful.schedules.record import Due, Entry, Record, as_value, pack, unpack

REQUEST_MESSAGE = "wakeful.schedule"
"""The message that a scheduler listens for, with its schedule's name as the key."""

LATE = timedelta(minutes=1)
"""Under the policy `skip`, a slot that is later than this has been missed."""
LOOK_AGAIN = timedelta(minutes=1)
"""A run that ends says so. One that suspends does not, so a queue is also looked at this often."""
ASK_AGAIN = timedelta(minutes=15)
MAX_QUEUED, MAX_RUNS = 100, MAX_STATUSES
SUCCESSOR_BATCH, MAX_SUCCESSORS_CANCELLED = 2_000, 100_000
"""Successors of runs that re-invoke themselves."""
SLOT_BATCH = 2_000
LOGGED_SINGLY = 100

ABORTED = "the schedule was aborted"
MISSED = "it was missed"
OVERLAPS = "an earlier run was still going"
QUEUE_FULL = f"{MAX_QUEUED} slots were queued already"


class Turn:
    def __init__(self, ctx: Context, record: Record, read: bytes = b"") -> None:
        """`read` is the stored record. It names the run that was resumed last, which `record` may have dropped."""
        self.record, self.now, self._ctx, self._read = record, ctx.now, ctx, read
        self._entries: dict[int, bytes] = {}
        self._is_busy: bool | None = None
        with suppress(UnreadableState):  # The scheduler's next write replaces a damaged record.
            if read and (stored := unpack(read, Record)).resumes > record.resumes:
                record.resumes = stored.resumes
                self.add_run(stored.runs[-1])

    def store(self, deletes: bool = False) -> None:
        """In the step's own commit, with the runs that it starts. That is why no slot is doubled or dropped."""
        record, ctx = self.record, self._ctx
        if deletes or as_value(record) != ctx.variables.get("record"):
            record.revision += 1
            ctx.variables["record"] = as_value(record)
            ctx.asked.schedules.append(self.update(deletes))

    def update(self, deletes: bool = False) -> ScheduleUpdate:
        record, data = self.record, None if deletes else pack(self.record)
        owner = record.plan.target if record.plan.start_event else ""
        return ScheduleUpdate(record.name, record.revision, owner, data, self._entries, self._read)

    def wake_at(self) -> datetime | None:
        record = self.record
        if record.state == "aborted":
            return None
        is_full = record.plan.missed == "all" and len(record.queue) >= MAX_QUEUED
        slot = record.next_slot if record.ask_after else record.late_slot or record.next_slot
        slot = None if is_full or record.state == "paused" else slot
        look_at = self.now + LOOK_AGAIN if self._startable() or record.has_successors else None
        # A date is still wanted if an operator has skipped the asking.
        ask_at = self.now + ASK_AGAIN if record.state == "active" and record.ask_after else None
        return min(filter(None, (slot, look_at, ask_at)), default=None)

    def take_due_slots(self, is_last_turn: bool = False) -> None:
        """A last turn is one before the timing changes or a pause begins."""
        record, plan = self.record, self.record.plan
        if record.state != "active":
            return
        # Under `all` none is dropped for want of room: the rest stay due.
        due = self._advance(MAX_QUEUED - len(record.queue) if plan.missed == "all" else SLOT_BATCH)
        if not due:
            return
        is_late = self.now - due[0] > LATE
        if record.ask_after and plan.missed != "all" and self.now - due[-1] > LATE and not is_last_turn:
            record.late_slot = due.pop()
            self.skip(due, MISSED)
            return
        oldest = self.now - window if (window := plan.window or (plan.missed == "skip" and LATE)) else None
        is_behind = record.next_slot is not None and record.next_slot <= self.now
        wanted = due if plan.missed == "all" else [] if is_behind else due[-1:]
        wanted = [slot for slot in wanted if oldest is None or slot >= oldest]
        self.skip(due[: len(due) - len(wanted)], MISSED)
        if wanted and ((is_late and not record.is_lagging) or not (record.queue or self.has_a_run())):
            record.idle_at = self.now
            if plan.overlap == "skip" and plan.missed != "all":
                # Only the latest waits, however often the workers stop during one run.
                self.skip([each.slot for each in record.queue if not each.asked_by], OVERLAPS)
                record.queue = [each for each in record.queue if each.asked_by]
        for slot in wanted:
            # Slots that are caught up together do not count as overlapping one another.
            self._admit(Due(slot), overlaps=record.idle_at is None or slot > record.idle_at)
        record.is_lagging = is_late and (record.is_lagging or len(record.queue) >= MAX_QUEUED)

    def run_now(self, user: str, request: str) -> None:
        due = Due(self.now, user, request)
        if self.record.state == "aborted":
            self._log_due(due, reason=ABORTED)
        else:
            self._admit(due, overlaps=bool(self._startable()) or self.has_a_run())

    def start_queued(self) -> None:
        record = self.record
        if record.has_successors:
            self.has_a_run()
        while (due := self._startable()) and (not self.has_a_run() or record.plan.overlap == "allow"):
            record.queue.remove(due)
            if record.plan.window and not due.asked_by and due.slot < self.now - record.plan.window:
                self.skip([due.slot], MISSED)
            else:
                self._start(due)

    def pass_over(self, reason: str) -> None:
        """Skip all that is due."""
        record = self.record
        due = self._advance(SLOT_BATCH)
        if record.next_slot and record.next_slot <= self.now:
            record.next_slot = record.plan.timing.after(self.now, record.anchor)
            reason = f"{reason}; so were the later ones up to now, which are not counted"
        if record.ask_after:
            record.ask_after = max(record.ask_after, self.now)
            reason = f"{reason}; the service is not asked for later dates up to now"
        self.skip(due, reason)

    def cancel_runs(self, user: str) -> None:
        self._follow_runs(MAX_SUCCESSORS_CANCELLED)
        for id in self.record.runs:
            self._ctx.cancel(id, user=user)

    def skip(self, slots: Sequence[datetime], reason: str) -> None:
        if len(slots) > LOGGED_SINGLY:
            self._log(Entry(slots[0], self.now, reason=reason, count=len(slots), until=slots[-1]))
        else:
            for slot in slots:
                self._log(Entry(slot, self.now, reason=reason))

    def _advance(self, most: int) -> list[datetime]:
        record, timing = self.record, self.record.plan.timing
        slots = timing.slots(record.next_slot, record.anchor)
        due = list(islice(takewhile(lambda slot: slot <= self.now, slots), max(0, most)))
        if due:
            record.last_slot, record.next_slot = due[-1], timing.after(due[-1], record.anchor)
            if timing.service:
                record.ask_after = due[-1]
        late, record.late_slot = record.late_slot, None
        return [late, *due] if late else due

    def _startable(self) -> Due | None:
        """During a pause, only what somebody has asked for."""
        return next((due for due in self.record.queue if due.asked_by or self.record.state == "active"), None)

    def _admit(self, due: Due, overlaps: bool) -> None:
        record = self.record
        if overlaps and record.plan.overlap == "skip":
            self._log_due(due, reason=OVERLAPS)
        elif len(record.queue) >= MAX_QUEUED:
            self._log_due(due, reason=QUEUE_FULL)
        else:
            record.queue.append(due)

    def add_run(self, id: str) -> None:
        self.record.runs = [*(run for run in self.record.runs if run != id), id][-MAX_RUNS:]

    def has_a_run(self) -> bool:
        """A suspended one does not count, or a failing target would stop its schedule."""
        if self._is_busy is None:
            self._is_busy = self._follow_runs(SUCCESSOR_BATCH)
        return self._is_busy

    def _follow_runs(self, most: int) -> bool:
        """Keeps the live runs, or their latest successors. True if one is active, or has successors still unread."""
        record, unread = self.record, self.record.runs
        live: dict[str, Status] = {}
        has_moved = False
        while unread and most > 0:
            statuses = self._ctx.statuses(unread)
            live |= {id: statuses[id] for id in unread if statuses.get(id) in (Status.ACTIVE, Status.SUSPENDED)}
            completed = [id for id in unread if statuses.get(id) is Status.COMPLETED]
            unread = list(lookups_of(self._ctx).successors(completed).values())
            has_moved, most = has_moved or bool(unread), most - len(unread)
        record.runs = [*live, *unread]
        record.has_successors = bool(record.runs) and (has_moved or record.has_successors)
        return bool(unread) or Status.ACTIVE in live.values()

    def _start(self, due: Due) -> None:
        record, plan, ctx = self.record, self.record.plan, self._ctx
        if plan.target.startswith(JOB):
            variables = run_variables(plan.variables, due.asked_by or plan.user, due.slot, record.name)
            variables |= {"asked_by": due.asked_by, "overlap": plan.overlap}
        else:
            variables = plan.variables | {"slot": due.slot, "schedule": record.name}
        is_awaited = plan.overlap == "queue" or (plan.overlap == "skip" and plan.missed == "all")
        on_end = REQUEST_MESSAGE if is_awaited else None
        try:
            id = ctx.start(plan.target, variables, key=plan.key, at=plan.start_event, on_end=on_end)
        except Fault as fault:
            self._log_due(due, reason=fault.message, has_failed=True)
            return
        if id in record.runs or not any(new.id == id for new in ctx.asked.new_instances):
            self._log_due(due, reason=f"its target is a singleton, and {id} was running")
            return
        if plan.overlap != "allow" and not plan.target.startswith(JOB):  # A job's runs take turns by a lock.
            new = ctx.asked.new_instances[-1]
            new.begin = replace(new.begin, schedule=record.name)
        self.add_run(id)
        self._is_busy = True
        self._log_due(due, id)

    def _log_due(self, due: Due, id: str | None = None, reason: str | None = None, has_failed: bool = False) -> None:
        self._log(Entry(due.slot, self.now, id, reason, has_failed, due.asked_by, request=due.request))

    def _log(self, entry: Entry) -> None:
        self.record.entries += 1
        self._entries[self.record.entries] = pack(entry)
