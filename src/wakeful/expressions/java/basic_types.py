"""Java's Object, List, Map, Number, Boolean and String. Nothing here changes its owner."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from wakeful.errors import ExpressionError
from wakeful.expressions import patterns
from wakeful.expressions.budget import spend, spend_on_text
from wakeful.expressions.el.coercion import as_decimal, as_text
from wakeful.expressions.el.members import LISTS, SIZED, is_empty, member
from wakeful.expressions.el.operators import same
from wakeful.expressions.java.tables import as_integer, methods, sign


def contains(items: Iterable[Any], sought: Any) -> bool:
    return any(same(item, sought) for item in items)


def _contains_all(items: list[Any], sought: list[Any]) -> bool:
    spend(len(items) * len(sought))
    return all(contains(items, each) for each in sought)


methods((object,), 0, toString=as_text)
methods((object,), 1, equals=same)
methods(SIZED, 0, size=len, length=len, isEmpty=is_empty)
methods((Mapping, *LISTS), 1, get=member)
methods(LISTS, 0, getFirst=lambda items: member(items, 0), getLast=lambda items: member(items, len(items) - 1))
methods(
    LISTS,
    1,
    contains=contains,
    containsAll=_contains_all,
    indexOf=lambda items, sought: next((position for position, item in enumerate(items) if same(item, sought)), -1),
)
methods((Mapping,), 0, keySet=list, values=lambda entries: list(entries.values()))
methods(
    (Mapping,),
    1,
    containsKey=lambda entries, key: key in entries,
    containsValue=lambda entries, sought: contains(entries.values(), sought),
)
methods((Mapping,), 2, getOrDefault=lambda entries, key, default: entries.get(key, default))


NUMBERS = (int, float, Decimal)

methods(NUMBERS, 0, intValue=as_integer, longValue=as_integer, doubleValue=float, floatValue=float)
methods(NUMBERS, 0, signum=lambda number: sign(number, 0))
methods(NUMBERS, 1, compareTo=lambda number, other: sign(as_decimal(number), as_decimal(other)))
methods((bool,), 0, booleanValue=bool)


def _substring(text: str, start: Any, end: Any = None) -> str:
    first, last = as_integer(start), len(text) if end is None else as_integer(end)
    if not 0 <= first <= last <= len(text):
        raise ExpressionError(f"text of {len(text)} characters has no part from {first} to {last}")
    return text[first:last]


def _replace(text: str, old: Any, new: Any) -> str:
    sought, replacement = as_text(old), as_text(new)
    spend_on_text(len(text) + text.count(sought) * (len(replacement) - len(sought)))
    return text.replace(sought, replacement)


def _split(text: str, pattern: Any) -> list[str]:
    parts = patterns.split(text, as_text(pattern))
    while text and parts and not parts[-1]:
        parts.pop()
    return parts


methods((str,), 0, toLowerCase=str.lower, toUpperCase=str.upper, trim=str.strip, strip=str.strip)
methods((str,), 0, isBlank=lambda text: not text.strip())
methods(
    (str,),
    1,
    contains=lambda text, sought: sought is not None and as_text(sought) in text,
    startsWith=lambda text, start: text.startswith(as_text(start)),
    endsWith=lambda text, end: text.endswith(as_text(end)),
    equalsIgnoreCase=lambda text, other: other is not None and text.lower() == as_text(other).lower(),
    compareTo=lambda text, other: sign(text, as_text(other)),
    concat=lambda text, more: text + as_text(more),
    charAt=lambda text, position: _substring(text, position, as_integer(position) + 1),
    lastIndexOf=lambda text, sought: text.rfind(as_text(sought)),
    matches=lambda text, pattern: patterns.matches(text, as_text(pattern), whole=True),
    split=_split,
)
methods(
    (str,),
    1,
    2,
    substring=_substring,
    indexOf=lambda text, sought, start=0: text.find(as_text(sought), max(as_integer(start), 0)),
)
methods(
    (str,),
    2,
    replace=_replace,
    replaceAll=lambda text, pattern, new: patterns.replace(text, as_text(pattern), as_text(new)),
    replaceFirst=lambda text, pattern, new: patterns.replace(text, as_text(pattern), as_text(new), most=1),
)
