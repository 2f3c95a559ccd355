"""The builder's public face."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from datetime import date, timedelta

from msgspec.structs import replace

from wakeful.expressions import Expression
from wakeful.formats.builder import arguments
from wakeful.formats.builder.arguments import Code, Value
from wakeful.formats.builder.layout import lay_out
from wakeful.formats.builder.mistakes import mistake
from wakeful.formats.builder.names import Bindings, NameOf, Names
from wakeful.formats.builder.outline import (
    START,
    Block,
    BlockWriter,
    Choice,
    Goto,
    Outline,
    Split,
    Stop,
    Strand,
    Task,
)
from wakeful.formats.builder.step import ScopeWriter, Step
from wakeful.model import (
    Act,
    Await,
    Behaviour,
    End,
    Evaluate,
    Handle,
    Invoke,
    Model,
    Notify,
    Request,
    Scope,
    Sleep,
    Throw,
)

_WORDS_IN_AN_ID = 5


class Process:
    """A process written in Python. Each call appends a step; nothing runs until an instance does."""

    def __init__(self, name: str, *, title: str = "") -> None:
        self.name = arguments.name(name, "the name of a process")
        self.title = arguments.name(title, "a title") if title else ""
        self._outline = Outline()

    def call(
        self,
        service: Code,
        *,
        send: Mapping[str, Value] | None = None,
        receive: Mapping[str, str] | None = None,
        result: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Calls a service and waits for its answer.

        `send` maps entries of the request to expressions; without it all variables are sent. `receive` maps
        variables to entries of the reply, and `result` names one variable for all of it; without either,
        the reply is merged into the variables.
        """
        if receive is not None and result is not None:
            raise mistake("give receive= or result=, not both")
        target, mappings = arguments.service(service), arguments.request_mappings(send)
        reply, result = arguments.reply_mappings(receive), arguments.optional_name(result, "result")
        return self._add_task(
            self._outline.new_id(id, target.label),
            lambda names: Invoke(Request(names.service(target), mappings), reply, result),
            can_fault=True,
        )

    def notify(self, service: Code, *, send: Mapping[str, Value] | None = None, id: str | None = None) -> None:
        """Calls a service without waiting. Delivery is still durable and retried."""
        target, mappings = arguments.service(service), arguments.request_mappings(send)
        self._add_task(
            self._outline.new_id(id, target.label),
            lambda names: Act(Notify(Request(names.service(target), mappings))),
        )

    def run(self, handler: Code, *, id: str | None = None) -> Step:
        """Runs a quick function of the context inside the step, or a StateProxy class."""
        target = arguments.handler(handler)
        return self._add_task(
            self._outline.new_id(id, target.label),
            lambda names: Act(Handle(names.handler(target))),
            can_fault=True,
        )

    def set(self, variable: str, value: Value, *, id: str | None = None) -> None:
        """Sets a variable to the value of an expression."""
        action = Evaluate(arguments.expression(value), arguments.name(variable, "a variable"))
        self._add_task(self._outline.new_id(id, f"set-{variable}"), lambda names: Act(action))

    def wait(self, id: str) -> Step:
        """Waits for `engine.signal(instance, at=id)`."""
        return self._add_task(self._outline.new_id(arguments.name(id, "an id")), lambda names: Await())

    def sleep(
        self,
        duration: timedelta | str | None = None,
        *,
        until: date | str | None = None,
        id: str | None = None,
    ) -> Step:
        """Waits for a time, or until a date. Text is literal here unless it holds `#{...}`."""
        timer = arguments.timer(duration, until)
        step_id = self._outline.new_id(id, "sleep")
        return self._add_task(step_id, lambda names: Sleep(replace(timer, name=step_id)))

    def when(self, condition: Code, *, id: str | None = None) -> AbstractContextManager[None]:
        """Runs the block if the expression, or the function of the context, is true."""
        choice = self._choice("when", condition, id)
        self._outline.add(choice)
        self._outline.current.open_choice = choice
        return BlockWriter(self._outline, choice.then)

    def else_when(self, condition: Code, *, id: str | None = None) -> AbstractContextManager[None]:
        """Is to `when` what `elif` is to `if`."""
        choice = self._choice("when", condition, id)
        self._otherwise_block("else_when").items.append(choice)
        self._outline.current.open_choice = choice
        return BlockWriter(self._outline, choice.then)

    def otherwise(self) -> AbstractContextManager[None]:
        """Is to `when` what `else` is to `if`."""
        return BlockWriter(self._outline, self._otherwise_block("otherwise"))

    def loop(self, condition: Code, *, id: str | None = None) -> AbstractContextManager[None]:
        """Runs the block for as long as the condition, tested before each round, is true."""
        choice = self._choice("loop", condition, id)
        choice.repeats = True
        self._outline.add(choice)
        return BlockWriter(self._outline, choice.then)

    def parallel(self, *, id: str | None = None) -> AbstractContextManager[None]:
        """Runs the `branch` blocks inside it side by side, and goes on when all are done."""
        split = Split(self._outline.new_id(id, "parallel"))
        self._outline.add(split)
        return BlockWriter(self._outline, Block(self._outline.current.strand, split=split))

    def branch(self) -> AbstractContextManager[None]:
        """One of the blocks of a `parallel`."""
        current = self._outline.current
        if not current.split:
            raise mistake("branch() must stand directly inside parallel()")
        block = Block(Strand(current.strand.scope))
        current.split.branches.append(block)
        return BlockWriter(self._outline, block)

    def scope(self, id: str) -> AbstractContextManager[Step]:
        """Groups steps, so that one `on_fault` or `on_timeout` covers them all."""
        scope_id = self._outline.new_id(arguments.name(id, "an id"))
        scope = Scope(start=self._outline.new_id(None, f"{scope_id}.start"))
        body = Block(Strand(scope_id))
        step = self._add_task(scope_id, lambda names: scope, can_fault=True, body=body)
        return ScopeWriter(BlockWriter(self._outline, body), step)

    def goto(self, step: str | Step) -> None:
        """Goes on at another step, earlier or later."""
        self._outline.add(Goto(step.id if isinstance(step, Step) else arguments.name(step, "an id")))

    def fail(self, code: str, message: str = "", *, id: str | None = None) -> None:
        """Raises a fault for the `on_fault` of an enclosing scope. The message may hold `#{...}`."""
        throw = Throw(arguments.name(code, "a fault's code"), arguments.template(message) if message else None)
        self._outline.add(Stop(self._outline.new_id(id, f"fail-{code}"), throw))

    def end(self, name: str = "end") -> None:
        """Completes the whole instance, and stops whatever else runs in it."""
        end_id = self._outline.new_id(None, arguments.name(name, "the name of an end"))
        self._outline.add(Stop(end_id, End("instance")))

    def end_scope(self) -> None:
        """Stops whatever runs in the innermost scope, and goes on after it."""
        scope = self._outline.current.strand.scope
        if scope is None:
            raise mistake("end_scope() must stand inside a scope()")
        self._outline.add(Stop(self._outline.new_id(None, f"{scope}.exit"), End("scope")))

    def build(self, name_of: NameOf | None = None) -> Model:
        """The model of the steps so far. `engine.deploy` calls this."""
        return Model(self.name, START, lay_out(self._outline, Names(self.name, name_of)), title=self.title)

    def bindings(self, name_of: NameOf | None = None) -> Bindings:
        """The callables that `name_of` does not know, under the names that the model gives them."""
        names = Names(self.name, name_of)
        lay_out(self._outline, names)
        return names.bindings

    def _add_task(
        self,
        id: str,
        behaviour: Callable[[Names], Behaviour],
        *,
        can_fault: bool = False,
        body: Block | None = None,
    ) -> Step:
        task = Task(id, behaviour, body)
        self._outline.add(task)
        return Step(self._outline, task, self._outline.current.strand, can_fault=can_fault)

    def _choice(self, keyword: str, condition: Code, id: str | None) -> Choice:
        test = arguments.condition(condition)
        # An id made of the condition's words, unlike a running number, outlasts edits elsewhere.
        words = re.findall(r"\w+", test.text) if isinstance(test, Expression) else [test.label]
        choice_id = self._outline.new_id(id, "-".join([keyword, *words[:_WORDS_IN_AN_ID]]))
        return Choice(choice_id, test, Block(self._outline.current.strand))

    def _otherwise_block(self, keyword: str) -> Block:
        current = self._outline.current
        choice, current.open_choice = current.open_choice, None
        if not choice:
            raise mistake(f"{keyword}() must directly follow a when() or else_when() block")
        choice.otherwise = Block(current.strand)
        return choice.otherwise
