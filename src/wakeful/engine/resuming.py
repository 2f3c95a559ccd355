"""The Engine's causes, resumes and jobs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any, Unpack

import msgspec

from wakeful.engine.base import EngineBase
from wakeful.errors import InvalidArgument
from wakeful.recovery.causes import MOST_CAUSES, Cause, causes
from wakeful.recovery.filters import Filters, criteria
from wakeful.recovery.resume import logs, selection
from wakeful.recovery.resume.pasting import MOST_SELECTED, parse_ids
from wakeful.recovery.resume.plan import LARGEST_BLOCK, Item, Plan, plan_of
from wakeful.recovery.resume.report import JobLog, JobStatus, ResumeReport
from wakeful.recovery.resume.service import Desk
from wakeful.recovery.resume.waiting import OnProgress
from wakeful.runtime.base.arguments import Span, flag, is_number, optional_function, seconds, whole_number
from wakeful.store.base.caller_connections import callers_loop
from wakeful.store.queries.incidents import Criteria
from wakeful.store.queries.resumes import StoredJob
from wakeful.text import shown

SLOWEST_RATE, FASTEST_RATE = 0.001, 1e9
BLOCK_SIZE, TIME_LIMIT = 100, 600.0


class Resuming(EngineBase):
    def _wire(self) -> None:
        self._desk = Desk(self._environment, self._host, self._router.internal_queues)
        super()._wire()

    def causes(self, limit: int = MOST_CAUSES, **filters: Unpack[Filters]) -> list[Cause]:
        """The open incidents, grouped by service, error type and masked message. The largest group comes first."""
        most = min(whole_number(limit, "limit", 1), MOST_CAUSES)
        return causes(self._environment.store, criteria(self._environment, filters), most)

    def resume(
        self,
        ids: str | Iterable[str] | None = None,
        *,
        simulate: bool = True,
        job: str | None = None,
        timeout: Span | None = None,
        on_progress: OnProgress | None = None,
        block_size: int | None = None,
        rate: float | None = None,
        user: str | None = None,
        automatic: bool = False,
        wait: bool = True,
        on_start: Callable[[JobLog], object] | None = None,
        **filters: Unpack[Filters],
    ) -> ResumeReport:
        """Continue instances that have incidents, in place and with fresh tries. By default, only say what it would do.

        `ids` may hold business keys too. With no ids and no filters it takes all.
        `job` takes those of an earlier one, or joins it if it is running.
        `timeout`, `block_size` and `rate` are as in that job, or else 10 minutes, 100 and no limit.
        `rate` is in instances a second, across all workers. `on_progress` gets (done, selected).
        `on_start` gets the log, with the id and any warnings, as soon as the job is stored.
        An `automatic` run counts towards `max_automatic_resumes`, and skips what is left for a person.
        """
        simulate, automatic, wait = map(flag, (simulate, automatic, wait), ("simulate", "automatic", "wait"))
        if block_size is not None and whole_number(block_size, "block_size", 1) > LARGEST_BLOCK:
            raise InvalidArgument(f"block_size must be at most {LARGEST_BLOCK:,}, not {block_size:,}")
        if rate is not None and not (is_number(rate) and SLOWEST_RATE <= rate <= FASTEST_RATE):
            span = f"from {SLOWEST_RATE} to {FASTEST_RATE:,.0f}"
            raise InvalidArgument(f"rate must be a number of instances a second, {span}, not {shown(rate)}")
        rate = rate and float(rate)
        optional_function(on_progress, "on_progress")
        optional_function(on_start, "on_start")
        environment = self._environment
        who, limit = environment.user(user), None if timeout is None else seconds(timeout, "timeout")
        self._host.stepper.refuse_inside_step()
        wanted = criteria(environment, filters)
        if job is not None and (ids is not None or wanted != Criteria()):
            raise InvalidArgument(f"give {'filters' if ids is None else 'ids'} or a job, not both")
        earlier = None if job is None else logs.find(environment, job)
        usual = plan_of(earlier) if earlier else Plan(who, simulate, BLOCK_SIZE, TIME_LIMIT, None, automatic, {})
        limit = usual.timeout if limit is None else limit
        plan = Plan(who, simulate, block_size or usual.block_size, limit, rate or usual.rate, automatic, {})
        running = earlier if earlier and not simulate and self._is_running(earlier) else None
        items = [] if running else self._select(plan, ids, earlier, wanted)
        with self._desk.helping(simulate, callers_loop.get()) if wait else nullcontext() as own:
            stored = running or self._desk.submit(plan, items)
            del items
            if on_start:
                on_start(logs.log_of(environment, stored))
            if wait:
                self._desk.attend(stored, own, on_progress)
        return self.job_report(stored.id)

    def jobs(self) -> Iterator[JobLog]:
        """Newest first, read a page at a time."""
        return logs.all_logs(self._environment)

    def job_report(self, id: str) -> ResumeReport:
        """As it stands now."""
        return logs.report_of(self._environment, logs.find(self._environment, id))

    def cancel_job(self, id: str, *, user: str | None = None) -> JobLog:
        """Resume no more of its instances. Those that have been resumed go on, and are accounted for."""
        self._desk.cancel(logs.find(self._environment, id), self._environment.user(user))
        return logs.find_log(self._environment, id)

    def _is_running(self, job: StoredJob) -> bool:
        return not plan_of(job).simulate and logs.log_of(self._environment, job).status is JobStatus.RUNNING

    def _select(self, plan: Plan, ids: object, earlier: StoredJob | None, wanted: Criteria) -> list[Item]:
        """Notes in the plan what was asked for."""
        store = self._environment.store
        if earlier:
            wanted = msgspec.convert(plan_of(earlier).parameters, Criteria)
        asked: dict[str, Any] = msgspec.to_builtins(wanted)
        if earlier:
            items, asked["job"] = list(selection.as_in_job(store, earlier.id, wanted)), earlier.id
        elif ids is not None:
            items = list(selection.listed(store, parse_ids(ids, store.failures.by_key), wanted))
            asked["ids"] = len(items)
        else:
            items, has_more = selection.everything(store, wanted)
            if has_more:
                plan.warnings.append(f"it takes the oldest {MOST_SELECTED:,} failures, and there are more")
        for name in () if items else wanted.process or ():
            if store.latest_version(name) is None:
                plan.warnings.append(f"no process named {name!r} is deployed")
        plan.parameters.update(asked | {name: each for name in ("rate", "automatic") if (each := getattr(plan, name))})
        return list(map(selection.without_flagged, items)) if plan.automatic else items
