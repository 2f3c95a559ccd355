"""Choosing flows, and moving tokens along them."""

from wakeful.core import mappings, variables
from wakeful.core import operations as op
from wakeful.core.state import ROOT, Token, WaitKind
from wakeful.core.step import Step
from wakeful.errors import Misuse, UnknownTransition
from wakeful.expressions import holds
from wakeful.model import Event, Fork, Node, Routing


def find_flow(node: Node, transition: str) -> int | None:
    for field in ("name", "id", "target"):
        for position, flow in enumerate(node.flows):
            if getattr(flow, field) == transition:
                return position
    return None


def require_flow(node: Node, transition: str) -> int:
    position = find_flow(node, transition)
    if position is None:
        known = ", ".join(repr(flow.name or flow.target) for flow in node.flows) or "none"
        raise UnknownTransition(f"{node.id!r} has no transition {transition!r:.80}; it has {known}")
    return position


def require_way_out(node: Node, transition: str | None) -> None:
    if transition is not None:
        require_flow(node, transition)
    elif not node.flows and node.routing in (Routing.DEFAULT, Routing.CONDITIONS):
        raise UnknownTransition(f"{node.id!r} has no transition to leave by")


def require_open_guard(step: Step, token: Token, transition: str | None) -> None:
    """Unless an action may still change the outcome. A token parked at a false guard could take no other signal."""
    node = step.graph.nodes[token.node]
    if node.routing is Routing.DEFAULT and not step.event_runs(Event.BEFORE_SIGNAL, node.id):
        _choose(step, token, node, transition)


def _choose(step: Step, token: Token, node: Node, transition: str | None) -> list[int]:
    flows = node.flows
    if transition is None and len(flows) == 1 and flows[0].condition is None:
        return [0]
    require_way_out(node, transition)
    resolve = variables.resolver(step, token)

    def is_open(position: int) -> bool:
        condition = flows[position].condition
        return condition is None or holds(condition, resolve)

    if transition is not None and node.routing is not Routing.DEFAULT:
        return [require_flow(node, transition)]
    positions = range(len(flows))
    plain = [n for n in positions if flows[n].condition is None]
    candidates, fallback = ([n for n in positions if not flows[n].default], [n for n in positions if flows[n].default])
    if node.routing is Routing.DEFAULT:
        candidates = [require_flow(node, transition)] if transition is not None else plain[:1] or [0]
    elif node.routing is Routing.CONDITIONS:
        candidates, fallback = [n for n in positions if n not in plain], plain
    chosen = []
    for position in filter(is_open, candidates):
        chosen.append(position)
        if node.routing is not Routing.ALL:
            break
    if transition is not None and not chosen:
        raise UnknownTransition(f"the condition of the transition {transition!r} out of {node.id!r} does not hold")
    if flows and not (chosen or fallback):
        raise UnknownTransition(f"no condition on the way out of {node.id!r} holds, and there is no default")
    return chosen or fallback[:1]


def enter(step: Step, token: Token, operation: op.Enter) -> None:
    node = step.graph.nodes.get(operation.node)
    if node is None:
        raise UnknownTransition(f"the transition leads to {operation.node!r}, and there is no such node")
    if token.laps >= step.loop_limit:
        raise Misuse(f"the token passed {token.laps:,} nodes without waiting once, so it is in an endless loop")
    token.node = node.id
    token.laps += 1
    step.effects.history.append(("entered", node.id, None))
    token.todo.append(op.Execute())
    if node.timers:
        token.todo += [op.Arm(timer) for timer in reversed(node.timers)]
    if not operation.silent:
        token.todo += step.event_runs(Event.NODE_ENTER, node.id)
    if node.inputs:
        token.todo.append(op.MapInputs())


def map_inputs(step: Step, token: Token, _: op.MapInputs) -> None:
    values = mappings.evaluate_all(step, token, step.graph.nodes[token.node].inputs)
    variables.write(step, [token.node_variables], values)


def map_outputs(step: Step, token: Token, _: op.MapOutputs) -> None:
    values = mappings.evaluate_all(step, token, step.graph.nodes[token.node].outputs)
    variables.write_outside_node(step, token, values)


def leave(step: Step, token: Token, operation: op.Leave) -> None:
    node = step.graph.nodes[token.node]
    runs = step.event_runs(Event.NODE_LEAVE, node.id)
    if node.routing is Routing.ALL:
        # These conditions see what the outputs and the node-leave actions have set.
        token.todo += (op.Route(operation.transition), *runs)
    else:
        chosen = _choose(step, token, node, operation.transition)
        token.todo += (op.Take(chosen[0]) if chosen else op.Finish(), *runs)
    if node.outputs:
        token.todo.append(op.MapOutputs())


def route(step: Step, token: Token, operation: op.Route) -> None:
    chosen = _choose(step, token, step.graph.nodes[token.node], operation.transition)
    if len(chosen) < 2:
        token.todo.append(op.Take(chosen[0]) if chosen else op.Finish())
        return
    step.require_room(len(chosen) - 1)
    parent = step.state.tokens[token.parent]
    for position in reversed(chosen[1:]):
        step.spawn(parent, token.node, [op.Take(position)], token.laps).variables = dict(token.variables)
    token.todo.append(op.Take(chosen[0]))
    step.state.agenda.append(token.id)


def take(step: Step, token: Token, operation: op.Take) -> None:
    flow = step.graph.nodes[token.node].flows[operation.flow]
    _depart(step, token, flow.target)
    if flow.actions or step.graph.process_actions:
        inherited = [action for action in step.graph.process_actions.get(Event.TRANSITION, ()) if action.inherited]
        for action in reversed([*flow.actions, *inherited]):
            token.todo.append(op.Run(action, Event.TRANSITION, token.node, operation.flow))


def divert(step: Step, token: Token, operation: op.Divert) -> None:
    _depart(step, token, operation.boundary)


def _depart(step: Step, token: Token, target: str) -> None:
    step.cancel_node_timers(token)
    token.node_variables.clear()
    token.proxy = None
    token.todo.append(op.Enter(target))


def diversion(step: Step, token: Token, boundary: str) -> list[op.Operation]:
    return [op.Divert(boundary), *step.event_runs(Event.NODE_LEAVE, token.node)]


def retire(step: Step, token: Token) -> Token:
    """Remove a token whose work is done, and give its parent, which takes over any after-signal actions."""
    parent = step.state.tokens[token.parent]
    parent.todo[:0] = token.todo
    step.remove(token)
    step.state.agenda.append(parent.id)
    return parent


def finish(step: Step, token: Token, _: op.Finish | None = None) -> None:
    parent = retire(step, token)
    if parent.id != ROOT and isinstance(step.graph.nodes[parent.node].behaviour, Fork):
        # As in jBPM, the end of the last live branch ends the parent too, even if others are at the join.
        if all_joined(step, parent):
            finish(step, parent)
    elif not parent.children:
        close_scope(step, parent)


def close_scope(step: Step, holder: Token) -> None:
    if holder.id == ROOT:
        holder.todo[:0] = (op.Complete(), *step.event_runs(Event.PROCESS_END, None))
    else:
        step.cancel_node_timers(holder)
        holder.todo.append(op.Leave())
    step.state.agenda.append(holder.id)


def all_joined(step: Step, parent: Token) -> bool:
    waits = (step.state.tokens[child].wait for child in parent.children)
    return all(wait is not None and wait.kind is WaitKind.JOIN for wait in waits)
