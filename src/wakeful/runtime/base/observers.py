"""Tells whoever keeps metrics how long rounds and tries take."""

from typing import Literal, Protocol

from wakeful.runtime.base.leased_work import LeasedWork

TryOutcome = Literal["ok", "later", "fault", "error", "timeout"]


class Observer(Protocol):
    """It is called on the threads that do the work, so it must be quick, and must not raise."""

    def round_ended(self, seconds: float, inputs: int) -> None: ...

    def try_ended(self, service: str, seconds: float, outcome: TryOutcome) -> None: ...


class Observers(list[Observer]):
    def __init__(self) -> None:
        self._overdue: set[LeasedWork] = set()
        """Tries that were reported at their time limit, until their code returns."""

    def round_ended(self, seconds: float, inputs: int) -> None:
        for observer in self:
            observer.round_ended(seconds, inputs)

    def try_ended(self, work: LeasedWork, service: str, seconds: float, outcome: TryOutcome | None) -> None:
        """None is a try that was handed back, and so does not count."""
        if work in self._overdue:
            self._overdue.discard(work)
        elif outcome:
            if outcome == "timeout":
                self._overdue.add(work)
            for observer in self:
                observer.try_ended(service, seconds, outcome)
