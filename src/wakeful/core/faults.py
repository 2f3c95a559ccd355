"""Finding who catches a fault, and who handles an exception."""

from collections.abc import Iterator

from wakeful.core import operations as op
from wakeful.core import routing, variables
from wakeful.core.state import ROOT, Token
from wakeful.core.step import Step
from wakeful.failure import Failure
from wakeful.model import Catch, Flow, Model, Node
from wakeful.values import Encoded, encode_value


def catch(step: Step, token: Token, fault: Failure, values: Encoded, has_left: bool = False) -> bool:
    """Hand the fault to the nearest catch, ending all inside that node. False if there is none.

    If the token `has_left`, its node-leave actions do not run again: they would raise the same fault for ever.
    """
    for holder in step.lineage(token):
        found = None if holder.id == ROOT else _match(step.graph.nodes[holder.node], fault.code)
        if found:
            details = {found.code_variable: fault.code, found.message_variable: fault.message}
            values = values | {name: encode_value(text) for name, text in details.items() if name}
            step.interrupt(holder)
            variables.write_outside_node(step, holder, values)
            holder.laps = token.laps
            diversion = routing.diversion(step, holder, found.boundary)
            holder.todo += diversion[:1] if has_left and holder is token else diversion
            step.state.agenda.append(holder.id)
            return True
    return False


def _match(node: Node, code: str) -> Catch | None:
    return next((each for wanted in (code, None) for each in node.catches if each.code == wanted), None)


def rescue_runs(
    step: Step, failure: Failure, element: str | None, *, may_route: bool, flow: int | None = None, level: int = 0
) -> list[op.Operation] | None:
    """The actions of the first exception handler that matches, from `level` outwards, as a stack."""
    for distance, owner in enumerate(_owners(step, element, flow)):
        for handler in owner.exception_handlers if distance >= level else ():
            if handler.error is None or handler.error in failure.types:
                step.effects.record("handled", element, {"code": failure.code, "message": failure.message})
                rescue = op.Rescue(failure, distance, may_route)
                return [op.Run(action, "exception", element, flow, rescue) for action in reversed(handler.actions)]
    return None


def _owners(step: Step, element: str | None, flow: int | None) -> Iterator[Flow | Node | Model]:
    if element and flow is not None:
        node = step.graph.nodes[element]
        yield node.flows[flow]
        element = node.parent
    yield from step.graph.outwards(element)
