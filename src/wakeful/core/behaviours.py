"""What each kind of node does when a token has entered it."""

from collections.abc import Callable
from typing import Any

from wakeful import model
from wakeful.core import actions, calls, faults, mappings, routing, timers, variables
from wakeful.core import operations as op
from wakeful.core.handlers import as_proxy
from wakeful.core.state import ROOT, Token, WaitKind
from wakeful.core.step import Step
from wakeful.errors import Fault, Misuse
from wakeful.expressions import as_text, evaluate
from wakeful.failure import Failure
from wakeful.model import Event, Handle

_TASKS = (model.Pass, model.Await, model.Invoke, model.Act)


def execute(step: Step, token: Token, _: op.Execute) -> None:
    behaviour = step.graph.nodes[token.node].behaviour
    if token.proxy is None:
        _BEHAVIOURS[type(behaviour)](step, token, behaviour)
    elif isinstance(behaviour, _TASKS):
        actions.open_proxy_call(step, token)
    else:
        raise Misuse(f"the state proxy {token.proxy.handle.name!r} needs a state or a task")


def _start(step: Step, token: Token, _: model.Start) -> None:
    if step.state.held_at_start:
        step.state.held_at_start = False
        step.open_wait(token, WaitKind.SIGNAL)
    else:
        token.todo += signalled(step, token, None)


def signalled(step: Step, token: Token, transition: str | None) -> list[op.Operation]:
    after, before = (step.event_runs(event, token.node) for event in (Event.AFTER_SIGNAL, Event.BEFORE_SIGNAL))
    return [*after, op.Leave(transition), *before]


def _pass(step: Step, token: Token, _: model.Pass) -> None:
    token.todo.append(op.Leave())


def _await(step: Step, token: Token, behaviour: model.Await) -> None:
    step.open_wait(token, WaitKind(behaviour.kind))


def _sleep(step: Step, token: Token, behaviour: model.Sleep) -> None:
    armed = timers.arm(step, token, behaviour.timer)
    if armed is None:
        token.todo.append(op.Leave())
    else:
        step.open_wait(token, WaitKind.TIMER).number = armed.number


def _invoke(step: Step, token: Token, behaviour: model.Invoke) -> None:
    request = behaviour.request
    if as_proxy(step.handlers.get(request.service)):
        actions.perform(step, token, op.Perform(Handle(name=request.service)))
    else:
        calls.open_call(step, token, request.service, mappings.build_request(step, token, request))


def _act(step: Step, token: Token, behaviour: model.Act) -> None:
    action = behaviour.action
    if isinstance(action, Handle) and as_proxy(step.handlers.get(action.name)):
        actions.perform(step, token, op.Perform(action))
    else:
        actions.run_own(step, token, action, "action", behaviour.stay)


def _decide(step: Step, token: Token, behaviour: model.Decide) -> None:
    if behaviour.expression:
        transition = as_text(evaluate(behaviour.expression, variables.resolver(step, token)))
        routing.require_flow(step.graph.nodes[token.node], transition)
        token.todo.append(op.Leave(transition))
    elif behaviour.handler:
        actions.run_own(step, token, behaviour.handler, "decision", stay=False)
    else:
        token.todo.append(op.Leave())


def _fork(step: Step, token: Token, _: model.Fork) -> None:
    node = step.graph.nodes[token.node]
    routing.require_way_out(node, None)
    step.require_room(len(node.flows))
    step.cancel_node_timers(token)
    for position, flow in reversed(list(enumerate(node.flows))):
        todo = [op.Take(position), *step.event_runs(Event.NODE_LEAVE, node.id)]
        step.spawn(token, node.id, todo, token.laps, flow.name or "")


def _join(step: Step, token: Token, _: model.Join) -> None:
    parent = step.state.tokens[token.parent]
    if parent.id == ROOT or not isinstance(step.graph.nodes[parent.node].behaviour, model.Fork):
        raise Misuse(f"the token reached the join {token.node!r} without coming from a fork")
    step.open_wait(token, WaitKind.JOIN)
    if routing.all_joined(step, parent):
        for child in parent.children[::-1]:
            routing.retire(step, step.state.tokens[child])
        parent.node, parent.laps = token.node, token.laps
        parent.todo.append(op.Leave())


def _synchronize(step: Step, token: Token, _: model.Synchronize) -> None:
    missing = step.graph.incoming[token.node] - 1
    if missing > 0:
        siblings = (step.state.tokens[child] for child in step.state.tokens[token.parent].children)
        arrived = [other for other in siblings if other.node == token.node and other.wait]
        if len(arrived) < missing:
            step.open_wait(token, WaitKind.JOIN)
            return
        for other in arrived[:missing]:
            step.remove(other)
    token.todo.append(op.Leave())


def _scope(step: Step, token: Token, behaviour: model.Scope) -> None:
    step.require_room(1)
    step.spawn(token, token.node, [op.Enter(behaviour.start)], token.laps)


def _throw(step: Step, token: Token, behaviour: model.Throw) -> None:
    message = as_text(evaluate(behaviour.message, variables.resolver(step, token))) if behaviour.message else ""
    fault = Fault(behaviour.code, message)
    if not faults.catch(step, token, Failure.of(fault), {}):
        raise fault


def _end(step: Step, token: Token, behaviour: model.End) -> None:
    if behaviour.ends == "token":
        routing.finish(step, token)
        return
    _, *ancestors = step.lineage(token)
    holder = ancestors[-1]
    if behaviour.ends == "scope":
        scopes = (each for each in ancestors[:-1] if isinstance(step.graph.nodes[each.node].behaviour, model.Scope))
        holder = next(scopes, holder)
    for child in holder.children[::-1]:
        step.remove(step.state.tokens[child])
    routing.close_scope(step, holder)


_BEHAVIOURS: dict[type, Callable[[Step, Token, Any], None]] = {
    model.Start: _start,
    model.Pass: _pass,
    model.Await: _await,
    model.Sleep: _sleep,
    model.Invoke: _invoke,
    model.Act: _act,
    model.Decide: _decide,
    model.Fork: _fork,
    model.Join: _join,
    model.Synchronize: _synchronize,
    model.Scope: _scope,
    model.Throw: _throw,
    model.End: _end,
}
