"""Scopes. A read searches towards the root; a write goes to the nearest scope with the name, else the root."""

from hashlib import blake2b
from typing import Any

from wakeful.core.state import ROOT, PartRef, Slots, Token
from wakeful.core.step import Step
from wakeful.expressions import MISSING, Resolver
from wakeful.values import Encoded, decode_value

INLINE_BYTES = 2_048


def scopes(step: Step, token: Token) -> list[Slots]:
    """Innermost first."""
    found = [token.node_variables, token.variables]
    while token.id != ROOT:
        token = step.state.tokens[token.parent]
        found += (token.node_variables, token.variables)
    return found


def own_scope(step: Step, token: Token) -> Slots:
    """A token that is alone at the top owns the process variables, as jBPM's root token does."""
    root = step.state.tokens[ROOT]
    return root.variables if root.children == [token.id] and not token.variables else token.variables


def visible(chain: list[Slots]) -> Slots:
    merged: Slots = {}
    for scope in reversed(chain):
        merged |= scope
    return merged


def read(step: Step, chain: list[Slots], name: str) -> bytes | None:
    for scope in chain:
        if name in scope:
            return load(step, scope[name])
    return None


def load(step: Step, slot: bytes | PartRef) -> bytes:
    if isinstance(slot, bytes):
        return slot
    return step.effects.new_parts.get(slot.digest) or step.read_part(slot.digest)


def write(step: Step, chain: list[Slots], values: Encoded) -> None:
    for name, data in values.items():
        for scope in chain:
            if name in scope:
                break
        scope[name] = to_slot(step, data)


def write_outside_node(step: Step, token: Token, values: Encoded) -> None:
    write(step, scopes(step, token)[1:], values)


def to_slot(step: Step, data: bytes) -> bytes | PartRef:
    if len(data) <= INLINE_BYTES:
        return data
    digest = blake2b(data, digest_size=16).hexdigest()
    if digest not in step.state.parts:
        step.state.parts.append(digest)
        step.effects.new_parts[digest] = data
    return PartRef(digest)


def digests(slots: Slots) -> list[str]:
    return [slot.digest for slot in slots.values() if isinstance(slot, PartRef)]


def drop_unused_parts(step: Step) -> None:
    """Call once, when the step is over."""
    used: set[str] = set()
    for token in step.state.tokens.values():
        used.update(digests(token.variables), digests(token.node_variables))
        if token.wait and token.wait.call:
            used.update(token.wait.call.parts)
    for digest in set(step.state.parts) - used:
        step.state.parts.remove(digest)
        if step.effects.new_parts.pop(digest, None) is None:
            step.effects.dropped_parts.add(digest)


def resolver(step: Step, token: Token, chain: list[Slots] | None = None) -> Resolver:
    """What expressions and mappings can name: variables first, then facts about the instance."""
    searched = chain or scopes(step, token)

    def resolve(name: str) -> Any:
        data = read(step, searched, name)
        return _engine_data(step, token, name) if data is None else decode_value(data)

    return resolve


def _engine_data(step: Step, token: Token, name: str) -> Any:
    match name:
        case "processInstance":
            return {"id": step.instance_id, "key": step.key}
        case "processDefinition":
            return {"name": step.graph.model.name, "version": step.version}
        case "token":
            return {"id": token.id, "name": token.name or None}
        case "node":
            return {"name": token.node}
        case "execution":
            return {
                "processInstanceId": step.instance_id,
                "processBusinessKey": step.key,
                "businessKey": step.key,
                "currentActivityId": token.node,
            }
    return MISSING
