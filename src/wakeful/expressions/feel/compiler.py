"""Turns parsed FEEL into nested closures."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from lark import ParseTree, Token

from wakeful.errors import ExpressionError
from wakeful.expressions.budget import budgeted
from wakeful.expressions.expression import Compiled
from wakeful.expressions.feel import closures
from wakeful.expressions.feel.closures import Scope, Term, member
from wakeful.expressions.feel.kinds import UNBOUNDED, Kind, Range, kind_of
from wakeful.expressions.feel.numbers import read_number
from wakeful.expressions.feel.operators import COMPARISONS, calculate, combine, passes
from wakeful.expressions.feel.results import storable
from wakeful.expressions.feel.syntax import name_of, parse, refusal, string_of
from wakeful.expressions.feel.temporal import read_temporal

_MAX_DEPTH = 100
_CONSTANTS = {"true": True, "false": False, "null": None}
_TESTS = frozenset({"compare", "between", "instance", "within", "either", "both", "some", "every"})
_TYPES = {kind.value: {kind} for kind in Kind if kind is not Kind.OTHER} | {
    "Any": set(Kind) - {Kind.NULL},
    "date time": {Kind.DATE_TIME},
    "day-time-duration": {Kind.DURATION},
    "year-month-duration": {Kind.MONTHS},
}


def compile_feel(text: str) -> Compiled:
    compiler = _Compiler(text)
    tree: Any = parse(text)
    term = compiler.compile(tree)
    while tree.data == "member":
        tree = tree.children[0]
    if tree.data == "name":
        # A part of a variable can be stored as it is, however large.
        return Compiled(budgeted(lambda resolve: term(Scope(resolve, (), {}))))
    return Compiled(budgeted(lambda resolve: storable(term(Scope(resolve, (), {})))), tuple(compiler.asked))


class _Compiler:
    def __init__(self, text: str) -> None:
        self.asked: dict[str, None] = {}
        self._text = text
        self._depth = 0
        self._terms = 0
        self._bound: Counter[str] = Counter()
        self._read: Counter[str] = Counter()

    def compile(self, tree: ParseTree) -> Term:
        self._terms += 1
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise refusal(self._text, f"an expression may be nested at most {_MAX_DEPTH} deep")
        term = self._term(tree.data, tree.children)
        self._depth -= 1
        return term

    def _term(self, kind: str, parts: list[Any]) -> Term:
        match kind:
            case "number" | "string" | "temporal" | "constant":
                value = self._literal(kind, parts[0])
                return lambda scope: value
            case "name":
                name = name_of(parts[0])
                self._read[name] += 1
                return lambda scope: scope.look_up(name)
            case "member":
                owner, key = self.compile(parts[0]), name_of(parts[1])
                return lambda scope: member(owner(scope), key)
            case "filter":
                return self._filter(*parts)
            case "call":
                return self._call(parts[0], self._arguments(parts[1]))
            case "member_call":
                return self._member_call(*parts)
            case "context":
                return self._context(parts)
            case "each" | "some" | "every":
                return self._loop(kind, *parts)
            case "function":
                parameters = tuple(map(name_of, parts[0].children))
                with self._binding(parameters):
                    return closures.function(parameters, self._body(parts[1]))
            case "instance":
                if parts[1] not in _TYPES:
                    raise refusal(self._text, f"there is no type {parts[1]}", parts[1].start_pos)
                subject, kinds = self.compile(parts[0]), _TYPES[parts[1]]
                return lambda scope: kind_of(subject(scope)) in kinds
        signs = [str(part) for part in parts if isinstance(part, Token)]
        return _operation(kind, signs, [self.compile(part) for part in parts if not isinstance(part, Token)])

    def _literal(self, kind: str, token: Token) -> Any:
        try:
            if kind == "number":
                return read_number(token)
            if kind == "constant":
                return _CONSTANTS[token]
            return read_temporal(string_of(token)) if kind == "temporal" else string_of(token)
        except ExpressionError as error:
            raise refusal(self._text, str(error), token.start_pos) from error
        except (ValueError, OverflowError) as error:
            raise refusal(self._text, "this is no date, time or duration", token.start_pos) from error

    def _body(self, tree: ParseTree) -> closures.Body:
        before = self._terms
        term = self.compile(tree)
        return closures.Body(term, self._terms - before + 1)

    @contextmanager
    def _binding(self, names: Iterable[str]) -> Iterator[None]:
        """Notes the names that may hold a function of the expression's own, which no handler is asked for."""
        bound = list(names)
        self._bound.update(bound)
        yield
        self._bound.subtract(bound)

    def _filter(self, source: ParseTree, test: ParseTree) -> Term:
        items, body = self.compile(source), self._body(test)
        if test.data in ("call", "member_call"):
            return closures.filtered(items, body, "first item")
        return closures.filtered(items, body, "nowhere" if test.data in _TESTS else "outside")

    def _loop(self, kind: str, iterators: Any, tree: ParseTree) -> Term:
        if len(iterators.children) > _MAX_DEPTH:
            raise refusal(self._text, f"a loop may have at most {_MAX_DEPTH} variables")
        iterations = [
            closures.Iteration(name_of(name), self._body(source), self._body(end[0]) if end else None)
            for name, source, *end in (iterator.children for iterator in iterators.children)
        ]
        partials = self._read["partial"]
        with self._binding(iteration.name for iteration in iterations):
            body = self._body(tree)
        if kind == "each":
            return closures.each(iterations, body, uses_partial=self._read["partial"] > partials)
        return closures.quantified(iterations, body, decisive=kind == "some")

    def _context(self, trees: list[Any]) -> Term:
        named = [(name_of(entry.children[0]), entry.children[1]) for entry in trees]
        entries = []
        # A function may call itself, and those that follow it.
        with self._binding(key for key, tree in named if tree.data == "function"):
            for key, tree in named:
                entries.append((key, self.compile(tree)))
                self._bound[key] += 1
        self._bound.subtract(key for key, _ in named)

        def build(scope: Scope) -> dict[str, Any]:
            context: dict[str, Any] = {}
            inner = scope.within(context)
            for key, term in entries:
                context[key] = term(inner)
            return context

        return build

    def _arguments(self, tree: Any) -> closures.Arguments:
        names = tuple(name_of(part.children[0]) for part in tree.children if part.data == "named")
        return closures.Arguments([self.compile(part.children[1] if names else part) for part in tree.children], names)

    def _call(self, token: Token, arguments: closures.Arguments) -> Term:
        name = name_of(token)
        built_in = closures.built_in(name, arguments)
        if self._bound[name]:
            otherwise = built_in if closures.is_built_in(name) else closures.handler(name, arguments)
            return closures.defined(lambda scope: scope.look_up(name), arguments, otherwise)
        if built_in:
            return built_in
        if closures.is_built_in(name):
            raise refusal(self._text, f"{name} takes {closures.usage(name)}", token.start_pos)
        self.asked[name] = None
        return closures.handler(name, arguments)

    def _member_call(self, tree: Any, token: Token, given: ParseTree) -> Term:
        owner, path, arguments = self.compile(tree), [name_of(token)], self._arguments(given)
        while tree.data == "member":
            tree, step = tree.children
            path.insert(0, name_of(step))
        if tree.data != "name" or self._bound[name_of(tree.children[0])]:
            return closures.defined(lambda scope: member(owner(scope), path[-1]), arguments, None)
        name = ".".join([name_of(tree.children[0]), *path])
        self.asked[name] = None
        return closures.handler(name, arguments)


