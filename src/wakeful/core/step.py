"""One instance while it is being changed, and the moves on its tree of tokens that all behaviours share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from wakeful.core.effects import Effects
from wakeful.core.operations import Operation, Run
from wakeful.core.state import ROOT, OpenCall, State, Token, Wait, WaitKind
from wakeful.errors import Misuse
from wakeful.model import Event, Graph

if TYPE_CHECKING:
    from wakeful.core.handlers import Handler

MAX_TOKENS = 50_000


class StepAborted(BaseException):
    """The step cannot go on for a reason outside the instance. No handler may catch it, and nothing parks."""


@dataclass(slots=True)
class Step:
    graph: Graph
    state: State
    effects: Effects
    now: datetime
    instance_id: str
    key: str | None
    version: int
    handlers: "Mapping[str, Handler]"
    read_part: Callable[[str], bytes]
    loop_limit: int

    def next_number(self) -> int:
        self.state.serial += 1
        return self.state.serial

    def number_for(self, token: Token) -> int:
        number, token.ticket = token.ticket or self.next_number(), 0
        return number

    def lineage(self, token: Token) -> Iterator[Token]:
        """The token, then its ancestors up to the root."""
        yield token
        while token.id != ROOT:
            token = self.state.tokens[token.parent]
            yield token

    def event_runs(self, event: Event, element: str | None) -> list[Operation]:
        """The event's actions, in the order of a stack."""
        actions = (self.graph.actions[element] if element else self.graph.process_actions).get(event)
        return [Run(action, event, element) for action in reversed(actions)] if actions else []

    def require_room(self, tokens: int) -> None:
        if len(self.state.tokens) + tokens > MAX_TOKENS:
            raise Misuse(f"an instance may have at most {MAX_TOKENS:,} tokens at once")

    def spawn(self, parent: Token, node: str, todo: list[Operation], laps: int = 0, name: str = "") -> Token:
        """A new token, which runs before all others."""
        token = Token(self.next_number(), parent.id, node, name, todo=todo, laps=laps)
        self.state.tokens[token.id] = token
        parent.children.append(token.id)
        self.state.agenda.append(token.id)
        return token

    def wake(self, token: Token, todo: list[Operation]) -> None:
        """Continue a token for an input, after what earlier inputs left to do."""
        token.todo += todo
        token.laps = 0
        self.state.agenda.insert(0, token.id)

    def open_wait(self, token: Token, kind: WaitKind, call: OpenCall | None = None) -> Wait:
        token.wait = Wait(self.number_for(token), kind, self.now, call)
        return token.wait

    def interrupt(self, token: Token, *, answered: bool = False) -> None:
        """End all that the token does or waits for at its node. It stays there, with nothing to do."""
        for child in token.children[::-1]:
            self.remove(self.state.tokens[child])
        self.close_wait(token, answered=answered)
        if token.block:
            self.effects.release(token.block.number)
            token.block = None
        token.todo.clear()
        self.cancel_node_timers(token)

    def close_wait(self, token: Token, *, answered: bool = False) -> None:
        wait, token.wait = token.wait, None
        if wait and wait.call:
            self.effects.release(wait.number)
            if not (answered or wait.call.faulted):
                self.state.abandon(wait.number)

    def cancel_node_timers(self, token: Token) -> None:
        if token.timers:
            self.cancel_timers(token, {armed.number for armed in token.timers if not armed.stays})

    def cancel_timers(self, token: Token, numbers: set[int]) -> None:
        token.timers = [armed for armed in token.timers if armed.number not in numbers]
        for number in numbers:
            self.effects.release(number)

    def remove(self, token: Token) -> None:
        self.interrupt(token)
        for armed in token.timers:
            self.effects.release(armed.number)
        del self.state.tokens[token.id]
        self.state.tokens[token.parent].children.remove(token.id)
