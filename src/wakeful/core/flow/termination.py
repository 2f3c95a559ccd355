"""How an instance ends, and what its caller is told."""

from typing import Literal

import msgspec

from wakeful.core.data import operations as op
from wakeful.core.data.delays import DEFAULT_TTL
from wakeful.core.data.effects import Message
from wakeful.core.data.instance_messages import Recall, Report
from wakeful.core.data.state import ROOT, Catchable, Herald, Status, Token
from wakeful.core.flow import loop_results
from wakeful.core.kernel import new_instances, variables
from wakeful.core.kernel.step import Step
from wakeful.failure import Failure
from wakeful.model import Event
from wakeful.values import Encoded, encode_variables

HERALDS = "heralds"
"""The name of a part."""


def complete(step: Step, root: Token, operation: op.Complete) -> None:
    if operation.successor is not None:
        birth = new_instances.successor(step, operation.successor)
        step.effects.births += (birth,)
        step.state.next_id = birth.id
        step.effects.record("reinvoked", None, {"instance": birth.id})
    _tell_caller(step, "completed")
    if root.timers:
        step.cancel_timers(root, {armed.number for armed in root.timers})
    root.done.clear()
    step.state.status = Status.COMPLETED
    step.effects.record("completed")
    herald(step)


def cancel(step: Step, by: str | None = None, user: str | None = None) -> None:
    _tell_caller(step, "cancelled")
    stop(step, {"by": by} if by else None, user)


def throw_to_caller(
    step: Step, kind: Literal["error", "escalation"], fault: Failure, values: Encoded, catch: Catchable
) -> None:
    _tell_caller(step, kind, fault, values, goes_on=not catch.interrupting)
    if catch.interrupting:
        stop(step, {kind: fault.code})


def report_uncaught(step: Step, escalation: Failure) -> None:
    """On its way up, it still has the caller's outputs mapped."""
    if step.state.caller and step.state.caller.wants_variables:
        _tell_caller(step, "escalation", escalation, goes_on=True)


def stop(step: Step, detail: dict[str, str] | None = None, user: str | None = None) -> None:
    root = step.state.tokens[ROOT]
    was_ending = any(isinstance(operation, op.Complete) for operation in root.todo)
    loop_results.before_interrupt(step, root)
    earlier = len(step.effects.letters)
    step.interrupt(root)
    if user:
        detail = {**(detail or {}), "user": user}
        for _, letter in step.effects.letters[earlier:]:
            if isinstance(letter, Recall):
                letter.user = user
    step.cancel_timers(root, {armed.number for armed in root.timers})
    root.done = []
    step.state.status = Status.CANCELLED
    step.effects.record("cancelled", None, detail)
    step.wake(root, [] if was_ending else step.event_runs(Event.PROCESS_END, None))
    herald(step)


def herald(step: Step) -> None:
    for wanted in filter(None, (step.state.herald, *step.state.later_heralds)):
        _tell_of_end(step, wanted)


def follow(step: Step, wanted: Herald) -> None:
    """It may have ended while the letter was on its way."""
    state = step.state
    if state.status is not Status.ACTIVE:
        _tell_of_end(step, wanted)
    elif wanted not in (state.herald, *state.later_heralds):
        state.later_heralds += (wanted,)
        copy_heralds(step)


def copy_heralds(step: Step) -> None:
    """Beside the state, so that those who wait are told even if that is damaged."""
    step.effects.new_parts[HERALDS] = msgspec.msgpack.encode((step.state.herald, step.state.later_heralds))


def _tell_of_end(step: Step, wanted: Herald) -> None:
    values = encode_variables({"ended": {"id": step.instance_id, "status": step.state.status.value}})
    message = Message(wanted.key or "", wanted.name, values, step.now, step.now + DEFAULT_TTL, has_default_ttl=True)
    step.effects.posted += (message,)


def _tell_caller(
    step: Step,
    outcome: Literal["completed", "cancelled", "error", "escalation"],
    fault: Failure | None = None,
    values: Encoded | None = None,
    goes_on: bool = False,
) -> None:
    if caller := step.state.caller:
        own = step.state.tokens[ROOT].variables if caller.wants_variables and outcome != "cancelled" else {}
        waited = step.state.has_waited
        report = Report(caller.wait, outcome, variables.load_all(step, own), waited, fault, values, goes_on)
        report.delays, report.relays = step.state.delays, step.state.relays
        step.effects.letters.append((caller.instance_id, report))
