"""An instance's variables, read outside a step, with only those large values that are asked for."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

from wakeful.core.data.pages import EMPTY_PAGE, PagedTokens, numbers_of
from wakeful.core.data.state import State, decode_state
from wakeful.core.data.tokens import ROOT, Slots, Token
from wakeful.errors import UnreadableState
from wakeful.store.base.records import Head
from wakeful.store.store import Store
from wakeful.values import Encoded, decode_value

VariableFilters = Mapping[str, Callable[[Any], bool]]
"""By the name of a variable, which must exist."""


class VariableReader:
    """It raises UnreadableState too for a large value that has gone since the head was read."""

    def __init__(self, store: Store, head: Head) -> None:
        self._store, self.head = store, head

    @cached_property
    def _opened(self) -> tuple[State, PagedTokens]:
        state = decode_state(self.head.state)
        return state, PagedTokens(state, lambda page: self._store.parts.get(self.head.id, page) or EMPTY_PAGE)

    @property
    def root(self) -> Token:
        return self._opened[0].tokens[ROOT]

    @cached_property
    def _owners(self) -> dict[int, Token]:
        return {number: token for token in self._opened[0].tokens.values() for number in numbers_of(token)}

    def owner(self, number: int) -> Token | None:
        """The token with the wait or the subscription of that number."""
        state, pages = self._opened
        return self._owners.get(number) or (pages.owner(number) if state.paged else None)

    def token(self, id: int) -> Token | None:
        state, pages = self._opened
        return state.tokens.get(id) or (pages.find(id) if state.paged else None)

    def visible(self, token: Token) -> Slots:
        slots = token.variables | token.node_variables
        return slots if token.id == ROOT else self.visible(self._opened[0].tokens[token.parent]) | slots

    def load(self, slots: Slots, names: Collection[str] | None = None) -> Encoded:
        wanted = slots if names is None else {name: slots[name] for name in names if name in slots}
        return {name: slot if isinstance(slot, bytes) else self._part(slot.digest) for name, slot in wanted.items()}

    def passes(self, tests: VariableFilters, number: int | None = None) -> bool:
        """Of the process variables, or of those that the owner of a number sees. What cannot be read passes none."""
        try:
            token = self.root if number is None else self.owner(number)
            values = self.load(self.visible(token), tests) if token else {}
            return all(name in values and test(decode_value(values[name])) for name, test in tests.items())
        except UnreadableState:
            return False

    def _part(self, digest: str) -> bytes:
        value = self._store.parts.get(self.head.id, digest)
        if value is None:
            raise UnreadableState(f"a large value of instance {self.head.id} is missing from the database")
        return value


def passing(store: Store, ids: Collection[str], *choices: VariableFilters) -> set[str]:
    """Those whose process variables pass any of these."""
    if not (ids and any(choices)):
        return set(ids)
    return {head.id for head in store.instances.heads(ids) if any(map(VariableReader(store, head).passes, choices))}
