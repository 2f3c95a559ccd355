"""One turn of the watchdog: run the checks, and store which alerts that opens and clears."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from wakeful.core.reply_tokens import hidden
from wakeful.recovery.alerts.courier import Courier
from wakeful.recovery.alerts.destinations import one_line
from wakeful.recovery.watchdog import checks
from wakeful.recovery.watchdog.outlook import Outlook
from wakeful.recovery.watchdog.problems import MOST_CAUSES, Diagnosis, ProblemGroup, ProblemKind
from wakeful.recovery.watchdog.sweep import Sweep
from wakeful.runtime.chores import IsStopping
from wakeful.runtime.environment import Environment
from wakeful.runtime.host import Host
from wakeful.store.alerts import Lap, NewAlert, StoredAlert
from wakeful.wording import moment_text

log = logging.getLogger("wakeful")

REPAIRER = "watchdog"
MOST_OPEN = 20
"""Alerts of one kind. One more then stands for all the rest."""
LONGEST_TITLE, LONGEST_LINE = 150, 300

_SWEPT = {ProblemKind.OVERDUE, ProblemKind.STRANDED, ProblemKind.REPAIRED, ProblemKind.UNREADABLE}
"""Only a whole lap shows that one of these is over."""
_MAY_PASS = {ProblemKind.UNSERVED, ProblemKind.INCIDENT, ProblemKind.NOTIFICATIONS}


class Patrol:
    def __init__(self, environment: Environment, host: Host, couriers: Sequence[Courier]) -> None:
        self._environment, self._host, self._couriers = environment, host, couriers
        self._settings, self._store = environment.settings.watchdog, environment.store

    def take_turn(self, is_stopping: IsStopping) -> None:
        lap, alerts = self._store.alerts.standing()
        goal = lap.goal if lap.reached else self._store.watch.newest_id()
        found, reached, now = self._look(lap.reached, goal, is_stopping)
        on_lap = lap.causes | {group.cause for group in found.groups if group.kind in _SWEPT}
        on_lap |= {_others(kind) for kind in found.crowded & _SWEPT}
        present = on_lap | {group.cause for group in found.groups} | set(map(_others, found.crowded))
        over = list(_over(alerts, present, is_lap_done=not reached))
        staying = [alert for alert in alerts if alert not in over]
        opened = list(self._openings(found, staying, now, is_partial=bool(lap.reached or reached)))
        if not (opened or over or reached != lap.reached):
            return
        cleared = {alert.id: alert for alert in over if alert.kind != ProblemKind.REPAIRED}
        closed = [alert.id for alert in over if alert.id not in cleared]
        kept = _bounded(on_lap) if reached else frozenset()
        if not self._store.alerts.conclude(Lap(lap.serial, reached, goal, kept), opened, cleared, closed, now):
            return
        for new in opened:
            log.warning("alert: %s. %s", new.title, " ".join(new.body.split()))
        for alert in cleared.values():
            log.warning("cleared: %s", alert.title)
        for courier in self._couriers if opened or cleared else ():
            courier.deliver(is_stopping)

    def _look(self, after: str, goal: str, is_stopping: IsStopping) -> tuple[Diagnosis, str, datetime]:
        environment, settings = self._environment, self._settings
        # This program is at work even in `run_until_idle`, where it does not announce itself.
        worker = self._host.present_worker
        served = self._store.watch.health.queues_awaited_back(environment.settings.lease)
        outlook = Outlook(environment, will_work=True, also_served=served | (worker.queues if worker else set()))
        found = Diagnosis(0, settings.ignore)
        checks.check_all(environment, outlook, found, 0)
        checks.check_destinations(self._store, [courier.destination for courier in self._couriers], found)
        sweep = Sweep(self._store, self._host.stepper, outlook, found, REPAIRER if settings.repair else None)
        reached = sweep.run(after, goal, settings.batch, is_stopping)
        return found, reached, outlook.now

    def _openings(
        self, found: Diagnosis, staying: list[StoredAlert], now: datetime, is_partial: bool
    ) -> Iterator[NewAlert]:
        known, open_by_kind = {alert.cause for alert in staying}, Counter(alert.kind for alert in staying)
        for group in found.groups:
            may_pass = group.kind in _MAY_PASS and group.since and now - group.since < self._settings.patience
            if may_pass or group.cause in known or _others(group.kind) in known:
                continue
            open_by_kind[group.kind] += 1
            if open_by_kind[group.kind] <= MOST_OPEN:
                yield _alert(group, is_partial and group.kind in _SWEPT)
            else:
                known.add(_others(group.kind))
                title = f"Problems of the kind {group.kind} have more than {MOST_OPEN} causes"
                yield NewAlert(_others(group.kind), group.kind, title, "`wakeful doctor` lists them.")


def _others(kind: str) -> str:
    """The cause of the alert that stands for those of a kind that have none of their own."""
    return f"{kind}:"


def _kind_of(cause: str) -> str:
    return cause.partition(":")[0]


def _bounded(causes: frozenset[str]) -> frozenset[str]:
    crowded = {kind for kind, count in Counter(map(_kind_of, causes)).items() if count > MOST_CAUSES}
    return frozenset(_others(_kind_of(cause)) if _kind_of(cause) in crowded else cause for cause in causes)


def _over(alerts: list[StoredAlert], present: frozenset[str], is_lap_done: bool) -> Iterator[StoredAlert]:
    """`present` has `_others` for a kind whose causes were too many to keep, so that none is known to be over."""
    causes = Counter(map(_kind_of, present))
    for alert in alerts:
        if _others(alert.kind) in present or (alert.kind in _SWEPT and not is_lap_done):
            continue
        if causes[alert.kind] <= MOST_OPEN if alert.cause == _others(alert.kind) else alert.cause not in present:
            yield alert


def _alert(group: ProblemGroup, is_partial: bool) -> NewAlert:
    since = f", the first since {moment_text(group.since)}" if group.since else ""
    lines = [f"{'At least ' if is_partial else ''}{group.count:,} of this cause{since}.", ""]
    for each in group.samples:
        place = "".join((each.instance_id or "", f" at {each.element}" if each.element else ""))
        lines.append(one_line(hidden(f"{place}: {each.message}" if place else each.message), LONGEST_LINE))
    lines += ("", one_line(group.advice, LONGEST_LINE))
    return NewAlert(group.cause, group.kind, one_line(hidden(group.title), LONGEST_TITLE), "\n".join(lines))
