"""Slows those who guess passwords."""

import math
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from datetime import datetime, timedelta

FIRST_PAUSE, LONGEST_PAUSE = timedelta(seconds=1), timedelta(minutes=5)
FORGOTTEN_AFTER = timedelta(hours=1)
MOST_SUSPECTS = 50_000


class Throttle:
    """Each suspect has some free failures. After those, each failure doubles its pause."""

    def __init__(self) -> None:
        self._failures: OrderedDict[Hashable, tuple[int, datetime]] = OrderedDict()

    def seconds_left(self, free: Mapping[Hashable, int], now: datetime) -> int:
        left = timedelta(0)
        for suspect, allowed in free.items():
            count, last = self._standing(suspect, now)
            if count >= allowed:
                left = max(left, last + min(FIRST_PAUSE * 2 ** min(count - allowed, 20), LONGEST_PAUSE) - now)
        return math.ceil(left.total_seconds())

    def note_failure(self, suspect: Hashable, now: datetime) -> None:
        self._failures[suspect] = self._standing(suspect, now)[0] + 1, now
        self._failures.move_to_end(suspect)
        if len(self._failures) > MOST_SUSPECTS:
            self._failures.popitem(last=False)

    def forgive(self, suspect: Hashable) -> None:
        self._failures.pop(suspect, None)

    def _standing(self, suspect: Hashable, now: datetime) -> tuple[int, datetime]:
        count, last = self._failures.get(suspect, (0, now))
        return (count, last) if now - last < FORGOTTEN_AFTER else (0, now)
