"""What a token has yet to do, said in the terms of the new version."""

from collections.abc import Mapping

from msgspec.structs import replace

from wakeful.core.data import operations as op
from wakeful.core.data.tokens import Token
from wakeful.core.flow import transitions
from wakeful.core.repair.migration.plan import Plan, essence, tasks_of
from wakeful.errors import CannotRepair
from wakeful.model import AnyAction, Event, Flow, Graph, Invoke, Model, Node, Task

TaskPlaces = Mapping[int, tuple[str, int]]
"""By number, the element and the position that each task has in the old version."""


def translated(plan: Plan, token: Token, tasks: TaskPlaces) -> list[op.Operation]:
    """The token is still as it was in the old version."""
    return [new for operation in token.todo if (new := _translated(plan, token.node, operation, tasks))]


def _translated(plan: Plan, at: str, operation: op.Operation, tasks: TaskPlaces) -> op.Operation | None:
    """None if the new version has done away with it."""
    match operation:
        case op.Begin(node):
            return replace(operation, node=_destination(plan, node or plan.old.model.start or ""))
        case op.Enter(node) | op.Jump(node):
            return replace(operation, node=_destination(plan, node))
        case op.Divert(boundary):
            return replace(operation, boundary=_destination(plan, boundary))
        case op.MapFinalOutputs(node):
            return replace(operation, node=plan.element(node))
        case op.Take(flow) | op.Branch(flow):
            return replace(operation, flow=plan.flow(at, flow))
        case op.Leave(str(name)) | op.Route(str(name)) | op.EndProxyCall(transition=str(name)):
            return replace(operation, transition=_transition(plan, at, name))
        case op.AfterHandling(chosen=chosen) if chosen:
            return replace(operation, chosen=_translated(plan, at, chosen, tasks))
        case op.CreateTask(position):
            is_gone = position not in plan.tasks(at) and not operation.on_request
            return None if is_gone else replace(operation, position=plan.task(at, position))
        case op.Subscribe(position):
            return op.Subscribe(plan.triggers(at)[position]) if position in plan.triggers(at) else None
        case op.ArmTimer(timer, task):
            owner = tasks.get(task, (at, None))
            old, new = plan.timer_lists(*owner)
            pair = plan.timers(*owner).get(old.index(timer))
            return None if pair is None else op.ArmTimer(new[pair], task)
        case op.MapReply():
            _require_same_reply(plan, at)
        case op.Run():
            return _run(plan, operation, tasks)
    return operation


def _destination(plan: Plan, node: str) -> str:
    # A jPDL transition may lead to a node that only the new version has.
    if node not in plan.old.nodes:
        return node
    return plan.element(node, "a token is on its way to")


def _transition(plan: Plan, at: str, name: str) -> str:
    old, new = plan.old.nodes[at], plan.new.nodes[plan.elements[at]]
    position = transitions.find_flow(old, name)
    if position is None:
        return name
    position = plan.flow(at, position)
    flow = new.flows[position]
    for each in (name, flow.name, flow.id, flow.target):
        if each is not None and transitions.find_flow(new, each) == position:
            return each
    raise CannotRepair(f"a token is leaving {at!r} by {name!r}, which has no name of its own in version {plan.version}")


def _require_same_reply(plan: Plan, at: str) -> None:
    old, new = plan.old.nodes[at].behaviour, plan.new.nodes[plan.elements[at]].behaviour
    if isinstance(old, Invoke) and isinstance(new, Invoke) and bool(old.result) != bool(new.result):
        raise CannotRepair(f"{at!r} has a reply that is not mapped yet, and version {plan.version} reads it otherwise")


def _run(plan: Plan, run: op.Run, tasks: TaskPlaces) -> op.Run | None:
    """An action that the new version has corrected is run as it is there."""
    element = run.element and plan.element(run.element, "an action is due at")
    flow = None if run.flow is None else plan.flow(run.element or "", run.flow)
    moved = replace(run, element=element, flow=flow)
    old_task = new_task = None
    if run.task in tasks:
        node, position = tasks[run.task]
        old_task = tasks_of(plan.old.nodes[node])[position]
        new_task = tasks_of(plan.new.nodes[plan.elements[node]])[plan.task(node, position)]
    actions = _actions_like(plan.new, moved, new_task)
    own, old, new = (
        essence(run.action),
        [*map(essence, _actions_like(plan.old, run, old_task))],
        [*map(essence, actions)],
    )
    if own in new or own not in old:
        return moved
    gone = [each for each in old if each not in new]
    added = [action for action, each in zip(actions, new, strict=True) if each not in old]
    if not added:
        return None
    if len(added) != len(gone):
        raise CannotRepair(
            f"an action on {run.event} of {run.element or plan.old.model.name!r} is due, and version {plan.version} "
            "has changed the actions there too much to tell which takes its place"
        )
    return replace(moved, action=replace(added[gone.index(own)], deferred=run.action.deferred))


def _actions_like(graph: Graph, run: op.Run, task: Task | None) -> list[AnyAction]:
    """All that the version could run on that occasion."""
    element = run.element or ""
    flows = [] if run.flow is None else [graph.nodes[element].flows[run.flow]]
    if run.handling:
        owners: list[Task | Flow | Node | Model] = [*([task] if task else ()), *flows, *graph.outwards(element)]
        return [action for owner in owners for handler in owner.exception_handlers for action in handler.actions]
    found = [action for flow in flows for action in flow.actions]
    found += (graph.actions[element] if element else graph.process_actions).get(run.event, ())
    if run.event == Event.TIMER:
        found += (action for timer in (task or graph.owner(element)).timers for action in timer.actions)
    if task:
        found += (action for each in task.listeners if each.event == run.event for action in each.actions)
        assignment = graph.swimlanes[task.swimlane].assignment if task.swimlane in graph.swimlanes else task.assignment
        if run.event == "assignment" and assignment.handler:
            found.append(assignment.handler)
    return found
