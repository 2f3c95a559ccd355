"""What can be attached to a step: the ways out of it other than the next step."""

from contextlib import AbstractContextManager
from datetime import date, timedelta

from msgspec.structs import replace

from wakeful.formats.builder import arguments
from wakeful.formats.builder.errors import mistake
from wakeful.formats.builder.outline import Block, BlockWriter, Outline, Strand, Task
from wakeful.model import Catch


class Step:
    """A step that can wait or fail. Unless one of its blocks ends or jumps, the next step follows it."""

    def __init__(self, outline: Outline, task: Task, strand: Strand, *, can_fault: bool) -> None:
        self._outline = outline
        self._task = task
        self._strand = strand
        self._can_fault = can_fault

    @property
    def id(self) -> str:
        return self._task.id

    def on(self, transition: str) -> AbstractContextManager[None]:
        """Runs the block when a handler, a signal or a reply names this transition."""
        transition = arguments.name(transition, "a transition")
        if self._task.body:
            raise mistake("nothing can name a transition of a scope; use fail() and on_fault()", self.id)
        if not self._task.takes_transitions:
            raise mistake("a message or a called process names no transition; use when() after the step", self.id)
        if transition in self._task.transitions:
            raise mistake(f"there is already a block for the transition {transition!r}", self.id)
        block = self._task.transitions[transition] = Block(self._strand)
        return BlockWriter(self._outline, block)

    def on_fault(
        self,
        code: str | None = None,
        *,
        code_variable: str | None = None,
        message_variable: str | None = None,
    ) -> AbstractContextManager[None]:
        """Runs the block on a fault with this code; without one, on any that no other block names."""
        code = arguments.optional_name(code, "a fault's code")
        if not self._can_fault:
            raise mistake(
                "only call(), run(), for_each(), scope() and the steps that start a process can meet a fault", self.id
            )
        if any(catch.code == code for catch, _ in self._task.catches):
            raise mistake(f"there is already a block for {repr(code) if code else 'any fault'}", self.id)
        catch = Catch(
            code=code,
            code_variable=arguments.optional_name(code_variable, "code_variable"),
            message_variable=arguments.optional_name(message_variable, "message_variable"),
            boundary=self._boundary_id(f"fault-{code}" if code else "fault"),
        )
        block = Block(self._strand)
        self._task.catches.append((catch, block))
        return BlockWriter(self._outline, block)

    def on_timeout(
        self,
        duration: timedelta | str | None = None,
        *,
        until: date | str | None = None,
        interrupting: bool = True,
    ) -> AbstractContextManager[None]:
        """Runs the block if the step is not done in time.

        With `interrupting=False` the step goes on, and the block runs beside it and never rejoins.
        """
        timer = arguments.timer(duration, until)
        boundary = self._boundary_id("timeout")
        timer = replace(
            timer, name=boundary, boundary=boundary, interrupting=arguments.flag(interrupting, "interrupting")
        )
        block = Block(self._strand if interrupting else Strand(self._strand.scope))
        self._task.timeouts.append((timer, block))
        return BlockWriter(self._outline, block)

    def _boundary_id(self, cause: str) -> str:
        return self._outline.new_id(None, f"{self.id}.{cause}")


class ScopeWriter:
    """Opens the body of a scope, and gives its step to `as`."""

    def __init__(self, body: BlockWriter, step: Step) -> None:
        self._body = body
        self._step = step

    def __enter__(self) -> Step:
        self._body.__enter__()
        return self._step

    def __exit__(self, *exception: object) -> None:
        self._body.__exit__(*exception)
