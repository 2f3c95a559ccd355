"""The watchdog: `doctor`, `why` and the test alert on demand, and the periodic run that opens and clears alerts."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime, timedelta

from wakeful.errors import InvalidSetting, UnreadableState
from wakeful.recovery.watchdog import global_checks
from wakeful.recovery.watchdog.alerts import (
    NO_WORKER,
    AlertSender,
    LivenessCheck,
    announce,
    lacks_workers,
    new_alert,
    unreported,
)
from wakeful.recovery.watchdog.destinations import NotSent, destinations
from wakeful.recovery.watchdog.findings import MAX_CAUSES, Diagnosis, ProblemKind
from wakeful.recovery.watchdog.global_checks import DeadLetters
from wakeful.recovery.watchdog.instance_checks import InstanceScan, repaired
from wakeful.recovery.watchdog.stranded import DefectKind
from wakeful.recovery.watchdog.wait_status import WaitInspector
from wakeful.recovery.watchdog.why import Explanation, explain
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.breaker import remote_calls
from wakeful.runtime.worker.maintenance import IsStopping, MaintenanceTask
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.store.base.records import Head
from wakeful.store.queries.alerts import NewAlert, ScanCursor, StoredAlert

REPAIRER = "watchdog"
MAX_OPEN = 20
"""Alerts of one kind. One more then stands for all the rest."""
REPAIR_TAKES = timedelta(hours=1)
"""At the most. One that the history does not show by then was not needed, or has failed."""
STEPS_READ = 100
_SCANNED = {ProblemKind.OVERDUE, ProblemKind.STRANDED, ProblemKind.REPAIRED, ProblemKind.UNREADABLE}
"""Only a whole scan shows that one of these is over."""
_MAY_PASS = {ProblemKind.UNSERVED, ProblemKind.INCIDENT, ProblemKind.NOTIFICATIONS, ProblemKind.UNREAD_QUEUE}


class WatchdogService:
    def __init__(self, environment: Environment, supervisor: Supervisor, dead_letters: DeadLetters) -> None:
        self._environment, self._supervisor, self._dead_letters = environment, supervisor, dead_letters
        self._settings, self._store = environment.settings.watchdog, environment.store
        self._destinations = destinations(self._settings.alerts if environment.settings.routing else ())
        self._senders = [AlertSender(environment, each) for each in self._destinations]
        self.liveness = LivenessCheck(environment, self._senders)
        if self._settings.enabled:
            supervisor.maintenance.add(MaintenanceTask("watchdog", self._settings.every, self._run))
            for sender in self._senders:
                supervisor.maintenance.add(sender.task)
            supervisor.companions.append(self._checking_destinations)

    def doctor(self, limit: int, repairer: str | None, will_work: bool) -> Diagnosis:
        """With no `repairer`, who is recorded in the history, it only reads."""
        environment, group_commit = self._environment, self._supervisor.group_commit
        group_commit.refuse_inside_step()
        inspector, found = WaitInspector(environment, will_work), Diagnosis(limit, self._settings.ignore)
        global_checks.check_destinations(self._store, self._destinations, found)
        for destination in self._destinations:
            try:
                destination.check()
            except InvalidSetting as error:
                found.note(global_checks.undelivered(destination, str(error)))
        global_checks.check_schedules(environment, found)
        global_checks.check_dead_letters(environment, self._dead_letters, found)
        if not repairer:
            global_checks.check_all(environment, inspector, found, limit)
        goal = self._store.instances.newest_id()
        InstanceScan(self._store, group_commit, inspector, found, repairer).run("", goal, math.inf, lambda: False)
        if repairer:
            # What a repair has stored may be unserved, or an incident.
            global_checks.check_all(environment, WaitInspector(environment, will_work), found, limit)
        return found

    def why(self, id: str, will_work: bool) -> list[Explanation]:
        return explain(self._store, WaitInspector(self._environment, will_work), id)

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

    def _run(self, is_stopping: IsStopping) -> None:
        cursor, alerts = self._store.alerts.cursor_and_open()
        goal = cursor.goal if cursor.reached else self._store.instances.newest_id()
        repairs: set[str] = set()
        found, reached, now = self._check(cursor.reached, goal, repairs, is_stopping)
        in_scan = cursor.causes | {group.cause for group in found.groups if group.kind in _SCANNED}
        in_scan |= {_others(kind) for kind in found.crowded & _SCANNED}
        present = in_scan | {group.cause for group in found.groups} | set(map(_others, found.crowded))
        present |= {alert.cause for alert in alerts if alert.kind in found.unchecked}
        if any(alert.cause == NO_WORKER for alert in alerts) and lacks_workers(self._environment):
            present |= {NO_WORKER}
        over = list(_over(alerts, present, is_scan_done=not reached))
        staying = [alert for alert in alerts if alert not in over]
        opened = list(self._openings(found, staying, now, is_partial=bool(cursor.reached or reached)))
        if opened or over or reached != cursor.reached:
            cursor = ScanCursor(cursor.serial, reached, goal, _bounded(in_scan) if reached else frozenset())
            if not announce(self._store.alerts, self._senders, cursor, opened, over, now, is_stopping):
                return
        if repairs:
            self._store.alerts.forget_repairs(repairs)

    def _check(
        self, after: str, goal: str, repairs: set[str], is_stopping: IsStopping
    ) -> tuple[Diagnosis, str, datetime]:
        """Adds to `repairs` the instances whose repair, if there was one, is among the findings."""
        environment, settings = self._environment, self._settings
        # This program is at work even in `run_until_idle`, where it does not announce itself.
        worker = self._supervisor.current_worker
        served = self._store.health.queues_awaited_back(environment.settings.lease)
        served = served | worker.queues if worker else served
        inspector, found = WaitInspector(environment, will_work=True, also_served=served), Diagnosis(0, settings.ignore)
        global_checks.check_all(environment, inspector, found, 0)
        global_checks.check_destinations(self._store, self._destinations, found)
        global_checks.check_schedules(environment, found)
        global_checks.check_dead_letters(environment, self._dead_letters, found)
        repairs.update(self._unreported_repairs(found, inspector.now))

        def note(heads: list[Head]) -> None:
            self._store.alerts.note_repairs(heads, inspector.now)
            repairs.update(head.id for head in heads)

        repairer = REPAIRER if settings.repair else None
        scan = InstanceScan(self._store, self._supervisor.group_commit, inspector, found, repairer, note)
        if worker and ProblemKind.OVERDUE not in settings.ignore:
            scan.on_unanswered = remote_calls.Overdue(environment, worker.breakers, inspector.now).note
        return found, scan.run(after, goal, settings.batch, is_stopping), inspector.now

    def _unreported_repairs(self, found: Diagnosis, now: datetime) -> Iterator[str]:
        """Those of a run that died, or was overtaken, before it had stored its alerts."""
        for repair in self._store.alerts.repairs():
            try:
                steps = self._store.history.page(repair.instance_id, repair.revision, STEPS_READ)
            except UnreadableState:
                steps = []  # A damaged history must not stop the run. `wakeful show` reports it.
            entries = (entry for step in steps for entry in step.entries)
            made = [(element, detail) for kind, element, detail in entries if kind == "repaired" and detail]
            for element, detail in made:
                found.note(repaired(repair.instance_id, element, DefectKind[detail["lost"].upper()]))
            if made or now - repair.noted_at > REPAIR_TAKES:
                yield repair.instance_id

    def _openings(
        self, found: Diagnosis, staying: list[StoredAlert], now: datetime, is_partial: bool
    ) -> Iterator[NewAlert]:
        told = {alert.cause: alert for alert in staying}
        known, open_by_kind = set(told), Counter(alert.kind for alert in staying)
        for group in found.groups:
            occurrences, is_part = found.occurrences.get(group.cause, []), is_partial and group.kind in _SCANNED
            if alert := told.get(group.cause):
                has_news = group.count > alert.total or unreported(occurrences, alert)
                if has_news and now - alert.opened_at >= self._settings.repeat:
                    yield new_alert(group, occurrences, is_part, alert)
                elif group.count < alert.total and not is_part:
                    self._store.alerts.lower_total(alert.id, group.count)
                continue
            may_pass = group.kind in _MAY_PASS and group.since and now - group.since < self._settings.patience
            if may_pass or _others(group.kind) in known:
                continue
            open_by_kind[group.kind] += 1
            if open_by_kind[group.kind] <= MAX_OPEN:
                yield new_alert(group, occurrences, is_part)
            else:
                known.add(_others(group.kind))
                title = f"Problems of the kind {group.kind} have more than {MAX_OPEN} causes"
                yield NewAlert(_others(group.kind), group.kind, title, "`wakeful doctor` lists them.")


def _others(kind: str) -> str:
    """The cause of the alert that stands for those of a kind that have none of their own."""
    return f"{kind}:"


def _kind_of(cause: str) -> str:
    return cause.partition(":")[0]


def _bounded(causes: frozenset[str]) -> frozenset[str]:
    crowded = {kind for kind, count in Counter(map(_kind_of, causes)).items() if count > MAX_CAUSES}
    return frozenset(_others(_kind_of(cause)) if _kind_of(cause) in crowded else cause for cause in causes)


def _over(alerts: list[StoredAlert], present: frozenset[str], is_scan_done: bool) -> Iterator[StoredAlert]:
    """`present` has `_others` for a kind whose causes were too many to keep, so that none is known to be over."""
    causes = Counter(map(_kind_of, present))
    for alert in alerts:
        if _others(alert.kind) in present or (alert.kind in _SCANNED and not is_scan_done):
            continue
        if causes[alert.kind] <= MAX_OPEN if alert.cause == _others(alert.kind) else alert.cause not in present:
            yield alert
