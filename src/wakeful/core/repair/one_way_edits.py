"""What an edit of the process variables means for a one-way call that has never left.

Its token has moved on, so the request cannot be built again. Only the entries that the edit bears on are replaced.
"""

from collections import defaultdict

from msgspec.structs import replace

from wakeful.core.data.effects import CallRequest, Work, WorkKind
from wakeful.core.data.state import ROOT, Slots
from wakeful.core.kernel import evaluation, mappings, variables
from wakeful.core.kernel.context import ActionFailed, MissingHandler
from wakeful.core.kernel.step import Step
from wakeful.errors import ExpressionError, UnstorableValue
from wakeful.model import Act, Assign, Copy, Notify
from wakeful.values import Encoded


def corrected(step: Step, work: Work, before: Slots) -> CallRequest | None:
    """An entry is replaced if it is what the variables gave before the edit. None if no entry is."""
    request = work.request
    if work.kind is not WorkKind.SEND or request is None:
        return None
    mapped = _mappings(step, work.element, request.service)
    scopes = (before, step.state.tokens[ROOT].variables)
    if mapped is None:
        edited = [name for name in request.variables if before.get(name) != scopes[1].get(name)]
        old, new = (variables.load_all(step, {name: each[name] for name in edited if name in each}) for each in scopes)
    else:
        old, new = (_entries(step, mapped, each) for each in scopes)
    changes = {name: data for name, data in new.items() if data != old.get(name, data) == request.variables.get(name)}
    return replace(request, variables=request.variables | changes) if changes else None


def _mappings(step: Step, element: str, service: str) -> tuple[Copy | Assign, ...] | None:
    """None if the entries go by the names of their variables, or a handler has made them."""
    node = step.graph.nodes.get(element)
    events = step.graph.actions[element] if node else step.graph.process_actions
    actions = [action for each in events.values() for action in each]
    if node:
        actions += (action for flow in node.flows for action in flow.actions)
        actions += [node.behaviour.action] if isinstance(node.behaviour, Act) else []
    found = [each.request.mappings for each in actions if isinstance(each, Notify) and each.request.service == service]
    return found[0] if found and all(each == found[0] for each in found) else None


def _entries(step: Step, mapped: tuple[Copy | Assign, ...], scope: Slots) -> Encoded:
    by_entry = defaultdict[str, list[Copy | Assign]](list)
    for mapping in mapped:
        by_entry[mapping.name if isinstance(mapping, Assign) else mapping.target[0]].append(mapping)
    resolve, entries = evaluation.resolver(step, step.state.tokens[ROOT], [scope]), Encoded()
    for own in by_entry.values():
        try:
            entries |= mappings.map_values(own, resolve)
        except (ExpressionError, UnstorableValue, ActionFailed, MissingHandler):
            continue  # It needs what only its token had, such as the item of a loop, or code that is not here.
    return entries
