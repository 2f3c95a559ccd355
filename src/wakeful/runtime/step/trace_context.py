"""Carries a caller's trace context to the instance that its command starts, whichever thread leads the round."""

from collections.abc import Sequence

from wakeful.runtime.step.correlation import Send
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import Command
from wakeful.telemetry.contexts import current_trace


class _Continue(Command):
    def apply(self, draft: Draft) -> None:
        draft.trace = self.trace


def note_trace(commands: Sequence[Command]) -> None:
    """On the caller's thread."""
    if trace := current_trace():
        for command in commands:
            command.trace = trace
            if isinstance(command, Send):
                command.message.trace = trace


def lead_with_trace(commands: list[Command]) -> None:
    """For one draft with no head. A message may have been stored, and be routed by a command of another sender."""
    command = commands[-1]
    trace = command.message.trace if isinstance(command, Send) else command.trace
    if trace is not None:
        commands.insert(0, _Continue(command.instance_id))
        commands[0].trace = trace
