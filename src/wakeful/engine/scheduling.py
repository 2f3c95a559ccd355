"""The Engine's schedules. Every change is an order to the schedule's scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta, tzinfo
from typing import Any

from wakeful.engine.messaging import Messaging
from wakeful.engine.queries import PAGE
from wakeful.engine.running_jobs import JobName, RunningJobs
from wakeful.errors import InvalidArgument, ScheduleAborted, UnknownProcess, UnknownSchedule
from wakeful.formats.builder import Process
from wakeful.own_names import JOB
from wakeful.runtime.arguments import flag, whole_number
from wakeful.schedules import declaring, timer_starts
from wakeful.schedules.declaring import Interval, Moment
from wakeful.schedules.record import Missed, Order, Overlap, Plan, Record, as_value, pack, unpack
from wakeful.schedules.scheduler import HANDLERS, SCHEDULER, scheduler
from wakeful.schedules.slots import ORDERS
from wakeful.schedules.views import Schedule, ScheduledRun, ScheduleStatus, view_runs, view_schedules
from wakeful.store.schedules import SLOTS_KEPT
from wakeful.values import as_key, check_name, decode_value, encode_variables

TECHNICAL_USER = "scheduler"
ORDER_LASTS = timedelta(days=365)
MOST_TIMER_STARTS = 10_000
LARGEST_PLAN = 1_000_000

_keeps_existing = ContextVar("keeps_existing", default=False)


@contextmanager
def keeping_schedules() -> Iterator[None]:
    """Inside this, declaring changes no schedule that exists. It is for importing an app only to look at it."""
    reset = _keeps_existing.set(True)
    try:
        yield
    finally:
        _keeps_existing.reset(reset)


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
    ) -> Schedule:
        """Create or update a schedule of a process or a job. Declaring it again as it is changes nothing.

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
        name, timing = _checked(name), declaring.timing(self._environment.now(), **times)
        policies = declaring.policy(overlap, Overlap, "overlap"), declaring.policy(missed, Missed, "missed")
        rest = (as_key(key, "key"), *policies, declaring.window(window), check_name(run_as, "run_as"))
        user = self._environment.user(user)
        process, values = self._target(target, variables)
        plan = Plan(process, timing, values, *rest)
        if len(pack(plan)) > LARGEST_PLAN:
            raise InvalidArgument(f"the variables of a schedule may have at most {LARGEST_PLAN:,} bytes")
        record = self._stored_record(name)
        if record and record.plan.start_event:
            raise InvalidArgument(f"the schedule {name!r} stands for a timer start event; change its model")
        if record and _keeps_existing.get():
            return self._view(record)
        if record and record.plan == plan:
            found = self._view(record)
            if found.status not in (ScheduleStatus.ABORTED, ScheduleStatus.STOPPED):
                return found
        self._order(name, Order("declare", user, plan))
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
        store, most = self._environment.store, min(whole_number(limit, "limit", 1), SLOTS_KEPT)
        return view_runs(store, store.schedules.slots(self._record(name).name, most))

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
        user: str | None = None,
    ) -> Schedule:
        """Change when it runs. What is not given stays. A service that gives the dates is asked again."""
        old = self._record(name).plan.timing
        kinds: dict[str, object] = {"cron": cron, "every": every, "at": at, "service": service}
        if all(value is None for value in kinds.values()):
            kinds = {kind: getattr(old, kind) for kind in kinds}
        bounds = {"start": start, "end": end, "timezone": timezone}
        kept = {what: getattr(old, what) if value is None else value for what, value in bounds.items()}
        if at is not None:
            kept |= {"start": start, "end": end}
        timing = declaring.timing(self._environment.now(), **kinds, **kept)
        self._order(name, Order("reschedule", self._environment.user(user), timing=timing))
        return self.find_schedule(name)

    def pause_schedule(self, name: str, *, user: str | None = None) -> Schedule:
        """A run in progress goes on. The slots that pass meanwhile are skipped."""
        self._order(self._unaborted(name).name, Order("pause", self._environment.user(user)))
        return self.find_schedule(name)

    def unpause_schedule(self, name: str, *, user: str | None = None) -> Schedule:
        self._order(self._unaborted(name).name, Order("unpause", self._environment.user(user)))
        return self.find_schedule(name)

    def run_schedule_now(self, name: str, *, user: str | None = None) -> ScheduledRun | None:
        """One more run, even during a pause. Its overlap policy applies. None if it has to wait its turn."""
        before, user = self._unaborted(name).entries, self._environment.user(user)
        self._order(name, Order("run", user))
        added = self._record(name).entries - before
        return next(
            (run for run in (self.schedule_runs(name, added) if added > 0 else ()) if run.asked_by == user), None
        )

    def abort_schedule(self, name: str, *, cancel_runs: bool = False, user: str | None = None) -> Schedule:
        """End it, and with `cancel_runs` its runs in progress too. Its record and its slots can still be read."""
        name, user = self._record(name).name, self._environment.user(user)
        self._order(name, Order("abort", user, cancels=flag(cancel_runs, "cancel_runs")))
        return self.find_schedule(name)

    def delete_schedule(self, name: str, *, cancel_runs: bool = False, user: str | None = None) -> None:
        """Abort it, and forget it."""
        name, user = self._record(name).name, self._environment.user(user)
        self._order(name, Order("delete", user, cancels=flag(cancel_runs, "cancel_runs")))

    def _after_deploying(self, process: str) -> None:
        """Its timer start events are followed even if nothing was added, which completes a deploy that was cut off."""
        environment, followed = self._environment, None
        while (version := environment.store.latest_version(process)) and version != followed:
            followed, model = version, environment.definitions.graph(process, version).model
            plans = timer_starts.plans_of(model, version, environment.now(), TECHNICAL_USER)
            stored = environment.store.schedules.owned_by(process, MOST_TIMER_STARTS)
            versions = {each.name: unpack(each.record, Record).plan.version for each in stored}
            for name in sorted(versions.keys() | plans.keys()):
                if versions.get(name, 0) < version:
                    plan, user = plans.get(name), environment.user(None)
                    self._order(name, Order("declare" if plan else "delete", user, plan, version=version))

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

    def _order(self, name: str, order: Order) -> None:
        """Any program has the scheduler's code, so the order is obeyed in the commit that delivers it."""
        if not self._has_deployed_scheduler:
            self.deploy(scheduler())
            self._has_deployed_scheduler = True
        self.publish(ORDERS, key=name, variables={"order": as_value(order)}, ttl=ORDER_LASTS)

    def _stored_record(self, name: str) -> Record | None:
        data = self._environment.store.schedules.record(name)
        return None if data is None else unpack(data, Record)

    def _record(self, name: str) -> Record:
        record = self._stored_record(_checked(name))
        if record is None:
            raise UnknownSchedule(f"there is no schedule {name!r}")
        return record

    def _unaborted(self, name: str) -> Record:
        record = self._record(name)
        if record.state == "aborted":
            raise ScheduleAborted(f"the schedule {name!r} was aborted; declare or reschedule it to start it again")
        return record

    def _view(self, record: Record) -> Schedule:
        return view_schedules(self._environment.store, [record], self._environment.now())[0]


def _checked(name: object) -> str:
    return check_name(name, "a schedule's name")
