"""How points and ranges lie to each other."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from wakeful.expressions.feel.comparison import have_order, identity
from wakeful.expressions.feel.functions.forms import define
from wakeful.expressions.feel.kinds import Range


class _Span(NamedTuple):
    """Each end is a value and a nudge: an end that is not included lies just inside its value."""

    start: tuple[Any, int]
    end: tuple[Any, int]


_Relation = Callable[[_Span, _Span], bool]

_RELATIONS: tuple[tuple[str, str | None, _Relation], ...] = (
    ("before", "after", lambda a, b: a.end < b.start),
    ("meets", "met by", lambda a, b: a.end == b.start),
    ("overlaps", None, lambda a, b: a.start <= b.end and b.start <= a.end),
    ("overlaps before", "overlaps after", lambda a, b: a.start < b.start <= a.end <= b.end),
    ("finishes", "finished by", lambda a, b: a.end == b.end and a.start >= b.start),
    ("starts", "started by", lambda a, b: a.start == b.start and a.end <= b.end),
    ("during", "includes", lambda a, b: b.start <= a.start and a.end <= b.end),
    ("coincides", None, lambda a, b: a == b),
)


def _relate(relation: _Relation, first: Any, second: Any, *, converse: bool = False) -> bool | None:
    ranges = [each if isinstance(each, Range) else Range(each, each, True, True) for each in (first, second)]
    if not have_order(end for each in ranges for end in (each.start, each.end)):
        return None
    spans = [
        _Span(
            (identity(each.start), 0 if each.start_included else 1),
            (identity(each.end), 0 if each.end_included else -1),
        )
        for each in ranges
    ]
    return relation(*(reversed(spans) if converse else spans))


for _name, _converse, _relation in _RELATIONS:
    for _parameters in ("point1, point2", "point, range", "range, point", "range1, range2"):
        define(f"{_name}({_parameters})", partial(_relate, _relation))
        if _converse:
            define(f"{_converse}({_parameters})", partial(_relate, _relation, converse=True))
