"""The watchdog: its periodic run, and `doctor`, `why` and the test alert on demand."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext

from wakeful.errors import InvalidSetting, WakefulError
from wakeful.recovery.watchdog import global_checks
from wakeful.recovery.watchdog.alerts import AlertSender
from wakeful.recovery.watchdog.destinations import NotSent, destinations
from wakeful.recovery.watchdog.findings import Diagnosis, ProblemKind
from wakeful.recovery.watchdog.instance_checks import InstanceScan
from wakeful.recovery.watchdog.liveness import LivenessCheck
from wakeful.recovery.watchdog.run import WatchdogRun
from wakeful.recovery.watchdog.wait_status import WaitInspector
from wakeful.recovery.watchdog.why import Explanation, explain
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.worker.maintenance import MaintenanceTask
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.schedules.record import Record, unpack
from wakeful.schedules.views import ScheduleStatus, stored_record, view_schedules
from wakeful.store.queries.schedules import StoredSchedule

log = logging.getLogger("wakeful")

SCHEDULE_BATCH = 500


class WatchdogService:
    def __init__(
        self, environment: Environment, supervisor: Supervisor, dead_letters: Callable[[], Mapping[str, int]]
    ) -> None:
        self._environment, self._supervisor, self._dead_letters = environment, supervisor, dead_letters
        settings = environment.settings.watchdog
        self._destinations = destinations(settings.alerts if environment.settings.routing else ())
        senders = [AlertSender(environment, each) for each in self._destinations]
        self.liveness = LivenessCheck(environment, senders)
        if settings.enabled:
            periodic = WatchdogRun(environment, supervisor, senders, self._check_schedules_and_broker)
            for task in (MaintenanceTask("watchdog", settings.every, periodic.run), *(each.task for each in senders)):
                supervisor.maintenance.add(task)
            supervisor.companions.append(self._checking_destinations)

    def doctor(self, limit: int, repairer: str | None, will_work: bool) -> Diagnosis:
        """With no `repairer`, who is recorded in the history, it only reads."""
        environment, group_commit = self._environment, self._supervisor.group_commit
        group_commit.refuse_inside_step()
        inspector, found = WaitInspector(environment, will_work), Diagnosis(limit, environment.settings.watchdog.ignore)
        global_checks.check_destinations(environment.store, self._destinations, found)
        for destination in self._destinations:
            try:
                destination.check()
            except InvalidSetting as error:
                found.note(global_checks.undelivered(destination, str(error)))
        self._check_schedules_and_broker(found)
        if not repairer:
            global_checks.check_all(environment, inspector, found, limit)
        goal = environment.store.instances.newest_id()
        InstanceScan(environment.store, group_commit, inspector, found, repairer).run("", goal, math.inf, lambda: False)
        if repairer:
            # What a repair has stored may be unserved, or an incident.
            global_checks.check_all(environment, WaitInspector(environment, will_work), found, limit)
        return found

    def why(self, id: str, will_work: bool) -> list[Explanation]:
        return explain(self._environment.store, WaitInspector(self._environment, will_work), id)

    def send_test_alert(self) -> dict[str, str | None]:
        if not self._destinations:
            raise InvalidSetting(
                "watchdog.alerts names no destination, or routing is off, so alerts go only to the log"
            )
        results: dict[str, str | None] = {}
        for destination in self._destinations:
            try:
                destination.send("[Wakeful] Test alert", "Alerts reach this destination.", is_good_news=True)
                results[str(destination)] = None
            except NotSent as error:
                results[str(destination)] = str(error)
        return results

    def _check_schedules_and_broker(self, found: Diagnosis) -> None:
        schedules, after = self._environment.store.schedules, ""
        while page := schedules.page(after, SCHEDULE_BATCH):
            records = _readable(page)
            for each in records:
                if each.state == "active" and not each.is_finished and each.is_ahead(self._environment.now()):
                    found.note(global_checks.schedule_ahead(each.name))
            for name in self._stopped_among(records):
                # It may have been aborted, or have finished, between the reading of its record and of its scheduler.
                if (record := stored_record(self._environment.store, name)) and list(self._stopped_among([record])):
                    found.note(global_checks.stopped_schedule(name))
            after = page[-1].name
        if found.ignores(ProblemKind.DEAD_LETTERS):
            return
        if self._environment.settings.amqp and self._environment.settings.routing:
            global_checks.check_dead_letters(self._dead_letters, found)
        else:
            found.unchecked.add(ProblemKind.DEAD_LETTERS)

    def _stopped_among(self, records: list[Record]) -> Iterator[str]:
        views = view_schedules(self._environment.store, records, self._environment.now())
        return (view.name for view in views if view.status is ScheduleStatus.STOPPED)

    def _checking_destinations(self) -> AbstractContextManager[None]:
        """A mistake in a URL should show as the worker starts, not on the night when it is needed."""
        for destination in self._destinations:
            destination.check()
        return nullcontext()


def _readable(stored: list[StoredSchedule]) -> list[Record]:
    records = []
    for each in stored:
        try:
            records.append(unpack(each.record, Record))
        except WakefulError as error:
            log.warning("the watchdog cannot read the schedule %r: %s", each.name, error)
    return records
