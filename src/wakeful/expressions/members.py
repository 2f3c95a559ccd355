"""What an expression can reach inside a value. Python attributes are never among it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from wakeful.errors import ExpressionError
from wakeful.expressions.coercion import as_number, as_text, is_number
from wakeful.expressions.comparison import same
from wakeful.expressions.quoting import describe

_LISTS = (list, tuple)
_SIZED = (str, bytes, Mapping, *_LISTS)


def member(owner: Any, key: Any) -> Any:
    if owner is None or key is None:
        return None
    if isinstance(owner, Mapping):
        return owner.get(key)
    if isinstance(owner, _LISTS) and (is_number(key) or (isinstance(key, str) and key.isdecimal())):
        position = as_number(key)
        return owner[int(position)] if 0 <= position < len(owner) else None
    raise ExpressionError(f"{describe(owner)} has no member {describe(key)}")


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, _SIZED) and len(value) == 0)


def _contains(owner: Any, sought: Any) -> bool:
    if isinstance(owner, str):
        return sought is not None and as_text(sought) in owner
    return any(same(item, sought) for item in owner)


class Method(NamedTuple):
    owners: tuple[type, ...]
    argument_count: int
    apply: Callable[..., Any]


METHODS = {
    "size": Method(_SIZED, 0, len),
    "length": Method(_SIZED, 0, len),
    "isEmpty": Method(_SIZED, 0, is_empty),
    "equals": Method((object,), 1, same),
    "contains": Method((str, *_LISTS), 1, _contains),
    "containsKey": Method((Mapping,), 1, lambda owner, key: key in owner),
    "get": Method((Mapping, *_LISTS), 1, member),
    "toLowerCase": Method((str,), 0, str.lower),
    "toUpperCase": Method((str,), 0, str.upper),
}
