"""The Engine's schedules. Every change is an order to the schedule's scheduler."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta, tzinfo
from functools import partial
from hashlib import sha256
from secrets import token_hex
from typing import Any

from msgspec.structs import replace

from wakeful.engine.looking import is_only_looking
from wakeful.engine.messaging import Messaging
from wakeful.engine.queries import PAGE
from wakeful.engine.run_logs import with_job_outcomes
from wakeful.engine.running_jobs import JobName, RunningJobs
from wakeful.errors import (
    Conflict,
    InvalidArgument,
    NoReceiver,
    ScheduleAborted,
    UnknownProcess,
    UnknownSchedule,
)
from wakeful.formats.builder import Process
from wakeful.reserved_names import JOB
from wakeful.runtime.base.arguments import flag, optional_text, whole_number
from wakeful.schedules import timer_starts, validation
from wakeful.schedules.inputs import needs_new_slots
from wakeful.schedules.record import Entry, Missed, Order, Overlap, Plan, Record, as_value, pack, unpack
from wakeful.schedules.scheduler import HANDLERS, SCHEDULER, scheduler
from wakeful.schedules.slots import ORDERS
from wakeful.schedules.timing import Timing
from wakeful.schedules.validation import Bound, Interval, Moment
from wakeful.schedules.views import Schedule, ScheduledRun, ScheduleStatus, stored_record, view_runs, view_schedules
from wakeful.store.queries.schedules import SLOTS_KEPT
from wakeful.values import as_key, check_name, decode_value, encode_variables

log = logging.getLogger("wakeful")

TECHNICAL_USER = "scheduler"
ORDER_LASTS = timedelta(days=365)
ORDER_TRIES, ORDER_PAUSE = 40, 0.05
MOST_TIMER_STARTS = 10_000
LARGEST_PLAN = 1_000_000


class Scheduling(Messaging, RunningJobs):
    _has_deployed_scheduler = False

    def _wire(self) -> None:
        self.all_handlers = self.all_handlers | HANDLERS
        super()._wire()

    def schedule(
        self,
        name: str,
        target: Process | JobName,
        *,
        cron: str | None = None,
        every: Interval | None = None,
        at: Moment | None = None,
        service: str | None = None,
        timezone: str | tzinfo = "UTC",
        start: Moment | None = None,
        end: Moment | None = None,
        variables: object = None,
        key: object = None,
        overlap: Overlap = "skip",
        missed: Missed = "once",
        window: Interval | None = None,
        run_as: str = TECHNICAL_USER,
        user: str | None = None,
        force: bool = False,
        if_revision: str | None = None,
        anchor: Moment | None = None,
    ) -> Schedule:
        """Create or update a schedule of a process or a job.

        Declaring it again as before changes nothing, even if an operator has aborted or changed it since. With `force`
        the declaration is itself an operator's change. With `if_revision` it is too, and it is refused unless the
        schedule has that `revision`, or for the empty text does not exist. A new interval counts from `anchor`.

        Give one of `cron`, `every`, `at`, and `service`, which works out each next date. `variables` are a job's
        parameters. Slots that are later than `window` are skipped, whatever `missed` says.
        """
        times = {
            "cron": cron,
            "every": every,
            "at": at,
            "service": service,
            "timezone": timezone,
            "start": start,
            "end": end,
        }
        name, timing = _checked(name), validation.timing(self._environment.now(), **times)
        policies = validation.policy(overlap, Overlap, "overlap"), validation.policy(missed, Missed, "missed")
        rest = (as_key(key, "key"), *policies, validation.window(window), check_name(run_as, "run_as"))
        user = self._environment.user(user)
        process, values = self._target(target, variables)
        plan = Plan(process, timing, values, *rest)
        if len(pack(plan)) > LARGEST_PLAN:
            raise InvalidArgument(f"the variables of a schedule may have at most {LARGEST_PLAN:,} bytes")
        record = stored_record(self._environment.store, name)
        if record and record.plan.start_event:
            raise InvalidArgument(f"the schedule {name!r} stands for a timer start event; change its model")
        if record and is_only_looking.get():
            return self._view(record)
        is_forced = flag(force, "force") or if_revision is not None
        if record and if_revision in (None, record.last_change) and (found := self._unchanged(record, plan, is_forced)):
            return found
        self._order(name, _on_terms(Order("declare", user, plan, is_forced=is_forced), timing, if_revision, anchor))
        return self.find_schedule(name)

    def schedules(self) -> Iterator[Schedule]:
        """By name, read a page at a time."""
        store, after = self._environment.store, ""
        while page := store.schedules.page(after, PAGE):
            yield from view_schedules(store, [unpack(each.record, Record) for each in page], self._environment.now())
            after = page[-1].name

    def find_schedule(self, name: str) -> Schedule:
        return self._view(self._record(name))

    def schedule_runs(self, name: str, limit: int = 20) -> list[ScheduledRun]:
        """What became of its last slots, newest first."""
        most = min(whole_number(limit, "limit", 1), SLOTS_KEPT)
        return self._view_runs(self._entries(self._record(name).name, most))

    def reschedule(
        self,
        name: str,
        *,
        cron: str | None = None,
        every: Interval | None = None,
        at: Moment | None = None,
        service: str | None = None,
        timezone: str | tzinfo | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        clear: Collection[Bound] = (),
        user: str | None = None,
        if_revision: str | None = None,
        anchor: Moment | None = None,
    ) -> Schedule:
        """Change when it runs. What is not given stays, unless `clear` names it.

        A service that gives the dates is asked again. `if_revision` and `anchor` are as for `schedule`.
        """
        kinds = {"cron": cron, "every": every, "at": at, "service": service}
        bounds, user = {"start": start, "end": end, "timezone": timezone}, self._environment.user(user)
        for tries_left in reversed(range(ORDER_TRIES)):
            record = self._record(name)
            timing = validation.changed_timing(self._environment.now(), record.plan.timing, kinds, bounds, clear)
            read = record.last_change if if_revision is None else if_revision
            try:
                self._order(name, _on_terms(Order("reschedule", user, timing=timing), timing, read, anchor))
                break
            except Conflict:
                # What stays must be what is stored now.
                if if_revision is not None or not tries_left:
                    raise
        return self.find_schedule(name)

    def pause_schedule(self, name: str, *, user: str | None = None) -> Schedule:
        """A run in progress goes on. The slots that pass meanwhile are skipped."""
        self._order(self._unaborted(name).name, Order("pause", self._environment.user(user)))
        return self.find_schedule(name)

    def unpause_schedule(self, name: str, *, user: str | None = None) -> Schedule:
        self._order(self._unaborted(name).name, Order("unpause", self._environment.user(user)))
        return self.find_schedule(name)

    def run_schedule_now(
        self, name: str, *, user: str | None = None, idempotency_key: object = None
    ) -> ScheduledRun | None:
        """One more run, even during a pause. Its overlap policy applies. None if it has to wait its turn."""
        name, user, key = _checked(name), self._environment.user(user), as_key(idempotency_key, "idempotency_key")
        id = sha256(key.encode()).hexdigest()[:32] if key else ""
        # A slot outlasts the receipt of its order, which goes with a run of the scheduler.
        if id and (first := self._run_of(name, id)):
            return first
        return self._run_of(name, self._order(self._unaborted(name).name, Order("run", user, id=id)))

    def abort_schedule(self, name: str, *, cancel_runs: bool = False, user: str | None = None) -> Schedule:
        """End it, and with `cancel_runs` its runs in progress too. Its record and its slots can still be read."""
        name, user = self._record(name).name, self._environment.user(user)
        self._order(name, Order("abort", user, cancels=flag(cancel_runs, "cancel_runs")))
        return self.find_schedule(name)

    def delete_schedule(
        self, name: str, *, cancel_runs: bool = False, user: str | None = None, if_revision: str | None = None
    ) -> None:
        """Abort it, and forget it. `if_revision` is as for `schedule`."""
        name, user = self._record(name).name, self._environment.user(user)
        cancels, revision = flag(cancel_runs, "cancel_runs"), optional_text(if_revision, "if_revision")
        self._order(name, Order("delete", user, cancels=cancels, if_revision=revision))

    def _after_deploying(self, process: str) -> None:
        """Its timer start events are followed even if nothing was added, which completes a deploy that was cut off."""
        environment, followed = self._environment, None
        while (version := environment.store.latest_version(process)) and version != followed:
            followed, now = version, environment.now()
            plans = self._timer_plans(process, version, now)
            stored = environment.store.schedules.owned_by(process, MOST_TIMER_STARTS)
            records = {each.name: unpack(each.record, Record) for each in stored}
            versions = {name: record.plan.version for name, record in records.items()}
            for name in sorted(versions.keys() | plans.keys()):
                if versions.get(name, 0) < version or _has_other_zone(records[name], plans.get(name)):
                    plan, user = plans.get(name), environment.user(None)
                    former = self._timer_plans(process, versions[name], now).get(name) if name in versions else None
                    order = Order("declare" if plan else "delete", user, plan, version=version)
                    is_same = bool(plan and former and plan.timing == former.timing)
                    self._order(name, replace(order, has_same_timer=is_same))

    def _timer_plans(self, process: str, version: int, now: datetime) -> dict[str, Plan]:
        model = self._environment.definitions.graph(process, version).model
        return timer_starts.plans_of(model, version, now, TECHNICAL_USER)

    def _unchanged(self, record: Record, plan: Plan, is_forced: bool) -> Schedule | None:
        """The schedule, if this declaration leaves it as it is."""
        found = self._view(record)
        if found.status is ScheduleStatus.STOPPED:
            return None
        if is_forced:
            is_same = plan == record.plan and not needs_new_slots(record, plan.timing, self._environment.now())
            return found if is_same else None
        if plan != (record.declared or record.plan) or not record.knows_declaration:
            return None
        if record.is_overridden:
            log.warning(
                "the schedule %r stays as an operator has left it: %s, %s", found.name, found.status, found.when
            )
        return found

    def _target(self, target: object, variables: object) -> tuple[str, dict[str, Any]]:
        """A name means a process, or if there is none, a job."""
        name = target.name if isinstance(target, Process) else target
        if callable(name) or check_name(name, "the target").startswith(JOB):
            return self._prepared(name, variables)
        assert isinstance(name, str)
        if name == SCHEDULER:
            raise InvalidArgument("the scheduler cannot be scheduled: it would take each run's variables for an order")
        version = self._environment.store.latest_version(name)
        if version is None:
            if isinstance(target, Process) or self._find_job(name) is None:
                raise UnknownProcess(f"no process named {name!r} is deployed, and there is no job of that name")
            return self._prepared(name, variables)
        if self._environment.definitions.graph(name, version).model.start is None:
            raise InvalidArgument(f"{name!r} cannot be scheduled: each of its start events has a trigger")
        values = {each: decode_value(data) for each, data in encode_variables(variables).items()}
        for reserved in sorted(values.keys() & {"slot", "schedule"}):
            raise InvalidArgument(f"each run gets the variable {reserved!r} from its schedule; give yours another name")
        return name, values

    def _order(self, name: str, order: Order) -> str:
        """Gives the order's id. One that has an id already is obeyed once, however often it is sent.

        Any program has the scheduler's code, so the commit that delivers it obeys it.
        """
        if not self._has_deployed_scheduler:
            self.deploy(scheduler())
            self._has_deployed_scheduler = True
        id = order.id or token_hex(8)
        variables = {"order": as_value(replace(order, id=id))}
        send = partial(
            self.publish, ORDERS, key=name, variables=variables, user=order.user, idempotency_key=order.id or None
        )
        if order.version or (order.action == "declare" and not order.is_forced):
            # A scheduler that is in trouble must not keep a program from starting.
            if not send(ttl=ORDER_LASTS).instance_id:
                log.warning("the declaration of the schedule %r waits until its scheduler takes orders", name)
            return id
        self._deliver(name, send)
        if order.if_revision is None or (order.action == "delete" and not stored_record(self._environment.store, name)):
            return id
        if id not in (record := self._record(name)).changes:
            what = "changed" if order.if_revision else "created"
            raise Conflict(f"{record.changed_by} has {what} the schedule {name!r} meanwhile")
        return id

    def _deliver(self, name: str, send: Callable[..., object]) -> None:
        """Between two of its runs a scheduler may be deaf for a moment."""
        for _ in range(ORDER_TRIES):
            try:
                send(ttl=0)
                return
            except NoReceiver:
                time.sleep(ORDER_PAUSE)
        scheduler_id = self.find_schedule(name).instance_id
        raise NoReceiver(
            f"the scheduler of {name!r} takes no orders now, and nothing was changed; "
            f"`wakeful why {scheduler_id}` tells what it waits for"
        )

    def _run_of(self, name: str, order: str) -> ScheduledRun | None:
        entries = [each for each in self._entries(self._record(name).name, SLOTS_KEPT) if each.order == order]
        return next(iter(self._view_runs(entries)), None)

    def _view_runs(self, entries: list[Entry]) -> list[ScheduledRun]:
        return with_job_outcomes(self._environment, view_runs(self._environment.store, entries))

    def _entries(self, name: str, limit: int) -> list[Entry]:
        return [unpack(each, Entry) for each in self._environment.store.schedules.slots(name, limit)]

    def _record(self, name: str) -> Record:
        record = stored_record(self._environment.store, _checked(name))
        if record is None:
            raise UnknownSchedule(f"there is no schedule {name!r}")
        return record

    def _unaborted(self, name: str) -> Record:
        record = self._record(name)
        if record.state == "aborted":
            raise ScheduleAborted(f"the schedule {name!r} was aborted; reschedule it to start it again")
        return record

    def _view(self, record: Record) -> Schedule:
        return view_schedules(self._environment.store, [record], self._environment.now())[0]


def _on_terms(order: Order, timing: Timing, if_revision: object, anchor: object) -> Order:
    moment = None if anchor is None else validation.local_moment(anchor, timing.timezone, "anchor")
    return replace(order, if_revision=optional_text(if_revision, "if_revision"), anchor=moment)


def _checked(name: object) -> str:
    return check_name(name, "a schedule's name")


def _has_other_zone(record: Record, plan: Plan | None) -> bool:
    """An earlier release has declared the timer start event of the same version without the zone that it names."""
    declared = record.declared or record.plan
    return plan is not None and plan.version == declared.version and plan.timing.timezone != declared.timing.timezone
