"""Calls: of a function that the expression defines, of a built-in one, or of a handler."""

from collections.abc import Callable
from typing import Any, NamedTuple

from wakeful.expressions.budget import spend
from wakeful.expressions.expression import ask, current_time
from wakeful.expressions.feel.functions import BUILT_IN
from wakeful.expressions.feel.kinds import Function
from wakeful.expressions.feel.results import storable
from wakeful.expressions.feel.scopes import Scope, Term

_ASKING_STEPS = 50
_CLOCKS: dict[str, Term] = {
    "now": lambda scope: current_time(scope.resolve),
    "today": lambda scope: current_time(scope.resolve).date(),
}


class Arguments(NamedTuple):
    terms: list[Term]
    names: tuple[str, ...]
    """Empty if they are given by position."""

    def values(self, scope: Scope) -> list[Any]:
        return [term(scope) for term in self.terms]


def is_built_in(name: str) -> bool:
    return name in BUILT_IN or name in _CLOCKS


def built_in(name: str, arguments: Arguments) -> Term | None:
    """None if no form of the function takes such arguments."""
    if name in _CLOCKS:
        return None if arguments.terms else _CLOCKS[name]
    forms = [form for form in BUILT_IN[name] if form.fits(len(arguments.terms), arguments.names)]

    def call(scope: Scope) -> Any:
        values = arguments.values(scope)
        for form in forms:
            if (bound := form.bind(values, arguments.names)) is not None:
                return form.call(bound)
        return None

    return call if forms else None


def usage(name: str) -> str:
    return " or ".join(dict.fromkeys(map(str, BUILT_IN.get(name, ())))) or "()"


def handler(name: str, arguments: Arguments) -> Term:
    def call(scope: Scope) -> Any:
        spend(_ASKING_STEPS)
        return ask(scope.resolve, name, storable(arguments.values(scope)))

    return call


def defined(find: Term, arguments: Arguments, otherwise: Callable[[Scope], Any] | None) -> Term:
    def call(scope: Scope) -> Any:
        function = find(scope)
        if not isinstance(function, Function):
            return otherwise(scope) if otherwise else None
        values = arguments.values(scope)
        if arguments.names:
            named = dict(zip(arguments.names, values, strict=True))
            if not named.keys() <= set(function.parameters):
                return None
            values = [named.get(parameter) for parameter in function.parameters]
        return function.apply(values) if len(values) == len(function.parameters) else None

    return call
