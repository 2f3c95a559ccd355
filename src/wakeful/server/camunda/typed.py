"""Camunda's typed values, `{value, type, valueInfo}`, to plain ones and back."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from pydantic import Field

from wakeful.camunda.variables import TypedValue, TypedVariables, VariableFilters
from wakeful.errors import InvalidArgument
from wakeful.json_values import as_json, read_json
from wakeful.server.camunda.wire import Body, Json, as_json_text, date
from wakeful.values import TypeInfo, check_name, encode_variables

JSON_FORMAT = "application/json"
_INFO = ("objectTypeName", "serializationDataFormat", "filename", "mimeType", "mimetype", "encoding")


class Typed(Body):
    value: Any = None
    type: str = ""
    value_info: dict[str, Any] = Field(default_factory=dict)


Variables = dict[str, Typed]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError
    return value


def _string(value: object) -> str:
    return as_json_text(value).decode() if isinstance(value, int | float | Decimal) else _text(value)


def _boolean(value: object) -> bool:
    return value if isinstance(value, bool) else {"true": True, "false": False}[_text(value).lower()]


def _whole(bits: int) -> Callable[[Any], int]:
    def convert(value: Any) -> int:
        number = Decimal(_string(value))
        if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1) or number != int(number):
            raise ValueError
        return int(number)

    return convert


def _moment(value: object) -> datetime:
    moment = datetime.fromisoformat(_text(value))
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _bytes(value: object) -> bytes:
    return b64decode("".join(_text(value).split()), validate=True)


def _null(value: object) -> None:
    raise ValueError


_READERS: dict[str, Callable[[Any], Any]] = {
    "String": _string,
    "Boolean": _boolean,
    "Short": _whole(16),
    "Integer": _whole(32),
    "Long": _whole(64),
    "Double": lambda value: float(_string(value)),
    "Null": _null,
    "Date": _moment,
    "Bytes": _bytes,
    "File": _bytes,
    "Json": lambda value: read_json(_text(value)),
    "Xml": _text,
    "Object": _text,
}


def read(name: str, typed: Typed) -> TypedValue:
    """Its declared type is kept only if it would not be inferred anyway."""
    if not typed.type:
        return TypedValue(typed.value)
    kind = typed.type.capitalize()
    if kind not in _READERS:
        raise InvalidArgument(f"the variable {name!r:.80} has the unknown type {typed.type!r:.80}")
    given = typed.value_info if kind in ("Object", "File") else {}
    info = {key: check_name(given[key], f"{key} of {name!r:.80}") for key in _INFO if given.get(key)}
    declared = TypeInfo(kind, info)
    try:
        value = None if typed.value is None else _READERS["Json" if _is_json(declared) else kind](typed.value)
    except (ValueError, KeyError, ArithmeticError):
        hint = ", which is sent as a string" if kind in ("Json", "Xml", "Object") else ""
        raise InvalidArgument(f"the value of the variable {name!r:.80} is not of the type {kind}{hint}") from None
    return TypedValue(value, None if kind == _type_of(value) and not _is_json(declared) else declared)


def read_all(variables: Variables) -> TypedVariables:
    found = {name: read(name, typed) for name, typed in variables.items()}
    return TypedVariables(
        encode_variables({name: each.value for name, each in found.items()}),
        {name: each.declared for name, each in found.items() if each.declared},
        frozenset(name for name, typed in variables.items() if typed.value_info.get("transient") is True),
    )


def equal_to(values: Mapping[str, Any]) -> VariableFilters:
    """In Python true equals 1, but not in Camunda."""

    def test(wanted: object) -> Callable[[Any], bool]:
        return lambda value: isinstance(value, bool) == isinstance(wanted, bool) and value == wanted

    return {name: test(wanted) for name, wanted in values.items()}


def write(variable: TypedValue, deserialize: bool) -> Json:
    value = variable.value
    declared = variable.declared or _inferred(value, deserialize)
    if declared.type == "File" or value is None:
        value = None
    elif _is_json(declared):
        value = _plain(value) if deserialize and declared.type == "Object" else as_json_text(_plain(value)).decode()
    elif isinstance(value, datetime):
        value = date(value)
    elif isinstance(value, bytes):
        value = b64encode(value).decode()
    else:
        value = str(as_json(value)) if declared.type == "String" else _plain(value)
    return {"type": declared.type, "value": value, "valueInfo": declared.info}


def write_all(variables: Mapping[str, TypedValue], deserialize: bool) -> Json:
    return {name: write(variable, deserialize) for name, variable in variables.items()}


def _is_json(declared: TypeInfo) -> bool:
    return declared.type == "Json" or (
        declared.type == "Object" and declared.info.get("serializationDataFormat") == JSON_FORMAT
    )


def _inferred(value: object, deserialize: bool) -> TypeInfo:
    """A client that asks for decoded values reads a list or a mapping only as an Object, and any other only as Json."""
    if deserialize and isinstance(value, dict | list):
        java_type = "java.util.ArrayList" if isinstance(value, list) else "java.util.LinkedHashMap"
        return TypeInfo("Object", {"objectTypeName": java_type, "serializationDataFormat": JSON_FORMAT})
    return TypeInfo(_type_of(value))


def _type_of(value: object) -> str:
    match value:
        case None:
            return "Null"
        case bool():
            return "Boolean"
        case int() if -(2**63) <= value < 2**63:
            return "Integer" if -(2**31) <= value < 2**31 else "Long"
        case float() | Decimal():
            return "Double"
        case datetime():
            return "Date"
        case bytes():
            return "Bytes"
        case dict() | list():
            return "Json"
    return "String"


def _plain(value: object) -> object:
    """A decimal stays a number, with all its digits."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value if isinstance(value, Decimal) and value.is_finite() else as_json(value)
