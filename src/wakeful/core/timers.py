"""Setting and firing timers."""

from datetime import datetime

from wakeful.core import operations as op
from wakeful.core import routing, variables
from wakeful.core.effects import STEP_QUEUE, Work, WorkKind
from wakeful.core.state import ArmedTimer, Token
from wakeful.core.step import Step
from wakeful.errors import ExpressionError
from wakeful.expressions import as_text, evaluate, parse_cycle, parse_duration, parse_moment
from wakeful.model import Event, Timer


def arm(step: Step, token: Token, timer: Timer, *, stays: bool = False) -> ArmedTimer | None:
    """None if it is a cycle of no firings."""
    resolve = variables.resolver(step, token)
    due = parse_moment(evaluate(timer.date, resolve)) if timer.date else step.now
    interval = repeats = None
    if timer.duration:
        due = parse_duration(evaluate(timer.duration, resolve)).after(due)
    if timer.cycle:
        cycle = parse_cycle(evaluate(timer.cycle, resolve))
        if cycle.count == 0:
            return None
        due = cycle.start or parse_duration(cycle.interval).after(due)
        interval, repeats = cycle.interval, cycle.count and cycle.count - 1
    elif timer.repeat:
        interval = as_text(evaluate(timer.repeat, resolve))
    if interval is not None and _after(due, interval) <= due:
        raise ExpressionError(f"timer {timer.name!r} repeats every {interval!r}, which is not a positive time")
    armed = ArmedTimer(step.next_number(), timer, due, stays, interval, repeats)
    _schedule(step, token, armed)
    token.todo += step.event_runs(Event.TIMER_CREATE, token.node)
    return armed


def _after(due: datetime, interval: str) -> datetime:
    return parse_duration(interval).after(due)


def _schedule(step: Step, token: Token, armed: ArmedTimer) -> None:
    token.timers.append(armed)
    _add_work(step, token, armed)


def _add_work(step: Step, token: Token, armed: ArmedTimer) -> None:
    armed.held = False
    step.effects.scheduled[armed.number] = Work(armed.number, WorkKind.TIMER, STEP_QUEUE, armed.due, token.node)


def release_held(step: Step, token: Token) -> None:
    for armed in token.timers:
        if armed.held:
            _add_work(step, token, armed)


def _is_leaving(token: Token) -> bool:
    arriving = (op.Execute, op.Perform, op.AfterRescue)
    return not (token.wait or token.children or any(isinstance(operation, arriving) for operation in token.todo))


def fire(step: Step, token: Token, armed: ArmedTimer) -> None:
    timer = armed.timer
    if timer.transition is not None and token.todo and _is_leaving(token):
        # An input has won the race. What it has yet to do may cancel this timer, which must not overturn it.
        armed.held = True
        step.effects.record("timer-held", token.node, {"timer": timer.name})
        if not token.block:
            _add_work(step, token, armed)
        return
    way_out = _way_out(step, token, armed)
    if not way_out and armed.interval and armed.repeats != 0:
        due, repeats = _after(armed.due, armed.interval), armed.repeats and armed.repeats - 1
        _schedule(step, token, ArmedTimer(step.next_number(), timer, due, armed.stays, armed.interval, repeats))
    step.cancel_timers(token, {armed.number})
    step.effects.record("timer", token.node, {"timer": timer.name})
    runs: list[op.Operation] = [op.Run(action, Event.TIMER, token.node or None) for action in reversed(timer.actions)]
    runs += step.event_runs(Event.TIMER, token.node)
    if way_out:
        step.interrupt(token)
        step.wake(token, way_out + runs)
    elif timer.boundary:
        step.require_room(1)
        step.spawn(step.state.tokens[token.parent], token.node, [op.Enter(timer.boundary)])
    else:
        # They queue behind what the token is blocked on, and only once however often the timer repeats.
        token.todo[:0] = [run for run in runs if run not in token.todo]
        step.wake(token, [])


def _way_out(step: Step, token: Token, armed: ArmedTimer) -> list[op.Operation]:
    """How the timer moves its token. Empty if it leaves it where it is."""
    timer = armed.timer
    if token.wait and token.wait.number == armed.number:
        return [op.Leave()]
    if timer.boundary and timer.interrupting:
        return routing.diversion(step, token, timer.boundary)
    if timer.transition is not None and token.node and not token.children:
        flows = step.graph.nodes[token.node].flows
        if any(flow.name == timer.transition for flow in flows):
            return [op.Leave(timer.transition), *step.event_runs(Event.BEFORE_SIGNAL, token.node)]
    return []


def is_guarded(step: Step, token: Token) -> bool:
    """Whether a timer will move the token if nothing else does."""
    return any(_way_out(step, holder, armed) for holder in step.lineage(token) for armed in holder.timers)
