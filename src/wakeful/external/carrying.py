"""Variables from a client whose types are finer than Python's.

A value is stored as the plain value that it stands for. What the client has said of it is a label, which is kept beside
the instance's state, and holds for as long as that variable has that value.
"""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from wakeful.core import variables
from wakeful.core.state import ROOT
from wakeful.errors import InvalidArgument
from wakeful.runtime.commands import Command
from wakeful.runtime.draft import Draft
from wakeful.store.catalogue import Identity
from wakeful.store.interface import Store
from wakeful.store.records import Head
from wakeful.values import Encoded, decode_value

log = logging.getLogger("wakeful")

_PART = "labels"


class Label(Struct, frozen=True, array_like=True):
    type: str
    info: dict[str, str] = {}


Labels = dict[str, tuple[str, Label]]
"""By a variable's name, with the digest of the value that it was given for."""

_decode = msgspec.msgpack.Decoder(Labels).decode


class Labelled(NamedTuple):
    value: Any
    label: Label | None = None


@dataclass(frozen=True, slots=True)
class Cargo:
    values: Encoded = field(default_factory=dict)
    labels: dict[str, Label] = field(default_factory=dict)
    transient: frozenset[str] = frozenset()
    """These last until the tokens next rest."""


class Carrier(Command):
    """An input that brings variables."""

    def __init__(self, instance_id: str, cargo: Cargo, local: Cargo | None = None) -> None:
        self.instance_id, self.cargo, self.local = instance_id, cargo, local or Cargo()

    def accept(self, draft: Draft) -> Any:
        raise NotImplementedError

    def apply(self, draft: Draft) -> Any:
        transient = self.cargo.transient
        if transient and draft.exists and (stored := transient & draft.step().state.tokens[ROOT].variables.keys()):
            raise InvalidArgument(f"the variable {min(stored)!r} is stored already, so it cannot be transient")
        result = self.accept(draft)
        if draft.exists and (self.cargo.values or self.local.values):
            self._keep_labels(draft)
            if transient:
                draft.advance()
                for name in transient:
                    draft.step().state.tokens[ROOT].variables.pop(name, None)
        return result

    def _keep_labels(self, draft: Draft) -> None:
        """They are read after the head, whose revision therefore guards them."""
        stored = draft.effects.new_parts.get(_PART)
        if stored is None and draft.head.revision:
            stored = draft.environment.store.part(draft.id, _PART)
        before = _read(stored)
        labels = dict(before)
        for cargo in (self.cargo, self.local):
            for name, data in cargo.values.items():
                labels.pop(name, None)
                if name in cargo.labels and name not in cargo.transient:
                    labels[name] = variables.digest_of(data), cargo.labels[name]
        if labels != before:
            draft.effects.new_parts[_PART] = msgspec.msgpack.encode(labels)


def labels_of(store: Store, instances: Collection[Head | Identity]) -> dict[str, Labels]:
    """A called instance has those of its caller and of its root too, as it may have been given their values."""
    kin = {each.id: [id for id in (each.root_id, each.parent_id, each.id) if id] for each in instances}
    parts = store.external.parts_named(_PART, {id for ids in kin.values() for id in ids})
    return {own: _merged(_read(parts.get(id)) for id in ids) for own, ids in kin.items()}


def with_labels(values: Encoded, labels: Labels) -> dict[str, Labelled]:
    found = {}
    for name, data in values.items():
        digest, label = labels.get(name, ("", None))
        found[name] = Labelled(decode_value(data), label if label and digest == variables.digest_of(data) else None)
    return found


def _merged(layers: Iterable[Labels]) -> Labels:
    return {name: entry for layer in layers for name, entry in layer.items()}


def _read(data: bytes | None) -> Labels:
    try:
        return _decode(data) if data else {}
    except msgspec.DecodeError as error:
        log.warning("the labels of an instance's variables cannot be read, so their types are inferred: %s", error)
        return {}
