"""Work whose worker keeps dying runs alone, so that only the culprit is parked. Other work gets half of the time."""

from wakeful.runtime.base.leased_work import LeasedWork
from wakeful.settings import Settings
from wakeful.store.base.records import ReadyQueues


class Quarantine:
    def __init__(self, settings: Settings, held: set[LeasedWork]) -> None:
        self.suspect_after = max(2, settings.max_crashes - 2)
        """Every kill gives a crash to all that the worker held, so only the last two lives are spent alone."""
        self.suspect: LeasedWork | None = None
        self._held = held
        self._patience = settings.lease.total_seconds()
        self._since: float | None = None
        self._not_before = 0.0

    @property
    def is_on(self) -> bool:
        """No other call may begin."""
        return self._since is not None

    def admits_suspect(self, found: ReadyQueues, now: float) -> bool:
        if self.suspect in self._held:
            return False
        if self.suspect and self._since is not None:
            self._not_before = now + (now - self._since)
            self.suspect = self._since = None
        if not found.suspects or (now < self._not_before and (found.ready or self._held)):
            self._since = None
            return False
        if self._since is None:
            self._since = now
        # A call that runs for minutes must not keep all else waiting, so it is put at risk instead.
        return not self._held or now - self._since > self._patience
