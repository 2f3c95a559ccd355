"""Calling one handler, and making what it has asked for take effect."""

from collections.abc import Callable
from functools import partial
from typing import Any

from wakeful.core.data import operations as op
from wakeful.core.data.tokens import OpenTask, Slots, Token
from wakeful.core.flow import transitions
from wakeful.core.kernel import evaluation, new_instances, updates, variables
from wakeful.core.kernel.context import Context, Variables, attempt, changes_of, redo, updates_of
from wakeful.core.kernel.step import Step
from wakeful.core.kernel.task_context import publish
from wakeful.core.nodes import service_calls
from wakeful.errors import InvalidArgument, Misuse, UnknownTransition
from wakeful.expressions import as_text, evaluate, vendor_names
from wakeful.failure import Failure
from wakeful.model import Event, Group, Handle


def context(
    step: Step,
    token: Token,
    handle: Handle,
    element: str | None,
    event: str,
    error: Failure | None = None,
    task: OpenTask | None = None,
    chain: list[Slots] | None = None,
    flow: str | None = None,
) -> Context:
    ctx = Context(step, token, element, event, handle.config, error, task, chain)
    if handle.writes != "nearest":
        seen = chain or variables.scopes(step, token)
        ctx.variables = Variables(step, seen, seen[:1] if handle.writes == "inside" else seen[1:])
    if handle.fields or handle.arguments:
        resolve = vendor_names.in_listener(event, flow, evaluation.resolver(step, token, chain, task))
        ctx.config |= {name: evaluate(value, resolve) for name, value in handle.fields.items()}
        ctx.args = tuple(evaluate(argument, resolve) for argument in handle.arguments)
    return ctx


def run(
    step: Step,
    token: Token,
    function: Callable[[Context], object],
    ctx: Context,
    *,
    may_route: bool = False,
    must_call: bool = False,
    task: OpenTask | None = None,
) -> op.WayOut | None:
    returned, asked = attempt(function, ctx), ctx.asked
    if must_call != (asked.call is not None):
        raise Misuse("on_perform_call must call ctx.call()" if must_call else "only on_perform_call may ctx.call()")
    if asked.leaves and not may_route:
        raise Misuse(f"an action on {ctx.event} cannot choose a transition")
    # What a timer's action returns is no choice, as it is none for the action of any other event.
    chosen = _choice(step, token, None if ctx.event == Event.TIMER else returned, ctx) if may_route else None
    creations = [op.CreateTask(_position(step, token, name), True, user, own) for name, user, own in asked.tasks]
    assignee = task.actors.assignee if task else None
    changes = changes_of(ctx)
    if step.state.paged and (updated := updates_of(ctx)):
        changes.append(updates.prepare(step, token, updated, partial(redo, function, ctx)))
    for apply in changes:
        apply()
    for service, body in asked.notifications:
        service_calls.send(step, token, ctx.element, service, body)
    for new in asked.new_instances:
        new_instances.announce(step, ctx.element, new)
    step.effects.outbox += asked.outbox
    step.effects.schedules += tuple(asked.schedules)
    if asked.successor is not None:
        token.todo.append(op.Reinvoke(asked.successor))
    for event in reversed(asked.events):
        token.todo += step.task_runs(event, task) if task else step.event_runs(event, ctx.element)
    token.todo += reversed(creations)
    if task and task.phase == "open":
        publish(step, task)
        if task.actors.assignee != assignee and ctx.event not in (Event.TASK_UPDATE, Event.TASK_ASSIGN):
            token.todo.append(op.NoteAssignment(task.number))
    return chosen


def _position(step: Step, token: Token, name: str | None) -> int:
    if not (token.node and token.has_work_left) or token.forked or step.is_whole_loop(token):
        raise Misuse("a task can be created only as the token enters its node, or while it waits there")
    for position, task in enumerate(step.tasks_at(token.node).tasks):
        if name in (None, task.name.text if task.name else token.node):
            return position
    raise InvalidArgument(f"{token.node!r} has no task {name!r:.80}")


def _choice(step: Step, token: Token, returned: Any, ctx: Context) -> op.WayOut | None:
    """Checked before the handler takes effect, so that a resume asks the corrected handler again."""
    asked, node = ctx.asked, step.graph.nodes[token.node]
    if asked.destination is not None:
        return op.Jump(_destination(step, token, asked.destination))
    if returned is None and not asked.leaves:
        return None
    named = asked.transition if returned is None else returned
    if not isinstance(named, str | bool | None):
        raise Misuse(f"a handler returns a transition's name or None, not {type(named).__name__}")
    transition = None if named is None else str.__str__(as_text(named))
    transitions.require_way_out(node, transition)
    if asked.branches is None:
        return op.Leave(transition)
    step.require_room(len(asked.branches[1]))
    return op.Branch(transitions.choose(step, token, node, transition)[0], *asked.branches)


def _destination(step: Step, token: Token, name: object) -> str:
    graph = step.graph
    node = graph.nodes.get(name) if isinstance(name, str) else None
    if node is None or isinstance(node.behaviour, Group) or graph.scope_of(node.id) != graph.scope_of(token.node):
        raise UnknownTransition(f"there is no node {name!r:.80} that a token at {token.node!r} can move to")
    return node.id
