"""Gives a slow step its turn. Ending a large loop reads all of it, and would lose to every quick reply elsewhere."""

from collections.abc import Sequence
from datetime import datetime

from wakeful.core.data.effects import Effects
from wakeful.core.data.instance_messages import YieldRequest
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.step.inbox import ApplyStored
from wakeful.runtime.step.inputs import Command
from wakeful.store.base.records import Change

PATIENCE = 0.5
"""For how many seconds a command loses races before it asks the other programs to wait."""
LONGEST_WAIT = 15.0
"""For how many seconds they do. The program that asked may have died."""
_REMEMBERED = 1_000


class Turns:
    def __init__(self, environment: Environment) -> None:
        self._monotonic = environment.monotonic
        self._name = environment.random.getrandbits(63)
        self._first_seen: dict[YieldRequest, float] = {}

    def lost(self, commands: Sequence[Command]) -> None:
        for command in commands:
            command.losing_since = command.losing_since or self._monotonic()

    def request(self, id: str, commands: Sequence[Command], now: datetime) -> Change | None:
        """What to commit in place of the step, if that has lost for too long. Its next try then reads the letter."""
        moment = self._monotonic()
        if not any(
            each.losing_since and moment - each.losing_since > PATIENCE and not each.is_new for each in commands
        ):
            return None
        for command in commands:
            command.losing_since, command.needs_fresh_head = None, True
        return Change(f"turn {id}", None, now, Effects(outbox=[(id, YieldRequest(self._name, moment))]), {}, {}, {})

    def is_anothers(self, commands: Sequence[Command]) -> bool:
        """The oldest request decides."""
        for command in commands:
            if isinstance(command, ApplyStored) and (request := command.request_for_a_turn()):
                if request.program == self._name:
                    return False
                if len(self._first_seen) > _REMEMBERED:
                    self._first_seen.clear()
                if self._monotonic() - self._first_seen.setdefault(request, self._monotonic()) < LONGEST_WAIT:
                    return True
        return False
