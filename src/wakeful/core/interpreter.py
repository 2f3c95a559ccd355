"""Advancing: a loop over the agenda that does each token's next operation."""

from collections.abc import Callable
from typing import Any

from wakeful.core import actions, behaviours, calls, routing, timers
from wakeful.core import operations as op
from wakeful.core.actions import ActionFailed, MissingHandler
from wakeful.core.effects import STEP_QUEUE, NewIncident, Work, WorkKind, handler_queue
from wakeful.core.state import Block, Status, Token
from wakeful.core.step import Step
from wakeful.failure import Failure

OPERATIONS_PER_TURN = 2_000
"""After this many, the rest is stored as work and other instances get their turn."""


def advance(step: Step, budget: int = OPERATIONS_PER_TURN) -> None:
    state = step.state
    agenda, tokens = state.agenda, state.tokens
    while agenda:
        token = tokens.get(agenda[-1])
        if token is None or token.block or not token.todo:
            agenda.pop()
            continue
        if not budget:
            break
        budget -= 1
        operation = token.todo.pop()
        try:
            _OPERATIONS[type(operation)](step, token, operation)
        except Exception as error:
            token.todo.append(operation)
            _block(step, token, error)
        token.ticket = 0
    if state.continuation and not agenda:
        step.effects.release(state.continuation)
        state.continuation = 0
    elif agenda and not state.continuation:
        number = state.continuation = step.next_number()
        element = tokens[agenda[-1]].node
        step.effects.scheduled[number] = Work(number, WorkKind.ADVANCE, STEP_QUEUE, step.now, element)


def _block(step: Step, token: Token, error: Exception) -> None:
    number = step.number_for(token)
    if isinstance(error, MissingHandler):
        token.block = Block(number, step.now, error.name)
        step.effects.scheduled[number] = Work(number, WorkKind.ADVANCE, handler_queue(error.name), step.now, token.node)
    else:
        token.block = Block(number, step.now)
        cause = error.error if isinstance(error, ActionFailed) else error
        step.effects.park(number, NewIncident(token.node, Failure.of(cause)))


def _begin(step: Step, root: Token, _: op.Begin) -> None:
    model = step.graph.model
    assert model.start
    first = step.spawn(root, model.start, [op.Enter(model.start, model.silent_start)])
    # In jPDL the token that process-start sees is the one that then moves.
    first.timers = [armed for armed in root.timers if armed.stays]
    root.timers = [armed for armed in root.timers if not armed.stays]


def _complete(step: Step, root: Token, _: op.Complete) -> None:
    step.cancel_timers(root, {armed.number for armed in root.timers})
    step.state.status = Status.COMPLETED
    step.effects.record("completed")


_OPERATIONS: dict[type, Callable[[Step, Token, Any], object]] = {
    op.Begin: _begin,
    op.Enter: routing.enter,
    op.MapInputs: routing.map_inputs,
    op.Arm: lambda step, token, operation: timers.arm(step, token, operation.timer),
    op.Execute: behaviours.execute,
    op.Run: actions.run,
    op.AfterRescue: actions.after_rescue,
    op.Absorb: calls.absorb,
    op.Perform: actions.perform,
    op.Conclude: actions.conclude,
    op.Leave: routing.leave,
    op.MapOutputs: routing.map_outputs,
    op.Route: routing.route,
    op.Take: routing.take,
    op.Divert: routing.divert,
    op.Finish: routing.finish,
    op.Complete: _complete,
}
