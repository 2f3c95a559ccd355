"""Stored inputs whose instance does not exist: either a letter is yet to create it, or it has been purged."""

import logging
from collections.abc import Collection, Sequence

import msgspec
from msgspec import Struct

from wakeful.core.data.instance_messages import Begin
from wakeful.core.data.state import UNDECODABLE
from wakeful.store.base.records import StoredInput
from wakeful.store.interface import Store

log = logging.getLogger("wakeful")


class _Cover(Struct):
    type: str
    root_id: str | None = None


_BEGIN = str(Begin.__struct_config__.tag)
_decode_cover = msgspec.msgpack.Decoder(_Cover).decode


def _cover(stored: StoredInput) -> _Cover:
    try:
        return _decode_cover(stored.data)
    except UNDECODABLE:
        return _Cover(_BEGIN)  # It may have been one, so it must not be dropped.


def roots_of_unborn(inputs: Sequence[StoredInput]) -> set[str]:
    return {cover.root_id for cover in map(_cover, inputs) if cover.root_id}


def without_strays(store: Store, inputs: list[StoredInput], existing: Collection[str]) -> list[StoredInput]:
    """Deletes those that came as their instance was being purged. No step could ever take them.

    The letter that creates an instance is its oldest input. If that is gone, so is the instance, or it exists by now.
    """
    oldest: dict[str, StoredInput] = {}
    newest: dict[str, int] = {}
    for stored in inputs:
        if stored.instance_id not in existing:
            oldest.setdefault(stored.instance_id, stored)
            newest[stored.instance_id] = stored.number
    purged = {id for id, stored in oldest.items() if _cover(stored).type != _BEGIN}
    for id in purged:
        if dropped := store.purge.drop_inputs(id, newest[id]):
            log.warning("instance %s has been purged, so its %d late input(s) changed nothing", id, dropped)
    return [stored for stored in inputs if stored.instance_id not in purged] if purged else inputs
