"""Finding the token that a repair means. Where several could be meant, it is refused."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from wakeful.core.data.state import State
from wakeful.core.data.tokens import ROOT, Token, WaitKind, wait_id
from wakeful.core.kernel.step import Step
from wakeful.errors import CannotRepair, NotWaiting, UnreadableState
from wakeful.model import Graph

_MAX_NAMED = 5


class Place(Struct, frozen=True):
    """With both, it is the token at that element that has or encloses that wait."""

    at: str | None = None
    number: int | None = None
    """Of a wait, a task or an incident."""

    @property
    def is_named(self) -> bool:
        return self.at is not None or self.number is not None


class OpenIncident(NamedTuple):
    element: str
    one_way: bool


OpenIncidents = Mapping[int, OpenIncident]
"""The open incidents, by number."""


def require_sound(state: State, graph: Graph) -> None:
    """Damaged bytes may still decode. No ordinary step pays for this check."""
    for id, token in state.tokens.items():
        is_attached = id == token.id and (state.paged or token.parent in state.tokens)
        if not is_attached or (id != ROOT and (token.node not in graph.nodes or token.parent == id)):
            raise UnreadableState(f"the instance's stored state does not fit its model at {token.node!r:.80}")


def is_called(step: Step, element: str, name: str | None) -> bool:
    """By its id, or by its label if no element has that id."""
    nodes = step.graph.nodes
    if name is None or name == (element or step.graph.model.name):
        return True
    return name not in nodes and element in nodes and nodes[element].name == name != ""


def resting_number(token: Token) -> int | None:
    return token.stall.number if token.stall else token.wait.number if token.wait else None


def exactly(token: Token, place: Place) -> Place:
    return place if place.number is not None else Place(token.node or None, resting_number(token))


def failed(step: Step, place: Place, incidents: OpenIncidents) -> list[Token]:
    owners = (
        step.owner(number)
        for number, incident in incidents.items()
        if not incident.one_way and is_called(step, incident.element, place.at)
    )
    return list({token.id: token for token in owners if token}.values())


def find(step: Step, place: Place, incidents: OpenIncidents) -> list[Token]:
    """Those that have failed there; else those that wait there; else those that enclose others."""
    if place.number is not None:
        owner = step.owner(place.number)
        found = [token for token in step.lineage(owner) if is_called(step, token.node, place.at)][:1] if owner else []
    elif not (found := failed(step, place, incidents)):
        there = [token for token in step.all_tokens() if is_called(step, token.node, place.at)]
        found = [token for token in there if _rests(token, place.is_named)]
        if place.is_named and not found:
            found = [token for token in there if token.id != ROOT and token.has_children and not token.loop]
    if not found:
        raise _nothing_at(step, place)
    if not place.is_named and len(found) == 1 and found[0].wait and found[0].wait.child:
        raise CannotRepair(
            f"{found[0].node!r} waits for the instance {found[0].wait.child}; "
            "repair that one, or name the element to cancel it"
        )
    return found


def only(step: Step, tokens: list[Token]) -> Token:
    if len(tokens) > 1:
        raise ambiguous(step, tokens, {})
    return tokens[0]


def ambiguous(step: Step, tokens: list[Token], others: OpenIncidents) -> CannotRepair:
    choices = sorted(((token.node, resting_number(token)) for token in tokens), key=lambda choice: choice[1] or 0)
    choices += ((incident.element, number) for number, incident in others.items())
    named = ", ".join(
        f"{element or step.graph.model.name!r}" + (f" ({wait_id(step.instance_id, number)})" if number else "")
        for element, number in choices[:_MAX_NAMED]
    )
    more = f" and {len(choices) - _MAX_NAMED:,} more" if len(choices) > _MAX_NAMED else ""
    return CannotRepair(f"that could mean {named}{more}; say which by its element, or by the id of a wait")


def _rests(token: Token, even_at_join: bool) -> bool:
    waits = token.wait and not token.children and (even_at_join or token.wait.kind is not WaitKind.JOIN)
    return bool(token.stall or waits)


def _nothing_at(step: Step, place: Place) -> NotWaiting:
    wanted = f" at {place.at!r:.80}" if place.at is not None else ""
    wanted += " with that id" if place.number is not None else ""
    elements = sorted({repr(token.node) for token in step.all_tokens() if _rests(token, True)})
    others = f"; it rests at {', '.join(elements)}" if elements else ""
    return NotWaiting(f"instance {step.instance_id} has no wait or incident{wanted}{others}")
