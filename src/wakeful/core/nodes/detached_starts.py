"""Starting new roots: another process that is not waited for, and an instance's own next run."""

from wakeful.core.data import operations as op
from wakeful.core.data.state import ROOT, Status, Token
from wakeful.core.flow import faults, transitions
from wakeful.core.kernel import mappings, new_instances, variables
from wakeful.core.kernel.step import Step
from wakeful.core.nodes import child_processes
from wakeful.errors import Fault
from wakeful.model import Detach, Reinvoke
from wakeful.values import Encoded, encode_value


def detach(step: Step, token: Token, behaviour: Detach) -> None:
    new = None
    try:
        with new_instances.failing_as_fault(f"start {behaviour.call.process.text!r}"):
            process, version, key, values = child_processes.target(step, token, behaviour.call)
            id = new_instances.running(step, process, version, key)
            if id is None:
                new = new_instances.root(step, process, version, key, values)
                id = new.id
    except Fault as fault:
        faults.throw(step, token, fault)
        return
    if new:
        new_instances.announce(step, token.node, new)
    else:
        step.effects.record("already-running", token.node, {"instance": id, "process": process})
    if behaviour.result:
        variables.write(step, variables.for_results(step, token), {behaviour.result: encode_value(id)})
    token.todo.append(op.Leave())


def reinvoke(step: Step, token: Token, behaviour: Reinvoke) -> None:
    try:
        with new_instances.failing_as_fault("re-invoke"):
            values = mappings.hand_over(step, token, behaviour.inputs)
        new_instances.successor(step, values)
    except Fault as fault:
        faults.throw(step, token, fault)
    else:
        end_for_successor(step, token, values)


def end_for_successor(step: Step, token: Token, values: Encoded) -> None:
    """The end listeners run first. The key is held until they are done, so messages wait for the next run."""
    if step.state.status is not Status.ACTIVE:
        return
    root = step.state.tokens[ROOT]
    if not any(isinstance(operation, op.Complete) for operation in root.todo):
        step.interrupt(root)
        root.nodes_since_wait = token.nodes_since_wait
        transitions.close_scope(step, root)
    root.todo = [op.Complete(values) if isinstance(each, op.Complete) else each for each in root.todo]
