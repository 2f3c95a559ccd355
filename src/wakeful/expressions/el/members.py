"""What an expression can reach inside a value. Python attributes are never among it."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from wakeful.errors import ExpressionError
from wakeful.expressions.el.coercion import as_number, is_number
from wakeful.expressions.expression import MISSING
from wakeful.expressions.quoting import describe
from wakeful.text import shown

LISTS = (list, tuple)
SIZED = (str, bytes, Mapping, *LISTS)
_GETTER = re.compile(r"(?:get|is)([A-Z]\w*)")

PROPERTIES: dict[str, list[tuple[tuple[type, ...], Callable[[Any], Any]]]] = {}
"""The built-in getters with their owners' types, by property: `x.year` is `x.getYear()`."""


class Facts(dict[str, Any]):
    """One of the engine's objects. As a value it is its entries, while `more` gives its rarer properties.

    One of those that is costly is given as a function. A property that it lacks is an error.
    """

    def __init__(self, name: str, entries: dict[str, Any], more: Callable[[], dict[str, Any]]) -> None:
        super().__init__(entries)
        self._name, self._more = name, more

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self._more()

    def __missing__(self, key: str) -> Any:
        value = self._more().get(key, MISSING)
        if value is MISSING:
            raise ExpressionError(f"{self._name} has no property {describe(key)}")
        return value() if callable(value) else value

    def knowing(self, more: dict[str, Any]) -> "Facts":
        return Facts(self._name, self, lambda: self._more() | more)


def member(owner: Any, key: Any) -> Any:
    if owner is None or key is None:
        return None
    if isinstance(owner, Mapping):
        return owner[key] if type(owner) is Facts else owner.get(key)
    if isinstance(owner, LISTS) and (is_number(key) or (isinstance(key, str) and key.isdecimal())):
        position = as_number(key)
        return owner[int(position)] if 0 <= position < len(owner) else None
    for owners, getter in PROPERTIES.get(key, ()) if isinstance(key, str) else ():
        if isinstance(owner, owners):
            return getter(owner)
    raise no_member(owner, key)


def required_member(owner: Any, key: Any) -> Any:
    value = member(owner, key)
    if value is None and not _has(owner, key):
        raise no_member(owner, key)
    return value


def _has(owner: Any, key: Any) -> bool:
    if owner is None or key is None:
        return False
    return key in owner if isinstance(owner, Mapping) else key in PROPERTIES or 0 <= as_number(key) < len(owner)


def no_member(owner: Any, key: Any) -> ExpressionError:
    if isinstance(owner, LISTS) and type(key) is int:
        return ExpressionError(f"a list of length {len(owner):,} has no member at position {shown(key)}")
    return ExpressionError(f"{describe(owner)} has no member {describe(key)}")


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, SIZED) and len(value) == 0)


def is_getter(method: str) -> bool:
    return bool(_GETTER.fullmatch(method))


def got(owner: Mapping[str, Any], getter: str) -> Any:
    """`getDueDate` reads `dueDate`, or `due_date` as a dataclass would spell it. MISSING if there is no such key."""
    return next((owner[key] for key in _keys(getter) if key in owner), MISSING)


def property_of(getter: str) -> str:
    return _keys(getter)[0]


@lru_cache(maxsize=1024)
def _keys(getter: str) -> tuple[str, ...]:
    name = _GETTER.sub(r"\1", getter)
    return name[0].lower() + name[1:], name, _snake_case(name), getter, _snake_case(getter)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
