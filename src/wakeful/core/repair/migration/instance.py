"""One instance's migration. It raises if any part cannot move, and the step is then thrown away."""

from wakeful.core.data import operations as op
from wakeful.core.data.effects import Migrated
from wakeful.core.data.pages import RESULTS, numbers_of
from wakeful.core.data.tokens import Done, Token, WaitKind
from wakeful.core.kernel.step import Step
from wakeful.core.kernel.task_context import publish
from wakeful.core.nodes import child_processes
from wakeful.core.repair import reachability
from wakeful.core.repair.migration import events, stacks
from wakeful.core.repair.migration.plan import Plan
from wakeful.errors import CannotRepair
from wakeful.model import Compensate, Invoke, Node, Synchronize


def migrate(step: Step, plan: Plan, user: str) -> list[str]:
    """Gives what it has done to timers and subscriptions, in words."""
    step.require_live()
    state, tokens, left = step.state, step.all_tokens(), step.version
    # A missing leaf says more than the missing scope around it.
    for token in sorted(tokens, key=lambda token: token.has_children):
        plan.element(token.node)
    starved = _starved(step, tokens)
    callers = {
        token.id: child_processes.caller_info(step, token, token.wait.number)
        for token in tokens
        if token.wait and token.wait.child
    }
    tasks = {task.number: (task.node, task.position) for token in tokens for task in token.tasks}
    for place in tasks.values():
        plan.task(*place)
    carrier = events.Events(step, plan, tasks)
    due = [carrier.carry_over(token) for token in tokens]
    renamed = {token.node: plan.elements[token.node] for token in tokens if plan.elements[token.node] != token.node}
    rows = step.effects.migrated = step.effects.migrated or Migrated({})
    for token in tokens:
        if token.node in renamed:
            rows.elements |= dict.fromkeys(numbers_of(token), renamed[token.node])
        _translate(step, plan, token, tasks)
    for token in state.ended_tokens.values():
        token.node = plan.element(token.node, "listeners have yet to run for")
    state.automatic_resumes = {plan.elements[id]: n for id, n in state.automatic_resumes.items() if id in plan.elements}
    state.repair_log().versions.append((state.serial, left))
    step.graph, step.version = plan.new, plan.version
    _require_whole_joins(step, plan, tokens, starved)
    for token, each in zip(tokens, due, strict=True):
        events.begin(step, token, each)
        _recheck_join(step, plan, token)
        if token.id in callers:
            child_processes.update_child(step, token, callers[token.id])
    changes = sorted(carrier.changes)
    detail = {"from": left, "to": plan.version, "renamed": renamed, "events": changes, "user": user}
    step.effects.record("migrated", None, {name: value for name, value in detail.items() if value})
    return changes


def _translate(step: Step, plan: Plan, token: Token, tasks: stacks.TaskPlaces) -> None:
    old, new = token.node, plan.elements[token.node]
    token.todo, token.done = stacks.translated(plan, token, tasks), _records(plan, token.done)
    # A visit's number tells which version its reply token is from, so none may be drawn in advance.
    token.node, token.reserved_number = new, 0
    for task in token.tasks:
        task.node, task.position = plan.elements[task.node], plan.task(task.node, task.position)
        if (task.node, task.position) != tasks[task.number]:
            publish(step, task)
    if token.wait and (call := token.wait.call):
        call.position, _ = call.signed(plan.old.positions[old])
        call.outdated |= _request_of(plan.old.nodes[old]) != _request_of(plan.new.nodes[new])
    if token.loop and old in plan.old.compensable:
        for run in range(token.loop.started):
            page = step.pages.runs(RESULTS, token.id, run)
            result, done = page.get(run, (None, None))
            if done:
                page[run] = result, next(iter(_records(plan, [done])), None)


def _request_of(node: Node) -> object:
    return node.inputs, node.behaviour.request if isinstance(node.behaviour, Invoke) else None


def _records(plan: Plan, records: list[Done]) -> list[Done]:
    if not (records and any(isinstance(node.behaviour, Compensate) for node in plan.new.model.nodes)):
        records = [done for done in records if done.node in plan.elements]
    why = "it may have to compensate"
    return [Done(plan.element(done.node, why), done.variables, _records(plan, done.inner)) for done in records]


def _starved(step: Step, tokens: list[Token]) -> set[tuple[int, str]]:
    """Pairs of a scope's token and a join in it."""
    return {
        (holder.id, join)
        for holder in tokens
        if holder.children
        for join in reachability.starved(
            step.graph, (reachability.position(step, child) for child in step.children(holder))
        )
    }


def _require_whole_joins(step: Step, plan: Plan, tokens: list[Token], before: set[tuple[int, str]]) -> None:
    if starved := _starved(step, tokens) - {(holder, plan.elements.get(join)) for holder, join in before}:
        raise CannotRepair(
            f"in version {plan.version} the join {min(starved)[1]!r} would wait for ever: "
            "its branches are not those that the instance has started"
        )


def _recheck_join(step: Step, plan: Plan, token: Token) -> None:
    """It may have less to wait for now."""
    is_at_join = token.wait and token.wait.kind is WaitKind.JOIN and not token.todo
    if is_at_join and isinstance(plan.new.nodes[token.node].behaviour, Synchronize):
        step.wake(token, [op.Execute()])
