"""Accepting inputs. No user code runs here, and after a refusal the step is thrown away."""

from enum import StrEnum

from wakeful.core import behaviours, calls, routing, timers, variables
from wakeful.core import operations as op
from wakeful.core.state import ROOT, Status, Token, WaitKind
from wakeful.core.step import Step
from wakeful.errors import AmbiguousSignal, InstanceEnded, NotWaiting
from wakeful.failure import Failure
from wakeful.model import Event
from wakeful.values import Encoded, Payload


class Outcome(StrEnum):
    """What became of a reply or a fault."""

    APPLIED = "applied"
    DUPLICATE = "duplicate"
    """A reply or a fault had already closed that visit."""
    STALE = "stale"
    """Something else had: a timer, a signal, a cancel."""
    ACCEPTED = "accepted"
    """Only with `connection=`: the visit is open, and the answer counts from the caller's commit."""


def wait_id(instance_id: str, number: int) -> str:
    return f"{instance_id}-{number}"


def start(step: Step, values: Encoded, *, hold: bool) -> None:
    root = step.state.tokens[ROOT]
    variables.write(step, [root.variables], values)
    step.state.held_at_start = hold
    step.effects.record("started")
    step.wake(root, [op.Begin(), *step.event_runs(Event.PROCESS_START, None)])


def signal(step: Step, at: str | None, wait: str | None, transition: str | None, values: Encoded) -> None:
    _require_live(step)
    token = _signalled_token(step, at, wait)
    routing.require_way_out(step.graph.nodes[token.node], transition)
    step.interrupt(token)
    variables.write(step, variables.scopes(step, token), values)
    routing.require_open_guard(step, token, transition)
    step.effects.record("signalled", token.node, None if transition is None else {"transition": transition})
    step.wake(token, behaviours.signalled(step, token, transition))


def _signalled_token(step: Step, at: str | None, wait: str | None) -> Token:
    waiting = {
        token.wait.number: token
        for token in step.state.tokens.values()
        if token.wait and token.wait.kind is not WaitKind.JOIN
    }
    found = [token for number, token in sorted(waiting.items()) if wait in (None, wait_id(step.instance_id, number))]
    if at is not None:
        by_label = [token for token in found if step.graph.nodes[token.node].name == at]
        found = [token for token in found if token.node == at] or by_label
    places = ", ".join(sorted({repr(token.node) for token in waiting.values()}))
    if not found:
        wanted = f" at {at!r:.80}" if at is not None else f" with the id {wait!r:.80}" if wait is not None else ""
        others = f"; it waits at {places}" if places else ""
        raise NotWaiting(f"instance {step.instance_id} has no wait{wanted} that a signal can end{others}")
    if at is None and len({token.node for token in found}) > 1:
        raise AmbiguousSignal(f"instance {step.instance_id} waits at {places}; say which one to signal")
    return found[0]


def reply(step: Step, visit: int, element: str, payload: Payload, transition: str | None = None) -> Outcome:
    token = caller(step, visit)
    if token is None:
        return _record_late(step, visit, element, "reply")
    if transition is not None:
        routing.require_flow(step.graph.nodes[token.node], transition)
    calls.accept_reply(step, token, payload, transition)
    return Outcome.APPLIED


def fail(step: Step, visit: int, element: str, failure: Failure, values: Encoded, tries: int = 1) -> Outcome:
    """A fault, or the failure of a call's last try."""
    token = caller(step, visit)
    if token is None:
        return _record_late(step, visit, element, "fault" if failure.is_fault else "failure")
    calls.accept_failure(step, token, failure, values, tries)
    return Outcome.APPLIED


def caller(step: Step, visit: int) -> Token | None:
    """The token that still waits for an answer on that visit."""
    for token in step.state.tokens.values():
        wait = token.wait
        if wait and wait.number == visit and wait.call and not wait.call.faulted:
            return token
    return None


def _record_late(step: Step, visit: int, element: str, answer: str) -> Outcome:
    outcome = Outcome.STALE if step.state.was_abandoned(visit) else Outcome.DUPLICATE
    step.effects.record(outcome.value, element, {"answer": answer, "visit": visit})
    return outcome


def take_up(step: Step, number: int) -> None:
    """Stored work that needs no service has come due: a timer, a yielded advance, or a handler's turn."""
    step.effects.release(number)
    if number == step.state.continuation:
        step.state.continuation = 0
        return
    for token in step.state.tokens.values():
        if token.block and token.block.number == number:
            _unblock(step, token, number)
            return
        for armed in token.timers:
            if armed.number == number:
                timers.fire(step, token, armed)
                return


def hand_to_proxy(step: Step, visit: int) -> bool:
    """A program that lacked the state proxy of a task's name took it for a service. Start the task over."""
    token = caller(step, visit)
    if token is None or token.proxy:
        return False
    step.close_wait(token)
    step.wake(token, [op.Execute()])
    return True


def resume(step: Step, number: int, element: str) -> int:
    """Close an incident and try again. Gives the number of the work or incident that will tell how it went."""
    step.effects.record("resumed", element)
    for token in step.state.tokens.values():
        if token.block and token.block.number == number and token.block.handler is None:
            step.effects.release(number)
            return _unblock(step, token, step.next_number())
        if token.wait and token.wait.number == number and token.wait.call and token.wait.call.faulted:
            step.close_wait(token)
            token.ticket = step.next_number()
            again = op.Perform(token.proxy.handle) if token.proxy else op.Execute()
            step.wake(token, [again])
            return token.ticket
    step.effects.postpone(number, step.now)
    return number


def _unblock(step: Step, token: Token, ticket: int) -> int:
    token.block, token.ticket = None, ticket
    timers.release_held(step, token)
    step.wake(token, [])
    return ticket


def cancel(step: Step) -> None:
    _require_live(step)
    root = step.state.tokens[ROOT]
    was_ending = any(isinstance(operation, op.Complete) for operation in root.todo)
    step.interrupt(root)
    step.cancel_timers(root, {armed.number for armed in root.timers})
    step.state.status = Status.CANCELLED
    step.effects.record("cancelled")
    step.wake(root, [] if was_ending else step.event_runs(Event.PROCESS_END, None))


def _require_live(step: Step) -> None:
    if step.state.status is not Status.ACTIVE:
        raise InstanceEnded(f"instance {step.instance_id} is already {step.state.status}")
