"""Stores again what a stranded token has lost, from what the instance's state still says."""

from wakeful.core.data import operations as op
from wakeful.core.data.effects import BROADCASTS, STEP_QUEUE, Effects, NewIncident, Work, WorkKind, handler_queue
from wakeful.core.data.instance_messages import Report
from wakeful.core.data.state import Status, decode_state
from wakeful.core.data.tokens import ROOT, Token
from wakeful.core.kernel.step import Step
from wakeful.core.kernel.task_context import publish
from wakeful.core.nodes import child_processes, service_calls, subscriptions
from wakeful.core.repair import set_variables
from wakeful.errors import UnreadableState
from wakeful.failure import Failure
from wakeful.recovery.watchdog.stranded import Defect, DefectKind, find_stranded
from wakeful.recovery.watchdog.wait_status import InspectedInstance
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.submission import Input
from wakeful.store.store import Store

_LOST_INCIDENT = Failure("IncidentLost", "the step had failed, and its incident was missing; the history has the cause")
_LOST_CALL = Failure("CallLost", "its request was missing, and it has been repaired since; a resume makes a new call")


class Restore(Input, frozen=True):
    """Gives the defects that it has repaired. It finds them again itself, at the revision that its commit requires."""

    needs_fresh_head = True

    user: str

    def apply(self, draft: Draft) -> list[Defect]:
        store = draft.environment.store
        # After an earlier input of this round, the stored rows no longer go with the state.
        if not draft.exists or draft.head.status is not Status.ACTIVE or draft.effects != Effects():
            return []
        all_rows = store.instances.with_rows([draft.id])
        instances = [InspectedInstance(rows) for rows in all_rows if rows.head.revision == draft.head.revision]
        defects = [defect for defect in find_stranded(store, instances).get(draft.id, ()) if defect.kind.is_repairable]
        for defect in defects:
            step = draft.step()
            token = step.state.tokens[defect.token.id]
            step.effects.record("repaired", token.node, {"lost": defect.kind.name.lower(), "user": self.user})
            _restore(step, token, defect, store)
        draft.advance()
        for defect in defects:
            if defect.kind is DefectKind.CALL:
                _keep_visit(draft.step(), defect)
        return defects


def _restore(step: Step, token: Token, defect: Defect, store: Store) -> None:
    number, effects = defect.number, step.effects
    match defect.kind:
        case DefectKind.CALL if (
            token.wait and (call := token.wait.call) and (call.outdated or set_variables.edited_since(step, number))
        ):
            # It may have left, so what it would send now must not go under its key.
            effects.park(number, NewIncident(token.node, _LOST_CALL, call.service))
        case DefectKind.CALL:
            # With its old number, the new call has the idempotency key and the reply token of the lost one.
            token.wait, token.reserved_number = None, number
            step.wake(token, [op.BeginProxyCall(token.proxy.handle) if token.proxy else op.Execute()])
        case DefectKind.TIMER:
            due = next(armed.due for armed in token.timers if armed.number == number)
            _replace_work(step, Work(number, WorkKind.TIMER, STEP_QUEUE, due, token.node))
        case DefectKind.HANDLER:
            assert token.stall and token.stall.handler
            queue = handler_queue(token.stall.handler)
            _replace_work(step, Work(number, WorkKind.ADVANCE, queue, step.now, token.node))
        case DefectKind.STEP:
            if step.state.continuation:
                effects.release(step.state.continuation)
                step.state.continuation = 0
            step.wake(token, [])
        case DefectKind.SUBSCRIPTION:
            _subscribe_again(step, token, number)
        case DefectKind.TASK:
            publish(step, next(task for task in token.tasks if task.number == number))
        case DefectKind.INCIDENT:
            call = token.wait.call if token.wait and token.wait.number == number else None
            effects.park(number, NewIncident(token.node, _LOST_INCIDENT, call.service if call else None))
        case DefectKind.REPORT | DefectKind.CHILD:
            _settle_child(step, token, number, store)


def _keep_visit(step: Step, defect: Defect) -> None:
    token = step.find(defect.token.id)
    if token and token.wait and token.wait.call and defect.number in step.effects.scheduled and defect.token.wait:
        service_calls.keep_visit(step, token, defect.token.wait)
        step.effects.reached += (defect.number,)


def _replace_work(step: Step, work: Work) -> None:
    """Its row may still be there, with no due time."""
    step.effects.release(work.number)
    step.effects.scheduled[work.number] = work


def _subscribe_again(step: Step, token: Token, number: int) -> None:
    subscription = subscriptions.numbered(token, number)
    assert subscription
    if subscription.kind == "broadcast":
        step.effects.subscriptions[number] = (BROADCASTS, subscription.name)
    else:
        # As a new one does, it first takes a message that was buffered meanwhile.
        subscription.listed = False
        step.state.new_subscriptions.setdefault(subscription.key or "", []).append((token.id, number))


def _settle_child(step: Step, token: Token, number: int, store: Store) -> None:
    """Only a completion can be told again. Otherwise the token is parked, and a resume calls the process anew."""
    assert token.wait and token.wait.child
    child = token.wait.child
    snapshot = store.instances.snapshot(child)
    if snapshot is None or snapshot.head.status is not Status.COMPLETED:
        token.wait = None
        token.todo.insert(0, op.Execute())
        describe_loss = "was cancelled or threw an error, and its report is missing" if snapshot else "is missing"
        if not token.stall:
            step.park(token, Failure("ChildLost", f"the instance {child} that it called {describe_loss}"))
        return
    state = decode_state(snapshot.head.state)
    slots = state.tokens[ROOT].variables if state.caller and state.caller.wants_variables else {}
    try:
        values = {
            name: slot if isinstance(slot, bytes) else snapshot.parts[slot.digest] for name, slot in slots.items()
        }
    except KeyError:
        raise UnreadableState(f"a large value of the called instance {child} is missing from the database") from None
    child_processes.accept_report(step, Report(number, "completed", values, state.has_waited))
