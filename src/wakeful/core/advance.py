"""Advancing: a loop over the agenda that does each token's next operation."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wakeful.core.data import operations as op
from wakeful.core.data.effects import STEP_QUEUE, Work, WorkKind, handler_queue
from wakeful.core.data.state import ROOT, Block, Token
from wakeful.core.flow import compensation, gateways, loops, termination, transitions
from wakeful.core.kernel import mappings, variables
from wakeful.core.kernel.context import ActionFailed, MissingHandler
from wakeful.core.kernel.step import Aftermath, Step
from wakeful.core.nodes import (
    actions,
    child_processes,
    detached_starts,
    dispatch,
    service_calls,
    subscriptions,
    timers,
    user_tasks,
)
from wakeful.failure import Failure

OPERATIONS_PER_TURN = 2_000
"""After this many, the rest is stored as work and other instances get their turn."""


_COST_OF_A_LOOK = 10
"""Looking among the buffered messages takes a query."""
_LOOKS_BEFORE_YIELDING = 1_000


def advance(step: Step, budget: int = OPERATIONS_PER_TURN, halt: Failure | None = None) -> None:
    """With `halt`, each token that could go on is parked instead."""
    state = step.state
    agenda = state.agenda
    token, may_look = None, budget > 0
    while True:
        if step.aftermath:
            _follow_up(step, step.aftermath, token.laps if token else 0)
        if not agenda:
            if not state.unheard or budget <= 0:
                break
            budget -= _COST_OF_A_LOOK
            subscriptions.collect_message(step, next(iter(state.unheard)))
            token = None
            continue
        token = state.tokens.get(agenda[-1]) or step.find(agenda[-1])
        if token is None or not token.todo or (token.block and (halt or not _passes_block(token.todo[-1]))):
            agenda.pop()
            continue
        if halt:
            step.park(token, halt)
            continue
        if budget <= 0:
            if not (may_look and state.unheard):
                break
            # Or no message could reach the instance for as long as it is busy.
            for mailbox in list(state.unheard)[:_LOOKS_BEFORE_YIELDING]:
                subscriptions.collect_message(step, mailbox)
            token, may_look = None, False
            continue
        budget -= 1
        operation = token.todo.pop()
        try:
            _OPERATIONS[type(operation)](step, token, operation)
        except Exception as error:
            token.todo.append(replace(operation, passes_block=False) if isinstance(operation, op.Watch) else operation)
            if not token.block:
                _block(step, token, error)
        token.ticket = 0
    step.is_timing_out = False
    if not agenda:
        state.relays = 0
    if state.continuation and not (agenda or state.unheard):
        step.effects.release(state.continuation)
        state.continuation = 0
    elif (agenda or state.unheard) and not state.continuation:
        number = state.continuation = step.next_number()
        element = state.tokens[agenda[-1]].node if agenda else ""
        step.effects.scheduled[number] = Work(number, WorkKind.ADVANCE, STEP_QUEUE, step.now, element)


def _passes_block(operation: op.Operation) -> bool:
    return isinstance(operation, op.Watch) and operation.passes_block


def _follow_up(step: Step, aftermath: Aftermath, laps: int) -> None:
    """`laps` are those of the token that has caused it, and 0 for an input."""
    step.aftermath = None
    gateways.notice(step, aftermath.scopes, laps)
    if aftermath.changes:
        subscriptions.notice(step, aftermath.changes, laps)
    if aftermath.farewells:
        todo = step.state.tokens[ROOT].todo
        if step.state.departed and op.Forget() not in todo:
            todo.append(op.Forget())
        todo += reversed(aftermath.farewells)
        step.state.agenda.append(ROOT)


def _block(step: Step, token: Token, error: Exception) -> None:
    if isinstance(error, MissingHandler):
        number = step.number_for(token)
        token.block = Block(number, step.now, error.name)
        step.effects.scheduled[number] = Work(number, WorkKind.ADVANCE, handler_queue(error.name), step.now, token.node)
    else:
        failure = Failure.of(error.error if isinstance(error, ActionFailed) else error)
        step.park(token, failure, token.todo[-1].element if isinstance(token.todo[-1], op.Run) else None)


def _set_defaults(step: Step, root: Token, _: op.SetDefaults) -> None:
    unset = [assign for assign in step.graph.model.defaults if assign.name not in root.variables]
    variables.write(step, [root.variables], mappings.evaluate_all(step, root, unset))


def _begin(step: Step, root: Token, operation: op.Begin) -> None:
    model = step.graph.model
    start = operation.node or model.start
    assert start
    first = step.spawn(root, start, [op.Enter(start, model.silent_start, operation.values)])
    # In jPDL the token that process-start sees is the one that then moves.
    first.timers = [armed for armed in root.timers if armed.stays]
    root.timers = [armed for armed in root.timers if not armed.stays]


_OPERATIONS: dict[type, Callable[[Step, Token, Any], object]] = {
    op.Begin: _begin,
    op.Enter: transitions.enter,
    op.MapInputs: transitions.map_inputs,
    op.Arm: lambda step, token, operation: timers.arm(step, token, operation.timer, task=operation.task),
    op.Execute: dispatch.execute,
    op.Run: actions.run,
    op.AfterRescue: actions.after_rescue,
    op.Absorb: service_calls.absorb,
    op.Perform: actions.perform,
    op.Conclude: actions.conclude,
    op.Leave: transitions.leave,
    op.MapOutputs: transitions.map_outputs,
    op.Salvage: mappings.salvage,
    op.Forget: lambda step, token, operation: step.state.departed.clear(),
    op.Route: transitions.route,
    op.Take: transitions.take,
    op.Divert: transitions.divert,
    op.Finish: transitions.finish,
    op.Complete: termination.complete,
    op.Reinvoke: lambda step, token, operation: detached_starts.end_for_successor(step, token, operation.values),
    op.SetDefaults: _set_defaults,
    op.Defer: transitions.defer,
    op.Jump: transitions.jump,
    op.Subscribe: subscriptions.subscribe,
    op.Watch: subscriptions.watch,
    op.Branch: gateways.branch,
    op.Reconsider: gateways.reconsider,
    op.BeginLoop: loops.begin,
    op.NextRun: loops.next_run,
    op.EndRun: loops.end_run,
    op.EndLoop: loops.end,
    op.CreateTask: user_tasks.create,
    op.NoteAssignment: user_tasks.note_assignment,
    op.AwaitTasks: user_tasks.await_tasks,
    op.CloseTask: user_tasks.close,
    op.StartChild: child_processes.start_child,
    op.TakeBack: child_processes.take_back,
    op.Raise: child_processes.raise_again,
    op.Judge: service_calls.judge,
    op.Remember: compensation.remember,
    op.Abort: compensation.abort,
}
