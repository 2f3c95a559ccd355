"""Copying values between variables and messages."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from wakeful.core import variables
from wakeful.core.state import ROOT, Slots, Token
from wakeful.core.step import Step
from wakeful.errors import ExpressionError
from wakeful.expressions import MISSING, evaluate
from wakeful.model import BODY_CONTENT, Assign, Copy, Path, Request
from wakeful.values import NULL, Encoded, Payload, decode_value, encode_value


def evaluate_all(step: Step, token: Token, assigns: Iterable[Assign]) -> Encoded:
    """Each sees those before it."""
    values: Slots = {}
    resolve = variables.resolver(step, token, [values, *variables.scopes(step, token)])
    results: Encoded = {}
    for assign in assigns:
        values[assign.name] = results[assign.name] = encode_value(evaluate(assign.value, resolve), assign.name)
    return results


def build_request(step: Step, token: Token, request: Request) -> Slots:
    chain = variables.scopes(step, token)
    if request.mappings is None:
        return variables.visible(chain)
    body: Encoded = {}
    for mapping in request.mappings:
        if isinstance(mapping, Assign):
            value = evaluate(mapping.value, variables.resolver(step, token, chain))
            body[mapping.name] = encode_value(value, mapping.name)
        else:
            resolve = variables.resolver(step, token, chain[-1:] if mapping.root else chain)
            value = _or_default(reach(resolve(mapping.source[0]), mapping.source[1:]), mapping)
            body[mapping.target[0]] = _place(mapping.target, value, body.get)
    return dict(body)


def apply_reply(step: Step, token: Token, copies: Iterable[Copy], payload: Payload, only_present: bool) -> None:
    entries = {BODY_CONTENT: payload} if isinstance(payload, bytes) else payload
    chains = {False: variables.scopes(step, token), True: [step.state.tokens[ROOT].variables]}
    writes: dict[bool, Encoded] = {False: {}, True: {}}

    def current(root: bool, name: str) -> bytes | None:
        return writes[root].get(name) or variables.read(step, chains[root], name)

    for copy in copies:
        entry = entries.get(copy.source[0])
        value = MISSING if entry is None else reach(decode_value(entry), copy.source[1:])
        if value is not MISSING or not only_present:
            placed = _place(copy.target, _or_default(value, copy), partial(current, copy.root))
            writes[copy.root][copy.target[0]] = placed
    for root, values in writes.items():
        variables.write(step, chains[root], values)


def from_message(copies: Iterable[Copy], body: dict[str, Any]) -> Encoded:
    """The variables that a command's mappings make."""
    values: Encoded = {}
    for copy in copies:
        values[copy.target[0]] = _place(copy.target, _or_default(reach(body, copy.source), copy), values.get)
    return values


def _or_default(value: Any, copy: Copy) -> Any:
    return copy.default if value is MISSING or value is None else value


def reach(value: Any, path: Path) -> Any:
    for key in path:
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif (position := _position(value, key)) is not None:
            value = value[position]
        else:
            return MISSING
    return value


def _position(value: Any, key: str) -> int | None:
    return int(key) if isinstance(value, list) and key.isdecimal() and int(key) < len(value) else None


def _place(path: Path, value: Any, current: Callable[[str], bytes | None]) -> bytes:
    """The new bytes of `path[0]`, with `value` at the rest of the path."""
    if len(path) > 1:
        value = _with(decode_value(current(path[0]) or NULL), path, 1, value)
    return encode_value(value, path[0])


def _with(holder: Any, path: Path, depth: int, value: Any) -> Any:
    if depth == len(path):
        return value
    key = path[depth]
    if (position := _position(holder, key)) is not None:
        holder[position] = _with(holder[position], path, depth + 1, value)
        return holder
    if holder is None or isinstance(holder, dict):
        holder = holder or {}
        return holder | {key: _with(holder.get(key), path, depth + 1, value)}
    raise ExpressionError(f"cannot set {'.'.join(path)}: {'.'.join(path[:depth])} is not a mapping")
