"""The inputs by which a person mends one instance."""

from contextlib import nullcontext

from msgspec import Struct
from msgspec.structs import replace

from wakeful.core.repair import locate, move, set_variables, skip
from wakeful.core.repair.locate import OpenIncident, OpenIncidents, Place
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import Command
from wakeful.runtime.step.unsent_calls import correcting_unsent_calls
from wakeful.values import Encoded


# Tags and field names are the stored format.
class Set(Struct, tag="set"):
    place: Place
    values: Encoded
    user: str
    expected: Encoded = {}


class Skip(Struct, tag="skip"):
    place: Place
    values: Encoded
    user: str
    transition: str | None


class Move(Struct, tag="move"):
    place: Place
    values: Encoded
    user: str
    to: str
    end_others: bool


Order = Set | Skip | Move


class Repair(Command):
    def __init__(self, instance_id: str, order: Order) -> None:
        self.instance_id, self.order = instance_id, order
        self.exact = order
        """Once applied, the same order for the very wait that it met. Kept for later, it can hit no other."""

    def apply(self, draft: Draft) -> None:
        with correcting_unsent_calls(draft) if self.order.values else nullcontext():
            self._repair(draft)

    def _repair(self, draft: Draft) -> None:
        order, step = self.order, draft.step()
        place = order.place
        troubles = {} if isinstance(order, Set) and not place.is_named else _troubles(draft)
        match order:
            case Set():
                token = set_variables.set_variables(step, place, troubles, order.values, order.user, order.expected)
                place = locate.exactly(token, place) if place.is_named else place
            case Skip():
                place = skip.skip(step, place, troubles, order.transition, order.values, order.user)
            case Move():
                place = move.move(step, place, troubles, order.to, order.end_others, order.values, order.user)
        self.exact = replace(order, place=place)


def _troubles(draft: Draft) -> OpenIncidents:
    """Read after the head, whose revision therefore guards them."""
    stored = draft.environment.store.incidents([draft.id])
    still_open = {each.number: each for each in stored if not draft.effects.touches(each.number)}
    return {
        number: OpenIncident(each.element, not each.parks)
        for incidents in (still_open, draft.effects.incidents)
        for number, each in incidents.items()
    }
