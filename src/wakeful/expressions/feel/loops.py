"""The forms that evaluate a part many times: `for`, `some`, `every`, filters and functions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from wakeful.expressions.budget import spend
from wakeful.expressions.feel import numbers
from wakeful.expressions.feel.comparison import combine
from wakeful.expressions.feel.kinds import Function, Kind, kind_of
from wakeful.expressions.feel.scopes import Scope, Term

_COPIES_PER_STEP = 100


class Body(NamedTuple):
    term: Term
    steps: int
    """What one evaluation costs, apart from the loops and calls inside it."""

    def run(self, scope: Scope) -> Any:
        spend(self.steps)
        return self.term(scope)


class Iteration(NamedTuple):
    name: str
    source: Body
    end: Body | None
    """With one, it counts from `source` to this."""

    def items(self, scope: Scope) -> Sequence[Any]:
        source = self.source.run(scope)
        if self.end is None and kind_of(source) is Kind.LIST:
            spend(len(source))
            return list(source)
        end: Any = self.end.run(scope) if self.end else None
        if not kind_of(source) is kind_of(end) is Kind.NUMBER:
            raise _NotAList
        distance = numbers.whole(numbers.subtract(end, source))
        spend(abs(distance) + 1)
        steps = range(distance + 1) if distance >= 0 else range(0, distance - 1, -1)
        return [numbers.add(source, step) for step in steps]


class _NotAList(Exception):
    """Makes the whole loop null."""


def _rounds(iterations: Sequence[Iteration], scope: Scope) -> Iterator[Scope]:
    first, *rest = iterations
    for item in first.items(scope):
        inner = scope.within({first.name: item})
        if rest:
            yield from _rounds(rest, inner)
        else:
            yield inner


def each(iterations: Sequence[Iteration], body: Body, uses_partial: bool) -> Term:
    def collect(scope: Scope) -> list[Any] | None:
        results: list[Any] = []
        try:
            for inner in _rounds(iterations, scope):
                if uses_partial:
                    spend(len(results) // _COPIES_PER_STEP)
                results.append(body.run(inner.within({"partial": results[:]}) if uses_partial else inner))
        except _NotAList:
            return None
        return results

    return collect


def quantified(iterations: Sequence[Iteration], body: Body, decisive: bool) -> Term:
    def decide(scope: Scope) -> bool | None:
        try:
            return combine(map(body.run, _rounds(iterations, scope)), decisive)
        except _NotAList:
            return None

    return decide


def filtered(source: Term, test: Body, position_from: Literal["outside", "first item", "nowhere"]) -> Term:
    """A number picks a position. Anything else is a test of each item."""

    def select(scope: Scope) -> Any:
        items = source(scope)
        if kind_of(items) is not Kind.LIST:
            return None
        if position_from == "outside" and kind_of(position := test.run(scope)) is Kind.NUMBER:
            return _at(items, position)
        kept = []
        for number, item in enumerate(items):
            layers = (item, {"item": item}) if isinstance(item, Mapping) else ({"item": item},)
            outcome = test.run(scope.within(*layers))
            if outcome is True:
                kept.append(item)
            elif number == 0 and position_from == "first item" and kind_of(outcome) is Kind.NUMBER:
                return _at(items, outcome)
        return kept

    return select


def _at(items: Sequence[Any], number: Any) -> Any:
    """The first is 1, and the last is -1."""
    position = numbers.whole(number)
    return items[position - (position > 0)] if 0 < abs(position) <= len(items) else None


def function(parameters: tuple[str, ...], body: Body) -> Term:
    def define(scope: Scope) -> Function:
        return Function(parameters, lambda values: body.run(scope.within(dict(zip(parameters, values, strict=True)))))

    return define
