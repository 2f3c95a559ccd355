"""Keeps what grows with a loop out of the instance's head, so that one reply costs the same however many runs wait.

Each page is a mapping that is read when first needed, and written only if it has changed. The first character of its
name tells what it holds.
"""

import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from wakeful.core.data.effects import Effects
from wakeful.core.data.state import UNDECODABLE, State
from wakeful.core.data.tokens import Done, PartRef, Token, WaitKind
from wakeful.errors import UnreadableState

TOKENS, INDEX, PINS, ITEMS, RESULTS = "tnpio"

_TOKENS_TO_A_PAGE, _NUMBERS_TO_A_PAGE, _RUNS_TO_A_PAGE = 32, 256, 128
_INLINE_BYTES, _INLINE_PAGES = 2_048, 8
_Entry = tuple[int, str | None]
"""The token that owns a number, and its element if that is the number of its wait."""
Result = tuple[bytes, Done | None]

_encode = msgspec.msgpack.Encoder().encode
EMPTY_PAGE = _encode({})
_DECODERS: dict[str, Callable[[bytes], dict[Any, Any]]] = {
    TOKENS: msgspec.msgpack.Decoder(dict[int, Token]).decode,
    INDEX: msgspec.msgpack.Decoder(dict[int, _Entry]).decode,
    # For each large value, how many pages of tokens use it.
    PINS: msgspec.msgpack.Decoder(dict[str, int]).decode,
    ITEMS: msgspec.msgpack.Decoder(dict[int, bytes]).decode,
    RESULTS: msgspec.msgpack.Decoder(dict[int, Result]).decode,
}


class _References(NamedTuple):
    """What a page of tokens has in the index and among the pins."""

    numbers: dict[int, _Entry]
    digests: set[str]


def numbers_of(token: Token) -> Iterator[int]:
    if token.wait:
        yield token.wait.number
    if token.stall:
        yield token.stall.number
    for owned in (token.timers, token.subscriptions, token.tasks):
        for each in owned:
            yield each.number


def digests_of(token: Token) -> list[str]:
    slots = [*token.variables.values(), *token.node_variables.values()]
    for task in token.tasks:
        slots += task.variables.values()
    if token.updates:
        slots += (update.total for update in token.updates.values() if update.total)
    digests = [slot.digest for slot in slots if type(slot) is PartRef]
    return digests + token.wait.call.parts if token.wait and token.wait.call else digests


def _references(page: dict[int, Token]) -> _References:
    references = _References({}, set())
    for token in page.values():
        for number in numbers_of(token):
            references.numbers[number] = (token.id, None)
        if token.wait and token.wait.kind is not WaitKind.JOIN:
            references.numbers[token.wait.number] = (token.id, token.node)
        references.digests.update(digests_of(token))
    return references


class _Tokens(dict[int, Token]):
    pages: "PagedTokens"

    def __missing__(self, id: int) -> Token:
        token = self.pages.find(id)
        if token is None:
            raise UnreadableState(f"token {id} is missing from the instance's state")
        return token


