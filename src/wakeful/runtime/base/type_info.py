"""What a client has said of its variables' types. It is kept in a part, beside the instance's state."""

import logging
from collections.abc import Iterable

import msgspec

from wakeful.core.data.effects import Effects
from wakeful.store.base.records import Head
from wakeful.store.store import Store
from wakeful.values import TypeInfo

log = logging.getLogger("wakeful")

PART = "labels"


TypeInfos = dict[str, tuple[str, TypeInfo]]
"""By a variable's name, with the digest of the value that it was given for."""

_decode = msgspec.msgpack.Decoder(TypeInfos).decode


def encode(types: TypeInfos) -> bytes:
    return msgspec.msgpack.encode(types)


def read(data: bytes | None) -> TypeInfos:
    try:
        return _decode(data) if data else {}
    except msgspec.DecodeError as error:
        log.warning("the type info of an instance's variables cannot be read, so it is inferred: %s", error)
        return {}


def replace(store: Store, head: Head, effects: Effects, names: Iterable[str], new: TypeInfos) -> None:
    """For variables that are being set. The old part is read after the head, whose revision therefore covers it."""
    stored = effects.new_parts.get(PART)
    if stored is None and head.revision:
        stored = store.parts.get(head.id, PART)
    before = read(stored)
    types = {name: before[name] for name in sorted(before.keys() - names)} | new
    if types != before:
        effects.new_parts[PART] = encode(types)
