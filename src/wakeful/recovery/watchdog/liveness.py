"""The one check that no worker can make: whether any is alive. Servers make it."""

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta

from wakeful.core.data.effects import STEP_QUEUE
from wakeful.recovery.watchdog.alerts import AlertSender, announce
from wakeful.recovery.watchdog.findings import ProblemKind
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.worker.maintenance import IsStopping, Maintenance, MaintenanceTask
from wakeful.store.queries.alerts import NewAlert
from wakeful.text import moment_text

NO_WORKER = "no-worker:any"
MAX_PAUSE = timedelta(seconds=10)


def lacks_workers(environment: Environment) -> bool:
    store, settings = environment.store, environment.settings
    if ProblemKind.NO_WORKER in settings.watchdog.ignore or store.workers.count_engines():
        return False
    return STEP_QUEUE not in store.health.queues_awaited_back(settings.lease)


class LivenessCheck:
    def __init__(self, environment: Environment, senders: Sequence[AlertSender]) -> None:
        self._environment, self._senders = environment, senders
        self._settings = environment.settings.watchdog
        self._pause = min(self._settings.every, MAX_PAUSE)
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
        lap, standing = alerts.cursor_and_open()
        told = [alert for alert in standing if alert.cause == NO_WORKER]
        since = self._lacking_since = (self._lacking_since or now) if lacks_workers(self._environment) else None
        if told and since is None:
            announce(alerts, self._senders, lap, (), told, now, is_stopping)
        elif since and not told and now - since >= self._settings.patience:
            body = (
                f"None has been seen since {moment_text(since)}. No service is called, no timer fires, and no other "
                "alert is raised.\n\nStart a worker: `wakeful worker --app APP`."
            )
            alert = NewAlert(NO_WORKER, ProblemKind.NO_WORKER, "No worker is alive", body)
            announce(alerts, self._senders, lap, [alert], (), now, is_stopping)
