"""Alerts: their text, storing those that open and clear, sending them, and the one that no worker is alive."""

import logging
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta

from wakeful.core.data.effects import STEP_QUEUE
from wakeful.recovery.watchdog import why
from wakeful.recovery.watchdog.destinations import Destination, NotSent, one_line
from wakeful.recovery.watchdog.findings import Occurrence, ProblemGroup, ProblemKind
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.worker.maintenance import IsStopping, Maintenance, MaintenanceTask
from wakeful.store.base.sql import MICROSECOND
from wakeful.store.queries.alerts import Alerts, Delivery, NewAlert, ScanCursor, StoredAlert
from wakeful.telemetry.redaction import hidden
from wakeful.text import moment_text

log = logging.getLogger("wakeful")

SEND_EVERY = timedelta(seconds=10)
MAX_BACKOFF = timedelta(minutes=15)
LEASE = timedelta(minutes=2)
"""In real time. If a worker dies as it sends, another sends the notice again after this long."""
DELIVERY_BATCH = 50
MAX_TITLE, MAX_LINE = 150, 300
MAX_NAMED = 100
NO_WORKER = "no-worker:any"
MAX_LIVENESS_PAUSE = timedelta(seconds=10)


class AlertSender:
    """Sends one destination its notices, and tries again until it has them."""

    def __init__(self, environment: Environment, destination: Destination) -> None:
        self._environment, self._alerts, self.destination = environment, environment.store.alerts, destination

    @property
    def task(self) -> MaintenanceTask:
        """One for each destination, as workers may have different ones, and a slow one must hold up no other."""
        return MaintenanceTask(f"alerts {self.destination.id}", SEND_EVERY, self.deliver)

    def deliver(self, is_stopping: IsStopping) -> None:
        self._alerts.add_deliveries(self.destination.id, self._environment.now())
        for _ in range(DELIVERY_BATCH):
            delivery = self._next()
            if delivery is None or is_stopping() or not self._send(delivery):
                return

    def _next(self) -> Delivery | None:
        """The notices of one cause keep their order. One that a destination always refuses holds up no other cause."""
        firsts: dict[str, Delivery] = {}
        for delivery in self._alerts.owed(self.destination.id):
            firsts.setdefault(delivery.alert.cause, delivery)
        now = self._environment.now()
        # A time further off was set by another clock.
        return next((each for each in firsts.values() if not now < each.due <= now + MAX_BACKOFF), None)

    def _send(self, delivery: Delivery) -> bool:
        real_now = self._environment.store.database.real_now()
        if not self._alerts.claim(delivery, real_now, real_now + LEASE // MICROSECOND):
            return False
        alert = delivery.alert
        try:
            if delivery.sent and alert.cleared_at:
                opened, cleared = moment_text(alert.opened_at), moment_text(alert.cleared_at)
                span = f"It was reported at {opened}, and over at {cleared}."
                self.destination.send(f"[Wakeful] Cleared: {alert.title}", span, is_good_news=True)
            else:
                self.destination.send(f"[Wakeful] {alert.title}", alert.body, is_good_news=False)
        except NotSent as error:
            delay = min(SEND_EVERY * 2 ** min(delivery.tries, 16), MAX_BACKOFF)
            log.warning("an alert to %s will be tried again in %s: %s", self.destination, why.duration(delay), error)
            self._alerts.note_failure(delivery, str(error), self._environment.now() + delay)
            return False
        self._alerts.note_sent(delivery)
        return True


def new_alert(
    group: ProblemGroup, occurrences: Sequence[Occurrence], is_partial: bool, earlier: StoredAlert | None = None
) -> NewAlert:
    since = f", the first since {moment_text(group.since)}" if group.since else ""
    lines = [f"{'At least ' if is_partial else ''}{group.count:,} of this cause{since}.", ""]
    if earlier:
        names = ", ".join(each.name for each in unreported(occurrences, earlier))
        among = f", among them {names}" if names else ""
        lines.insert(0, f"There are new ones since the notice of {moment_text(earlier.opened_at)}{among}.")
    for each in group.samples:
        place = (each.instance_id or "") + (f" at {each.element}" if each.element else "")
        lines.append(one_line(hidden(f"{place}: {each.message}" if place else each.message), MAX_LINE))
    lines += ("", one_line(group.advice, MAX_LINE))
    named = tuple(dict.fromkeys((*(each.name for each in occurrences), *(earlier.named if earlier else ()))))
    title, replaces = one_line(hidden(group.title), MAX_TITLE), earlier.id if earlier else None
    return NewAlert(group.cause, group.kind, title, "\n".join(lines), group.count, named[:MAX_NAMED], replaces)


def unreported(occurrences: Sequence[Occurrence], alert: StoredAlert) -> list[Occurrence]:
    return [
        each for each in occurrences if each.name not in alert.named and (not each.time or each.time >= alert.opened_at)
    ]


def announce(
    alerts: Alerts,
    senders: Sequence[AlertSender],
    cursor: ScanCursor,
    opened: Sequence[NewAlert],
    over: Sequence[StoredAlert],
    now: datetime,
    is_stopping: IsStopping,
) -> bool:
    """False, with nothing done, if another program has stored its own findings since `cursor` was read."""
    cleared = {alert.id: alert for alert in over if alert.kind != ProblemKind.REPAIRED}
    if not alerts.conclude(cursor, opened, cleared, [alert.id for alert in over if alert.id not in cleared], now):
        return False
    for new in opened:
        log.warning("alert: %s. %s", new.title, " ".join(new.body.split()))
    for alert in cleared.values():
        log.warning("cleared: %s", alert.title)
    for sender in senders if opened or cleared else ():
        sender.deliver(is_stopping)
    return True


def lacks_workers(environment: Environment) -> bool:
    store, settings = environment.store, environment.settings
    if ProblemKind.NO_WORKER in settings.watchdog.ignore or store.workers.count_engines():
        return False
    return STEP_QUEUE not in store.health.queues_awaited_back(settings.lease)


class LivenessCheck:
    """The one check that no worker can make: whether any is alive. Servers make it."""

    def __init__(self, environment: Environment, senders: Sequence[AlertSender]) -> None:
        self._environment, self._senders = environment, senders
        self._settings = environment.settings.watchdog
        self._pause = min(self._settings.every, MAX_LIVENESS_PAUSE)
        self._lacking_since: datetime | None = None
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        self._running: dict[int, ExitStack] = {}
        """By process, as a fork leaves the threads behind."""

    def start(self) -> None:
        """It may be called again and again."""
        if os.getpid() in self._running or not self._settings.enabled:
            return
        with self._lock:
            if os.getpid() not in self._running:
                maintenance = Maintenance(self._environment)
                maintenance.add(MaintenanceTask("liveness", self._pause, self.look, is_shared=False))
                for sender in self._senders:
                    maintenance.add(sender.task)
                self._running[os.getpid()] = stack = ExitStack()
                stack.enter_context(maintenance.running())

    def start_soon(self) -> None:
        """Not at once, as a short command may have imported the application, and need no database."""
        if self._timer is None:
            self._timer = threading.Timer(self._pause.total_seconds(), self.start)
            self._timer.daemon = True
            self._timer.start()

    def stop(self) -> None:
        if timer := self._timer:
            self._timer = None
            timer.cancel()
            timer.join()
        if stack := self._running.pop(os.getpid(), None):
            stack.close()
            self._lacking_since = None

    def look(self, is_stopping: IsStopping) -> None:
        alerts, now = self._environment.store.alerts, self._environment.now()
        cursor, open_alerts = alerts.cursor_and_open()
        told = [alert for alert in open_alerts if alert.cause == NO_WORKER]
        since = self._lacking_since = (self._lacking_since or now) if lacks_workers(self._environment) else None
        if told and since is None:
            announce(alerts, self._senders, cursor, (), told, now, is_stopping)
        elif since and not told and now - since >= self._settings.patience:
            body = (
                f"None has been seen since {moment_text(since)}. No service is called, no timer fires, and no other "
                "alert is raised.\n\nStart a worker: `wakeful worker --app APP`."
            )
            alert = NewAlert(NO_WORKER, ProblemKind.NO_WORKER, "No worker is alive", body)
            announce(alerts, self._senders, cursor, [alert], (), now, is_stopping)
