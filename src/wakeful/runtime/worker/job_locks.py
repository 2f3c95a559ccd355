"""Keeps the runs of a scheduled job apart. Its scheduler cannot, as it has no say when a suspended one is resumed."""

import logging
import time

from wakeful.errors import OutcomeUnknown, StoreError
from wakeful.runtime.base.call import Call
from wakeful.store.queries.schedules import Schedules

log = logging.getLogger("wakeful")

MIN_PAUSE, MAX_WAIT = 0.01, 1.0


class JobLock:
    def __init__(self, schedules: Schedules, call: Call, fence: int) -> None:
        name = call.variables.get("schedule")
        is_needed = isinstance(name, str) and call.variables.get("overlap") != "allow"
        self._schedules, self._row = schedules, (str(name), call.instance_id, fence) if is_needed else None

    def acquire(self, time_limit: float) -> bool:
        """It waits only for a small part of the try's time limit. If that is in vain, the call is handed back."""
        pause, left = MIN_PAUSE, min(MAX_WAIT, time_limit / 10)
        try:
            while self._row and not self._schedules.lock(*self._row):
                if left <= 0:
                    return False
                time.sleep(min(pause, left))
                pause, left = 2 * pause, left - pause
        except (StoreError, OutcomeUnknown) as error:
            log.warning("a run of a job waits for the database: %s", error)
            return False
        return True

    def release(self) -> None:
        try:
            if self._row:
                self._schedules.unlock(*self._row)
        except (StoreError, OutcomeUnknown) as error:
            log.warning("the lock of a job's run lasts until its outcome is stored: %s", error)
