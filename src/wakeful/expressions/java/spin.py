"""The reading half of Camunda Spin's JSON. A node is simply a plain value."""

from collections.abc import Callable, Mapping
from typing import Any

from wakeful.errors import ExpressionError
from wakeful.expressions.budget import spend_on
from wakeful.expressions.el.coercion import as_text, is_number
from wakeful.expressions.el.members import LISTS
from wakeful.expressions.java.tables import FUNCTIONS, Function, methods
from wakeful.expressions.quoting import describe
from wakeful.json_values import read_json


def _node(value: Any) -> Any:
    if not isinstance(value, str | bytes):
        return value
    spend_on(value)
    try:
        return read_json(value)
    except ValueError as error:
        raise ExpressionError(f"{describe(value)} {error}") from error


def _is_object(node: Any) -> bool:
    return isinstance(node, Mapping)


def _is_array(node: Any) -> bool:
    return isinstance(node, LISTS)


def _is_value(node: Any) -> bool:
    return not (_is_object(node) or _is_array(node))


def _container(value: Any) -> Any:
    """A variable that Camunda typed as JSON may arrive here as its text."""
    return _node(value) if isinstance(value, str) and value.lstrip().startswith(("{", "[")) else value


def _has_prop(value: Any, name: Any) -> bool:
    return _is_object(node := _container(value)) and as_text(name) in node


def _prop(value: Any, name: Any) -> Any:
    node = _container(value)
    if not (_is_object(node) and as_text(name) in node):
        raise ExpressionError(f"{describe(node)} has no property {describe(name)}")
    return node[as_text(name)]


def _checked(test: Callable[[Any], bool], what: str) -> Callable[[Any], Any]:
    def read(node: Any) -> Any:
        if not test(node):
            raise ExpressionError(f"{describe(node)} is not {what}")
        return node

    return read


FUNCTIONS["S"] = FUNCTIONS["JSON"] = Function((1,), lambda resolve, value: _node(value))

methods((object,), 1, prop=_prop, hasProp=_has_prop, mapTo=lambda value, java_class: _container(value))
methods(
    (object,),
    0,
    elements=lambda value: _checked(_is_array, "a JSON array")(_container(value)),
    fieldNames=lambda value: list(_checked(_is_object, "a JSON object")(_container(value))),
    value=_checked(_is_value, "a single value"),
    stringValue=_checked(lambda node: isinstance(node, str), "text"),
    numberValue=_checked(is_number, "a number"),
    boolValue=_checked(lambda node: isinstance(node, bool), "a boolean"),
    isObject=_is_object,
    isArray=_is_array,
    isValue=_is_value,
    isString=lambda node: isinstance(node, str),
    isNumber=is_number,
    isBoolean=lambda node: isinstance(node, bool),
    isNull=lambda node: node is None,
)