def _operation(kind: str, signs: list[str], terms: list[Term]) -> Term:
    """The forms that only combine the values of their parts."""
    if kind == "list":
        return lambda scope: [term(scope) for term in terms]
    first, *rest = terms
    match kind:
        case "negate":
            return lambda scope: calculate("*", first(scope), -1)
        case "choice":
            return lambda scope: rest[0](scope) if first(scope) is True else rest[1](scope)
        case "either" | "both":
            decisive = kind == "either"
            return lambda scope: combine((term(scope) for term in terms), decisive)
        case "compare":
            compare = COMPARISONS[signs[0]]
            return lambda scope: compare(first(scope), rest[0](scope))
        case "between":
            return lambda scope: passes(first(scope), Range(rest[0](scope), rest[1](scope), True, True))
        case "within":
            return lambda scope: _within(first(scope), rest, scope)
        case "range":
            return lambda scope: Range(first(scope), rest[0](scope), signs[0] == "[", signs[-1] == "]")
        case "bound" if signs[0].startswith("<"):
            return lambda scope: Range(UNBOUNDED, first(scope), False, signs[0] == "<=")
        case "bound":
            return lambda scope: Range(first(scope), UNBOUNDED, signs[0] == ">=", False)
    return _chain(first, list(zip(signs, rest, strict=True)))


def _within(value: Any, tests: list[Term], scope: Scope) -> bool | None:
    return combine((passes(value, test(scope)) for test in tests), decisive=True)


def _chain(first: Term, operations: list[tuple[str, Term]]) -> Term:
    def run(scope: Scope) -> Any:
        value = first(scope)
        for sign, operand in operations:
            value = calculate(sign, value, operand(scope))
        return value

    return run
