"""Continues parked instances in place, and follows each until it is known how it went."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from wakeful.core import inputs
from wakeful.core.effects import WorkKind
from wakeful.core.state import Status
from wakeful.errors import OutcomeUnknown, StoreError, UnknownInstance
from wakeful.recovery.families import Families
from wakeful.recovery.report import ResumeReport
from wakeful.runtime.commands import Command
from wakeful.runtime.draft import Draft
from wakeful.runtime.environment import Environment
from wakeful.runtime.host import Host, Loop
from wakeful.runtime.worker import Worker
from wakeful.store.records import Progress

BLOCK = 500
LOOK_EVERY = 0.2
PATIENCE = 1.0
"""Seconds, beyond two polls, that due work may lie unclaimed before we conclude that no worker has its code."""

OnProgress = Callable[[int, int], None]


class _Resume(Command):
    was_active = False

    def apply(self, draft: Draft) -> list[int]:
        self.was_active = draft.head.status is Status.ACTIVE
        # Read after the head, so that the head's revision guards them and overlapping resumes act once.
        incidents = draft.environment.store.incidents([draft.head.id])
        still_open = [incident for incident in incidents if not draft.effects.touches(incident.number)]
        self.last_number = draft.step().state.serial if incidents else 0
        self.elements = {incident.element for incident in still_open}
        self.causes = {str(incident.failure) for incident in still_open}
        # A stored input that was stuck is tried by every step, and this one may just have applied it.
        applied = [incident.number for incident in incidents if incident.number < 0 and incident not in still_open]
        return applied + [inputs.resume(draft.step(), incident.number, incident.element, {}) for incident in still_open]

    def concerns(self, progress: Progress) -> bool:
        """Whether it is what was resumed, or the rest of that element's work, or the same failure once more."""
        if progress.number in self.result:
            return True
        if progress.number <= self.last_number or progress.kind in (WorkKind.TIMER, WorkKind.SEND):
            return False
        return progress.element in self.elements or str(progress.failure) in self.causes


class ResumeJob:
    def __init__(
        self, environment: Environment, host: Host, selected: list[str], simulate: bool, on_progress: OnProgress | None
    ) -> None:
        self._environment, self._host, self._store = environment, host, environment.store
        self._on_progress = on_progress
        self._followed: dict[str, _Resume] = {}
        ((job_id, _),) = environment.new_identities(1)
        self.report = ResumeReport(job_id, simulate, selected)
        self._families = Families(self._store, self.report)

    def simulate(self) -> None:
        for block in self._member_blocks():
            causes = {each.instance_id: str(each.failure) for each in reversed(self._store.incidents(block))}
            self._skip([id for id in block if id not in causes])
            for id in filter(causes.__contains__, block):
                self._families.add(self.report.would_resume, id, causes[id])
            self._show_progress()

    def run(self, timeout: float, loop: Loop) -> None:
        monotonic = self._environment.monotonic
        deadline = monotonic() + timeout
        with ExitStack() as stack:
            # With no worker in this program, the job does what it can itself, for its own instances only.
            worker = None if self._host.is_running else stack.enter_context(self._host.worker(loop))
            for block in self._member_blocks():
                resumed = self._resume(block)
                if worker and resumed:
                    self._work_on(resumed, worker, deadline)
                self._collect(resumed)
        patience = PATIENCE + 2 * self._environment.settings.poll.total_seconds()
        give_up = monotonic() + patience
        while self._followed and monotonic() < min(give_up, deadline):
            time.sleep(0.02)
            if sum(self._collect(block) for block in _blocks(list(self._followed))):
                give_up = monotonic() + patience
        reason = "still under way" if monotonic() >= deadline else "waits for a worker that has its code"
        for id in self._followed:
            self._families.add(self.report.pending, id, reason)
        self._show_progress()

    def _member_blocks(self) -> Iterator[Sequence[str]]:
        for selected in _blocks(self.report.selected):
            yield from _blocks(self._families.members(selected))

    def _work_on(self, ids: list[str], worker: Worker, deadline: float) -> None:
        monotonic = self._environment.monotonic
        next_look = monotonic() + LOOK_EVERY

        def give_up() -> bool:
            nonlocal next_look
            if monotonic() >= next_look:
                self._collect(ids)
                next_look = monotonic() + LOOK_EVERY
            return monotonic() > deadline or self._host.is_running

        worker.drain(ids, give_up)

    def _resume(self, block: Sequence[str]) -> list[str]:
        commands = [_Resume(id) for id in block]
        self._host.stepper.execute(commands)
        untouched = []
        for command in commands:
            id, error = command.instance_id, command.error
            if isinstance(error, StoreError | OutcomeUnknown):
                raise error
            if error and not isinstance(error, UnknownInstance):
                self._families.add(self.report.failed_again, id, str(error))
            elif command.result:
                self._followed[id] = command
            else:
                untouched.append(id)
        self._skip(untouched)
        return [id for id in block if id in self._followed]

    def _skip(self, ids: list[str]) -> None:
        statuses = {head.id: head.status for head in self._store.heads(ids)}
        for id in ids:
            reason = f"it is {statuses[id]}, with no incident" if id in statuses else "there is no such instance"
            self._families.add(self.report.skipped, id, reason)

    def _collect(self, ids: Sequence[str]) -> bool:
        """Account for those whose outcome is known. True if some worker is seen to be busy with any."""
        ids = [id for id in ids if id in self._followed]
        progress = self._store.progress(ids)
        cancelled = {head.id for head in self._store.heads(ids) if head.status is Status.CANCELLED}
        now, report, is_busy = self._environment.now(), self.report, False
        for id in ids:
            unfinished = list(filter(self._followed[id].concerns, progress[id]))
            if any(each.leased or (each.due and each.due <= now) for each in unfinished):
                is_busy |= any(each.leased for each in unfinished)
                continue
            is_busy = True
            was_active = self._followed.pop(id).was_active
            if unfinished:
                self._account_for_unfinished(id, unfinished)
            elif id in cancelled and was_active:
                self._families.add(report.skipped, id, "it was cancelled meanwhile")
            else:
                later = next((each for each in progress[id] if each.failure), None)
                reason = f"it went on, and then failed at {later.element!r}: {later.failure}" if later else ""
                self._families.add(report.recovered, id, reason)
        self._show_progress()
        return is_busy

    def _account_for_unfinished(self, id: str, unfinished: list[Progress]) -> None:
        report = self.report
        if failure := next((each.failure for each in unfinished if each.failure), None):
            self._families.add(report.failed_again, id, str(failure))
        elif any(each.due for each in unfinished):
            self._families.add(report.pending, id, "a try failed, and the next is in backoff")
        else:
            self._families.add(report.pending, id, "the call waits for its answer")

    def _show_progress(self) -> None:
        if self._on_progress:
            self._on_progress(self.report.accounted, len(self.report.selected))


def _blocks(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + BLOCK] for start in range(0, len(ids), BLOCK))
