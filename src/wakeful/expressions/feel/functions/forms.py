"""How a built-in function declares its parameters, and how arguments are matched to them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from wakeful.expressions.budget import spend, spend_on
from wakeful.expressions.feel.kinds import Kind, kind_of

_Apply = TypeVar("_Apply", bound=Callable[..., Any])

_CALL_STEPS = 4


class _Parameter(NamedTuple):
    name: str
    kinds: frozenset[Kind]
    optional: bool


class Form(NamedTuple):
    """One way to call a function."""

    parameters: tuple[_Parameter, ...]
    apply: Callable[..., Any]
    gathers: bool
    """Its last parameter is a list of the remaining arguments. If it has no other, that list may be given as one."""
    reads_all: bool
    """Its work grows with the size of its arguments."""

    def __str__(self) -> str:
        return f"({', '.join(each.name + '?' * each.optional for each in self.parameters)}{'...' * self.gathers})"

    def fits(self, count: int, names: tuple[str, ...]) -> bool:
        required = {each.name for each in self.parameters if not each.optional}
        if names:
            return required <= set(names) <= {each.name for each in self.parameters}
        return len(required) <= count and (self.gathers or count <= len(self.parameters))

    def bind(self, values: list[Any], names: tuple[str, ...]) -> list[Any] | None:
        """None if a value has the wrong type. What is optional and not given is null."""
        if names:
            named = dict(zip(names, values, strict=True))
            values = [named.get(each.name) for each in self.parameters]
        last = len(self.parameters) - 1
        given_as_list = (names or len(values) == 1) and kind_of(values[-1]) is Kind.LIST
        if self.gathers and not given_as_list:
            values = [*values[:last], values[last:]]
        values = values + [None] * (len(self.parameters) - len(values))
        for value, parameter in zip(values, self.parameters, strict=True):
            if kind_of(value) not in parameter.kinds:
                return None
        return values

    def call(self, values: list[Any]) -> Any:
        spend(_CALL_STEPS)
        if self.reads_all:
            for value in values:
                spend_on(value)
        try:
            return self.apply(*values)
        except (ValueError, ArithmeticError):
            # FEEL's answer to arguments that make no sense. A limit raises ExpressionError, which passes.
            return None


BUILT_IN: dict[str, list[Form]] = {}


def define(signature: str, apply: Callable[..., Any], *, reads_all: bool = True) -> None:
    """A signature is like `substring(string: string, length?: number)` or `sum(list...)`. No type means any."""
    name, _, listed = signature.removesuffix(")").partition("(")
    parameters = tuple(map(_parameter, listed.removesuffix("...").split(", ")))
    BUILT_IN.setdefault(name, []).append(Form(parameters, apply, listed.endswith("..."), reads_all))


def built_in(signature: str, *, reads_all: bool = True) -> Callable[[_Apply], _Apply]:
    def register(apply: _Apply) -> _Apply:
        define(signature, apply, reads_all=reads_all)
        return apply

    return register


def _parameter(text: str) -> _Parameter:
    name, _, types = text.partition(": ")
    kinds = frozenset(map(Kind, types.split(" | ")) if types else Kind)
    optional = name.endswith("?")
    return _Parameter(name.removesuffix("?"), kinds | {Kind.NULL} if optional else kinds, optional)
