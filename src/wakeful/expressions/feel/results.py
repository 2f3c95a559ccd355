"""FEEL's values on their way out: as values that can be stored, and as text."""

import json
from typing import Any

from wakeful.errors import ExpressionError
from wakeful.expressions.budget import spend, spend_on, spend_on_text
from wakeful.expressions.el.coercion import as_text
from wakeful.expressions.feel.kinds import Kind, kind_of
from wakeful.expressions.feel.numbers import Plain, number_text
from wakeful.expressions.feel.temporal import temporal_text

_TEMPORAL = frozenset({Kind.DATE, Kind.TIME, Kind.DATE_TIME, Kind.DURATION, Kind.MONTHS})
_CONTAINER_STEPS = 4


def storable(value: Any) -> Any:
    spend(1)
    match kind_of(value):
        case Kind.STRING:
            spend_on(value)
        case Kind.NUMBER if isinstance(value, Plain):
            return float(value)
        case Kind.LIST:
            spend(_CONTAINER_STEPS)
            return [storable(item) for item in value]
        case Kind.CONTEXT:
            spend(_CONTAINER_STEPS)
            return {name: storable(item) for name, item in value.items()}
        case Kind.TIME | Kind.MONTHS:
            return temporal_text(value)
        case Kind.RANGE | Kind.FUNCTION as kind:
            raise ExpressionError(f"a {kind} cannot be a result")
    return value


def text_of(value: Any) -> str:
    """What `string()` gives."""
    return value if isinstance(value, str) else _written(value, as_json=False)


def json_of(value: Any) -> str:
    return _written(value, as_json=True)


def _written(value: Any, as_json: bool, nested: bool = False) -> str:
    spend(2)
    kind, comma = kind_of(value), "," if as_json else ", "
    if kind is Kind.LIST:
        text = f"[{comma.join([_written(item, as_json, True) for item in value])}]"
    elif kind is Kind.CONTEXT:
        entries = [f"{_quoted(key) if as_json else key}:{_written(item, as_json, True)}" for key, item in value.items()]
        text = f"{{{comma.join(entries)}}}"
    elif kind is Kind.NUMBER:
        text = number_text(value)
    elif kind in (Kind.NULL, Kind.BOOLEAN):
        text = json.dumps(value)
    elif kind in _TEMPORAL:
        text = _quoted(temporal_text(value)) if as_json else temporal_text(value)
    else:
        text = as_text(storable(value))
        text = _quoted(text) if as_json or nested else text
    spend_on_text(len(text))
    return text


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
