"""Keeps a slow step from starving. Ending a large loop reads all of it, and would lose to every quick reply."""

from collections.abc import Sequence
from datetime import datetime

from wakeful.core.data.effects import Effects
from wakeful.core.data.instance_messages import YieldRequest
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.step.inbox import Receive, Stored
from wakeful.runtime.step.submission import Submission
from wakeful.store.base.records import Change

PATIENCE = 0.5
"""For how many seconds a submission loses races before it asks the other programs to yield."""
MAX_YIELD = 15.0
"""For how many seconds they do. The program that asked may have died."""
_MAX_REMEMBERED = 1_000


class Fairness:
    def __init__(self, environment: Environment) -> None:
        self._monotonic = environment.monotonic
        self._program = environment.random.getrandbits(63)
        self._first_seen: dict[YieldRequest, float] = {}

    def note_loss(self, group: Sequence[Submission]) -> None:
        for submission in group:
            submission.losing_since = submission.losing_since or self._monotonic()

    def ask_to_yield(self, id: str, group: Sequence[Submission], now: datetime) -> Change | None:
        """What to commit in place of the step, if that has lost for too long. Its next try then reads the request."""
        moment = self._monotonic()
        starving = (each for each in group if each.losing_since and moment - each.losing_since > PATIENCE)
        if all((each.substitute or each.input).is_new for each in starving):
            return None
        for submission in group:
            submission.losing_since, submission.needs_fresh_head = None, True
        return Change(f"turn {id}", None, now, Effects(outbox=[(id, YieldRequest(self._program, moment))]), {}, {}, {})

    def must_yield(self, group: Sequence[Submission]) -> bool:
        """The oldest request decides."""
        for submission in group:
            match submission.input:
                case Stored(input=Receive(YieldRequest() as request)):
                    if request.program == self._program:
                        return False
                    if len(self._first_seen) > _MAX_REMEMBERED:
                        self._first_seen.clear()
                    if self._monotonic() - self._first_seen.setdefault(request, self._monotonic()) < MAX_YIELD:
                        return True
        return False
