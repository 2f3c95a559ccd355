"""Users' values as bytes. Each variable is encoded alone, so that the engine can move it unread."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from msgspec.msgpack import Decoder, Encoder, Ext

from wakeful.errors import InvalidArgument, UnreadableState, UnstorableValue

MAX_VALUE_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 64
MAX_VARIABLES = 10_000
MAX_NAME = 255

Encoded = dict[str, bytes]
Payload = Encoded | bytes
"""A reply: named entries, or one bare value."""

_INTEGER, _DECIMAL, _DATE, _DATETIME, _TIMEDELTA, _UUID = range(6)
_PLAIN = frozenset({type(None), bool, float, bytes})
_pack = Encoder().encode
_unpack_plain = Decoder().decode
NULL = _pack(None)


class _Refused(Exception):
    """Gathers the path on its way out, so that a good value pays nothing for it."""

    path = ""


def encode_value(value: object, path: str = "value") -> bytes:
    try:
        data = _pack(_reduce(value, 0))
    except _Refused as refusal:
        raise UnstorableValue(f"{path}{refusal.path[:200]} cannot be stored: {refusal}") from None
    if len(data) > MAX_VALUE_BYTES:
        raise UnstorableValue(f"{path} cannot be stored: {len(data):,} bytes, and the limit is {MAX_VALUE_BYTES:,}")
    return data


def decode_value(data: bytes) -> Any:
    try:
        return _unpack(data)
    except (ValueError, LookupError, ArithmeticError, TypeError, OSError, RecursionError) as error:
        raise UnreadableState(f"a stored value cannot be read: {error}") from error


def encode_variables(variables: object, path: str = "variables") -> Encoded:
    if variables is None:
        return {}
    entries = _entries(variables)
    if entries is None:
        raise UnstorableValue(f"{path} must map names to values, but is of type {type(variables).__name__}")
    check_variable_names(entries, path)
    return {name: encode_value(value, f"{path}.{name}") for name, value in entries.items()}


def check_variable_names(names: Collection[str], path: str) -> None:
    if len(names) > MAX_VARIABLES:
        raise UnstorableValue(f"{path} has {len(names):,} entries, and the limit is {MAX_VARIABLES:,}")
    for name in names:
        check_name(name, "a variable's name")


def decode_variables(variables: Encoded) -> dict[str, Any]:
    return {name: decode_value(data) for name, data in variables.items()}


def encode_payload(result: object, path: str = "result") -> Payload:
    """Its entries need not be fit to be variables: only the model knows if they are to become some."""
    entries = _entries(result)
    if entries is None:
        return encode_value(result, path)
    try:
        return {_key(name): encode_value(value, f"{path}.{name}") for name, value in entries.items()}
    except _Refused as refusal:
        raise UnstorableValue(f"{path} cannot be stored: {refusal}") from None


def payload_as_value(payload: Payload) -> bytes:
    return payload if isinstance(payload, bytes) else encode_value(decode_variables(payload), "result")


def check_name(name: object, what: str) -> str:
    """Names and keys are short, single-line text, which any database can index."""
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME or not _is_one_line(name):
        raise InvalidArgument(f"{what} must be one line of text, 1 to {MAX_NAME} characters long, not {name!r:.80}")
    return name


def as_key(value: object, what: str) -> str | None:
    """Keys are compared as text, so 17 and "17" are one key."""
    if value is None:
        return None
    has_no_text = type(value).__str__ is object.__str__ and type(value).__repr__ is object.__repr__
    return check_name(value if has_no_text or isinstance(value, bytes | bool | dict | list) else str(value), what)


def _is_one_line(text: str) -> bool:
    return text.isprintable() or all(char >= " " and not "\ud800" <= char <= "\udfff" for char in text)


def _entries(value: object) -> Mapping[Any, Any] | None:
    if type(value) is dict or isinstance(value, Mapping):
        return value
    fields = _fields(value)
    return None if fields is None else {name: _loosen(item, 0) for name, item in fields.items()}


def _fields(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "__pydantic_serializer__"):
        dumped = value.model_dump()
        return dumped if isinstance(dumped, dict) else {"root": dumped}
    return None


def _loosen(value: Any, depth: int) -> Any:
    """A record does not come back as its class anyway, so its tuples and enums may change type too."""
    if depth > MAX_DEPTH:
        return value
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, list | tuple):
        return [_loosen(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {key: _loosen(item, depth + 1) for key, item in value.items()}
    return value


def _reduce(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, int):
        if -(2**63) <= value < 2**63:
            return int(value)
        return Ext(_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True))
    if extend := _EXTENSIONS.get(kind):
        return extend(value)
    if depth >= MAX_DEPTH:
        raise _Refused(f"it is nested more than {MAX_DEPTH} deep, or contains itself")
    if isinstance(value, list):
        return [_reduce_item(item, position, depth) for position, item in enumerate(value)]
    entries = _entries(value)
    if entries is not None:
        return {_key(key): _reduce_item(item, key, depth) for key, item in entries.items()}
    for base, extend in _EXTENSIONS.items():
        if isinstance(value, base):
            return extend(value)
    hint = "; use a list" if isinstance(value, tuple | set | frozenset) else ""
    raise _Refused(f"its type is {kind.__name__}{hint}")


def _reduce_item(item: Any, place: int | str, depth: int) -> Any:
    try:
        return _reduce(item, depth + 1)
    except _Refused as refusal:
        refusal.path = (f"[{place}]" if isinstance(place, int) else f".{place}") + refusal.path
        raise


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise _Refused(f"its key {key!r:.80} is not text")
    return _text(key)


def _text(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise _Refused("it is not valid Unicode") from None
    return str.__str__(text)


def _extend_datetime(moment: datetime) -> Ext:
    key = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    return Ext(_DATETIME, _pack([datetime.isoformat(moment), key, moment.fold]))


def _restore_datetime(data: bytes) -> datetime:
    text, key, fold = _unpack_plain(data)
    moment = datetime.fromisoformat(text).replace(fold=fold)
    return moment.replace(tzinfo=ZoneInfo(key)) if key else moment


# datetime stands before date, of which it is a subclass.
_EXTENSIONS: dict[type, Callable[[Any], Any]] = {
    Decimal: lambda value: Ext(_DECIMAL, str(value).encode()),
    datetime: _extend_datetime,
    date: lambda value: Ext(_DATE, value.isoformat().encode()),
    timedelta: lambda value: Ext(_TIMEDELTA, _pack([value.days, value.seconds, value.microseconds])),
    UUID: lambda value: Ext(_UUID, value.bytes),
    float: float,
}
_RESTORERS: dict[int, Callable[[bytes], Any]] = {
    _INTEGER: lambda data: int.from_bytes(data, signed=True),
    _DECIMAL: lambda data: Decimal(data.decode()),
    _DATE: lambda data: date.fromisoformat(data.decode()),
    _DATETIME: _restore_datetime,
    _TIMEDELTA: lambda data: timedelta(*_unpack_plain(data)),
    _UUID: lambda data: UUID(bytes=data),
}
_unpack = Decoder(ext_hook=lambda code, data: _RESTORERS[code](bytes(data))).decode
