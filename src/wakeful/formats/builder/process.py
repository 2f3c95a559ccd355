"""The builder's public face."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager

from wakeful.expressions import Dialect, Expression, is_literal
from wakeful.formats.builder import arguments
from wakeful.formats.builder.arguments import Bindings, Code, NameOf, Names, Value, mistake
from wakeful.formats.builder.compile import compile_outline
from wakeful.formats.builder.outline import (
    START,
    Block,
    BlockWriter,
    Choice,
    Goto,
    ScopeWriter,
    Split,
    Step,
    Stop,
    Strand,
    Task,
)
from wakeful.formats.builder.steps import Steps
from wakeful.model import End, Loop, Model, Scope, Start, Throw, Transfer, Trigger
from wakeful.text import shown

_WORDS_IN_AN_ID = 5
_MAX_PARALLEL = 1_000_000


class Process(Steps):
    """A process written in Python. Each call appends a step; nothing runs until an instance does."""

    def __init__(self, name: str, *, title: str = "", singleton: bool = False) -> None:
        """A `singleton` has at most one live instance for each business key."""
        super().__init__(name)
        self.singleton = arguments.flag(singleton, "singleton")
        self.title = arguments.line(title, "a title") if title else ""
        self._start = Start()

    def start_on(self, message: str) -> None:
        """Lets `engine.publish(message)` start an instance, as `engine.start` still can."""
        if self._start.trigger or self._outline.main.items:
            raise mistake("start_on() must come once, before the first step")
        if not is_literal(arguments.label(message, "the name of a message")):
            raise mistake(f"start_on() needs a fixed name, since there are no variables yet, not {message!r}")
        self._start = Start(Trigger("message", Expression(message, Dialect.TEXT)))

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
        return self._add_scope(self._outline.new_id(arguments.name(id, "an id")))

    def for_each(
        self,
        item: str,
        collection: str,
        *,
        parallel: bool | int = False,
        collect: str | None = None,
        into: str | None = None,
        id: str | None = None,
    ) -> AbstractContextManager[Step]:
        """Runs the block, as a scope, with the variable `item` set to each element of a list.

        Each run has the variable `collect` for itself, and `into` takes the list of their values. With
        `parallel`, which is True or the most runs at a time, all that a run writes is its own until it ends.
        """
        if (collect is None) != (into is None):
            raise mistake("give collect= and into= together")
        if not isinstance(parallel, int) or not (parallel is False or 0 < parallel <= _MAX_PARALLEL):
            raise mistake(f"parallel must be a boolean or a number from 1 to {_MAX_PARALLEL:,}, not {shown(parallel)}")
        own = () if collect is None else (arguments.variable(collect, "collect"),)
        loop = Loop(
            collection=arguments.expression(arguments.line(collection, "the expression for a list")),
            parallel=bool(parallel),
            item=arguments.variable(item, "the item"),
            output=arguments.optional_name(into, "into"),
            result=arguments.expression(collect) if own else None,
            own=own,
            limit=None if isinstance(parallel, bool) else int(parallel),
            isolated=bool(parallel),
            partial_output=bool(own),
        )
        return self._add_scope(self._outline.new_id(id, f"each-{item}"), loop)

    def goto(self, step: str | Step) -> None:
        """Goes on at another step, earlier or later."""
        self._outline.add(Goto(step.id if isinstance(step, Step) else arguments.name(step, "an id")))

    def fail(
        self, code: str, message: str = "", *, data: Mapping[str, Value] | None = None, id: str | None = None
    ) -> None:
        """Raises a fault for the `on_fault` of an enclosing scope. The message may hold `#{...}`.

        `data` maps variables, which are set where it is caught, to expressions.
        """
        throw = Throw(
            arguments.name(code, "a fault's code"),
            arguments.template(message) if message else None,
            data=() if data is None else (Transfer(arguments.request_mappings(data, "data")),),
        )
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

    @property
    def revision(self) -> object:
        """Differs after any change to the process."""
        return self._outline.changes, self.name, self.title, self.singleton, self._start

    def build(self, name_of: NameOf | None = None) -> Model:
        """The model of the steps so far. `engine.deploy` calls this."""
        nodes = compile_outline(self._outline, Names(self.name, name_of), self._start)
        return Model(self.name, START, nodes, title=self.title, singleton=self.singleton)

    def bindings(self, name_of: NameOf | None = None) -> Bindings:
        """The callables that `name_of` does not know, under the names that the model gives them."""
        names = Names(self.name, name_of)
        compile_outline(self._outline, names, self._start)
        return names.bindings

    def _add_scope(self, id: str, loop: Loop | None = None) -> ScopeWriter:
        scope = Scope(start=self._outline.new_id(None, f"{id}.start"))
        body = Block(Strand(id))
        step = self._add(Task(id, lambda names: scope, body, loop=loop), can_fault=True)
        return ScopeWriter(BlockWriter(self._outline, body), step)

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
