"""An instance as the watchdog sees it: its tokens, beside the rows that could wake them."""

from collections.abc import Iterator
from datetime import datetime

from wakeful.core.shelf import Shelf
from wakeful.core.state import ROOT, State, Token, decode_state
from wakeful.errors import UnreadableState
from wakeful.store.watch import Picture


class Subject:
    """Raises UnreadableState."""

    def __init__(self, picture: Picture) -> None:
        self.picture, self.head = picture, picture.head
        self.state = decode_state(picture.head.state)
        self.tokens = list(self.state.tokens.values())
        if self.state.shelved:
            self._shelf = Shelf(self.state, self._page)
            self.tokens += self._shelf.everything()

    def element(self, token: Token) -> str:
        return token.node or self.head.process

    def _page(self, name: str) -> bytes:
        if name not in self.picture.pages:
            raise UnreadableState("a page of the instance's state is missing from the database")
        return self.picture.pages[name]


def next_timer(state: State, token: Token) -> datetime | None:
    """Of the token and of the scopes around it."""
    return min((armed.due for each in _lineage(state, token) for armed in each.timers), default=None)


def _lineage(state: State, token: Token) -> Iterator[Token]:
    yield token
    while token.id != ROOT:
        token = state.tokens[token.parent]
        yield token
