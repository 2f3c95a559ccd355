"""What one worker has seen of a service since it last looked at the service's gate."""

import math
import threading
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime

from wakeful.errors import GiveUp, UnstorableValue
from wakeful.failure import Failure
from wakeful.runtime.base.leased_work import Past, Sign

MOST_SETBACKS = 10_000

_VERDICTS = {GiveUp.__name__, UnstorableValue.__name__}


def is_an_answer(failure: Failure) -> bool:
    """The service is there, and has judged this one call."""
    return failure.is_fault or not _VERDICTS.isdisjoint(failure.types)


@dataclass(frozen=True, slots=True)
class Setback:
    instance_id: str
    failure: Failure
    time: datetime
    past: Past
    is_by_answer: bool = False
    """The request had been delivered."""
    unanswered_since: datetime | None = None
    """Set if the call has had no answer at all."""


@dataclass(slots=True)
class News:
    passed: Sign = Sign.NONE
    mended: Sign = Sign.NONE
    """The same, of calls that had failed before."""
    setbacks: deque[Setback] = field(default_factory=lambda: deque(maxlen=MOST_SETBACKS))
    """Those that came after the last success."""
    failed_again: int = 0
    answered_at: datetime | None = None
    """When the service last answered any program. It is read only where it matters."""


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._news: News | None = None
        self.last_good_start = -math.inf
        """When the latest of the tries that have succeeded began."""

    def note_success(self, sign: Sign, past: Past, began: float = -math.inf) -> None:
        if began > self.last_good_start:
            self.last_good_start = began
        # Nearly every success says nothing new, and must not have the threads of a busy service queue for the lock.
        if (news := self._news) and news.passed >= sign and past is Past.UNTRIED and not news.setbacks:
            return
        with self._lock:
            news = self._news = self._news or News()
            news.passed = max(news.passed, sign)
            if past is not Past.UNTRIED:
                news.mended = max(news.mended, sign)
            if news.setbacks and (sign is Sign.ANSWERED or not news.setbacks[-1].is_by_answer):
                news.setbacks.clear()

    def note_failure(self, setback: Setback) -> None:
        with self._lock:
            news = self._news = self._news or News()
            news.setbacks.append(setback)
            news.failed_again += setback.past is Past.FAILED_IN_OUTAGE

    @property
    def has_news(self) -> bool:
        return self._news is not None

    def take(self) -> News | None:
        with self._lock:
            news, self._news = self._news, None
        return news
