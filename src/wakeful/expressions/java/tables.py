"""The methods and functions that EL has built in, by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

from wakeful.expressions.el.coercion import as_number
from wakeful.expressions.el.members import PROPERTIES, is_getter, property_of


class Method(NamedTuple):
    owners: tuple[type, ...]
    counts: tuple[int, ...]
    """The numbers of arguments that it takes."""
    apply: Callable[..., Any]


class Function(NamedTuple):
    counts: tuple[int, ...]
    apply: Callable[..., Any]
    """Takes the resolver, and then the arguments."""


METHODS: dict[str, list[Method]] = {}
FUNCTIONS: dict[str, Function] = {}


def methods(owners: tuple[type, ...], *counts: int, **by_name: Callable[..., Any]) -> None:
    for name, apply in by_name.items():
        METHODS.setdefault(name, []).append(Method(owners, counts, apply))
        if 0 in counts and is_getter(name):
            PROPERTIES.setdefault(property_of(name), []).append((owners, apply))


def as_integer(value: object) -> int:
    number = as_number(value)
    if not -(2**63) <= number < 2**63:
        raise OverflowError("the number is out of range")
    return int(number)


def sign(left: Any, right: Any) -> int:
    return int(left > right) - int(left < right)
