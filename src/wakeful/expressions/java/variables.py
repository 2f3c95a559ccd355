"""Reading a variable by its name: through the engine's objects, and with Flowable's functions."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from wakeful.expressions.el.coercion import as_text
from wakeful.expressions.el.members import LISTS, is_empty
from wakeful.expressions.el.operators import equal, ordered
from wakeful.expressions.expression import LOCAL, MISSING, Resolver
from wakeful.expressions.java.basic_types import contains
from wakeful.expressions.java.tables import FUNCTIONS, Function
from wakeful.expressions.references import variable

ENGINE_OBJECTS = frozenset({"execution", "task", "externalTask", "taskInstance", "contextInstance", "executionContext"})
VARIABLE_PREFIXES = ("variables:", "vars:", "var:")
_MAX_SOUGHT = 100


def _get(resolve: Resolver, name: Any, default: Any = None) -> Any:
    value = variable(resolve, as_text(name))
    return default if value is MISSING or value is None else value


def _has(resolve: Resolver, name: Any) -> bool:
    return variable(resolve, as_text(name)) is not MISSING


def _has_local(resolve: Resolver, name: Any) -> bool:
    is_local = resolve(LOCAL)
    return _has(resolve, name) and (is_local is MISSING or is_local(as_text(name)))


VARIABLE_METHODS: dict[str, Callable[[Resolver, Any], Any]] = {
    "getVariable": _get,
    "getVariableLocal": lambda resolve, name: _get(resolve, name) if _has_local(resolve, name) else None,
    "getVariableLocally": _get,
    "hasVariable": _has,
    "hasVariableLocal": _has_local,
    "hasVariableLocally": _has,
}


def _holds(quantifier: Callable[[Any], bool], value: Any, *sought: Any) -> bool:
    if isinstance(value, str):
        return quantifier(as_text(each) in value for each in sought)
    return isinstance(value, LISTS) and quantifier(contains(value, each) for each in sought)


def _flowable(names: str, counts: tuple[int, ...], test: Callable[..., Any]) -> None:
    function = Function(counts, lambda resolve, name, *rest: test(_get(resolve, name), *rest))
    FUNCTIONS.update({prefix + name: function for prefix in VARIABLE_PREFIXES for name in names.split()})


_flowable("get", (1,), lambda value: value)
_flowable("getOrDefault", (2,), lambda value, default: default if value is None else value)
_flowable("exists exist", (1,), lambda value: value is not None)
_flowable("isEmpty empty", (1,), is_empty)
_flowable("isNotEmpty notEmpty", (1,), lambda value: not is_empty(value))
_flowable("equals eq", (2,), lambda value, other: value is not None and equal(value, other))
_flowable("notEquals ne", (2,), lambda value, other: value is not None and not equal(value, other))
_flowable("contains", tuple(range(2, _MAX_SOUGHT)), partial(_holds, all))
_flowable("containsAny", tuple(range(2, _MAX_SOUGHT)), partial(_holds, any))
_flowable("lowerThan lessThan lt", (2,), partial(ordered, operator.lt))
_flowable("lowerThanOrEquals lessThanOrEquals lte", (2,), partial(ordered, operator.le))
_flowable("greaterThan gt", (2,), partial(ordered, operator.gt))
_flowable("greaterThanOrEquals gte", (2,), partial(ordered, operator.ge))
