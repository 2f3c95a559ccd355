"""The watchdog: its periodic run, and `doctor`, `why` and the test alert on demand."""

import math
from contextlib import AbstractContextManager, nullcontext

from wakeful.errors import InvalidSetting
from wakeful.recovery.watchdog import global_checks
from wakeful.recovery.watchdog.alerts import AlertSender, LivenessCheck
from wakeful.recovery.watchdog.destinations import NotSent, destinations
from wakeful.recovery.watchdog.findings import Diagnosis
from wakeful.recovery.watchdog.global_checks import DeadLetters
from wakeful.recovery.watchdog.instance_checks import InstanceScan
from wakeful.recovery.watchdog.run import WatchdogRun
from wakeful.recovery.watchdog.wait_status import WaitInspector
from wakeful.recovery.watchdog.why import Explanation, explain
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.worker.maintenance import MaintenanceTask
from wakeful.runtime.worker.supervisor import Supervisor


class WatchdogService:
    def __init__(self, environment: Environment, supervisor: Supervisor, dead_letters: DeadLetters) -> None:
        self._environment, self._supervisor, self._dead_letters = environment, supervisor, dead_letters
        settings = environment.settings.watchdog
        self._destinations = destinations(settings.alerts if environment.settings.routing else ())
        senders = [AlertSender(environment, each) for each in self._destinations]
        self.liveness = LivenessCheck(environment, senders)
        if settings.enabled:
            periodic = WatchdogRun(environment, supervisor, senders, dead_letters)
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
        global_checks.check_schedules(environment, found)
        global_checks.check_dead_letters(environment, self._dead_letters, found)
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

    def _checking_destinations(self) -> AbstractContextManager[None]:
        """A mistake in a URL should show as the worker starts, not on the night when it is needed."""
        for destination in self._destinations:
            destination.check()
        return nullcontext()
