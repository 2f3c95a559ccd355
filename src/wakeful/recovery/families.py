"""Accounts for a selected instance together with the parked ones that it called: the worst outcome is its own."""

from collections import defaultdict
from collections.abc import Sequence

from wakeful.recovery.report import ResumeReport
from wakeful.store.interface import Store


class Families:
    def __init__(self, store: Store, report: ResumeReport) -> None:
        self._store, self._report = store, report
        # An instance with no incident of its own is skipped, which says nothing once another has been resumed.
        self._best_first = (report.skipped, report.would_resume, report.recovered, report.failed_again, report.pending)
        self._selected_for: dict[str, list[str]] = defaultdict(list)
        self._open: dict[str, int] = {}
        self._worst: dict[str, tuple[int, str]] = {}

    def members(self, block: Sequence[str]) -> list[str]:
        """The instances to resume for these. One that is still being followed is not given again."""
        fresh = []
        for selected, member in (*((id, id) for id in block), *self._store.parked_below(block)):
            if member not in self._selected_for:
                fresh.append(member)
            self._selected_for[member].append(selected)
            self._open[selected] = self._open.get(selected, 0) + 1
        return fresh

    def add(self, to: list[str], member: str, reason: str = "") -> None:
        rank = next(rank for rank, each in enumerate(self._best_first) if each is to)
        for selected in self._selected_for.pop(member):
            told = f"in the called instance {member}: {reason}" if reason and member != selected else reason
            self._worst[selected] = max(self._worst.get(selected, (0, "")), (rank, told))
            self._open[selected] -= 1
            if not self._open[selected]:
                del self._open[selected]
                worst, why = self._worst.pop(selected)
                self._best_first[worst].append(selected)
                if why:
                    self._report.reasons[selected] = why
