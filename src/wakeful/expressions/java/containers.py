"""java.lang.Object, List and Map. Nothing here changes its owner."""

from collections.abc import Iterable, Mapping
from typing import Any

from wakeful.expressions.budget import spend
from wakeful.expressions.el.coercion import as_text
from wakeful.expressions.el.comparison import same
from wakeful.expressions.el.members import LISTS, SIZED, is_empty, member
from wakeful.expressions.java.tables import methods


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