class PagedTokens:
    def __init__(self, state: State, read: Callable[[str], bytes]) -> None:
        self._state, self._read = state, read
        self._pages: dict[str, dict[Any, Any]] = {}
        self._as_read: dict[str, bytes] = {}
        self._references: dict[str, _References] = {}
        state.tokens = tokens = _Tokens(state.tokens)
        # The garbage collector does not look into a state, so a cycle through it would never be freed.
        tokens.pages = weakref.proxy(self)

    def find(self, id: int) -> Token | None:
        return self._tokens(id).get(id)

    def add(self, token: Token) -> None:
        self._tokens(token.id)[token.id] = token
        self._state.paged += 1

    def discard(self, token: Token) -> None:
        del self._tokens(token.id)[token.id]
        self._state.paged -= 1

    def loaded(self) -> list[Token]:
        """Only these can have changed since the index was written."""
        return [token for name in self._references for token in self._pages[name].values()]

    def everything(self) -> list[Token]:
        for name in self._state.pages:
            if name[0] == TOKENS:
                self._page(name)
        return self.loaded()

    def owner(self, number: int) -> Token | None:
        entry = self._index(number).get(number)
        token = self.find(entry[0]) if entry else None
        return token if token and number in numbers_of(token) else None

    def first_waits(self) -> Iterator[Token]:
        """For each element, the token with the oldest of the indexed waits that are still open."""
        seen: set[str | None] = {None}
        for place, elements in sorted(self._state.paged_waits.items()):
            page = {} if seen.issuperset(elements) else self._page(f"{INDEX}{place}")
            for number in sorted(page):
                id, element = page[number]
                if element not in seen and (token := self.find(id)) and token.wait and token.wait.number == number:
                    seen.add(element)
                    yield token

    def runs(self, kind: str, loop: int, run: int) -> dict[int, Any]:
        """The page of ITEMS or RESULTS on which that run of that token's loop is."""
        return self._page(f"{kind}{loop}.{run // _RUNS_TO_A_PAGE}")

    def forget_runs(self, loop: int, count: int) -> None:
        for first in range(0, count, _RUNS_TO_A_PAGE):
            for kind in (ITEMS, RESULTS):
                self._pages[f"{kind}{loop}.{first // _RUNS_TO_A_PAGE}"] = {}

    def is_pinned(self, digest: str) -> bool:
        return digest in self._pins(digest)

    def reindex(self) -> set[str]:
        """Call once, when the step is over. Gives the large values that a page has let go of."""
        released: set[str] = set()
        for name, before in self._references.items():
            now = _references(self._pages[name])
            for number in before.numbers.keys() - now.numbers.keys():
                self._index(number).pop(number, None)
            for number, entry in now.numbers.items() - before.numbers.items():
                self._index(number)[number] = entry
            for digest in now.digests ^ before.digests:
                pins = self._pins(digest)
                pins[digest] = pins.get(digest, 0) + (1 if digest in now.digests else -1)
                if not pins[digest]:
                    del pins[digest]
                    released.add(digest)
        return released

    def save(self, effects: Effects) -> None:
        stored, summaries = self._state.pages, self._state.paged_waits
        is_small = len(stored.keys() | self._pages.keys()) <= _INLINE_PAGES
        for name, page in self._pages.items():
            data = _encode(page)
            if data == self._as_read.get(name):
                continue
            was_apart = stored.pop(name, EMPTY_PAGE) is None
            goes_apart = bool(page) and not (is_small and len(data) <= _INLINE_BYTES)
            if page:
                stored[name] = None if goes_apart else data
            if goes_apart:
                effects.new_parts[name] = data
            elif was_apart:
                effects.dropped_parts.add(name)
            if name[0] == INDEX:
                place = int(name[1:])
                summaries[place] = sorted({element for _, element in page.values() if element})
                if not summaries[place]:
                    del summaries[place]

    def _tokens(self, id: int) -> dict[int, Token]:
        return self._page(f"{TOKENS}{id // _TOKENS_TO_A_PAGE}")

    def _index(self, number: int) -> dict[int, _Entry]:
        return self._page(f"{INDEX}{number // _NUMBERS_TO_A_PAGE}")

    def _pins(self, digest: str) -> dict[str, int]:
        return self._page(f"{PINS}{digest[:2]}")

    def _page(self, name: str) -> dict[Any, Any]:
        if name not in self._pages:
            data = self._state.pages.get(name, EMPTY_PAGE) or self._read(name)
            try:
                self._pages[name] = _DECODERS[name[0]](data)
            except UNDECODABLE as error:
                raise UnreadableState(f"a page of the instance's state cannot be read: {error}") from error
            self._as_read[name] = data
            if name[0] == TOKENS:
                self._references[name] = _references(self._pages[name])
        return self._pages[name]
