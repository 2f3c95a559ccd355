"""Turns the child elements of a handler into the plain data of `ctx.config`."""

from typing import Any

from wakeful.formats.markup import Element, attributes_of, child, tag_of

_JAVA_TYPE_HINTS = ("element-type", "key-type", "value-type")


def read_config(handler: Element) -> dict[str, Any]:
    if len(handler):
        return _fields(handler)
    text = _collapsed(handler)
    return {"configuration": text} if text else {}


def _fields(element: Element) -> dict[str, Any]:
    grouped: dict[str, list[Any]] = {}
    for inner in element:
        grouped.setdefault(tag_of(inner), []).append(_value(inner))
    return {name: values if len(values) > 1 else values[0] for name, values in grouped.items()}


def _value(element: Element) -> Any:
    tags = {tag_of(inner) for inner in element}
    if tags == {"element"}:
        return [_value(inner) for inner in element]
    if tags == {"entry"}:
        pairs = [(child(entry, "key"), child(entry, "value")) for entry in element]
        entries = {_collapsed(key): _value(value) for key, value in pairs if key is not None and value is not None}
        if len(entries) == len(pairs):
            return entries
    attributes = {
        name: value
        for name, value in attributes_of(element).items()
        if name not in _JAVA_TYPE_HINTS and not name.startswith("{")
    }
    text = _collapsed(element)
    if not tags and not attributes:
        return text
    return attributes | _fields(element) | ({"text": text} if text else {})


def _collapsed(element: Element) -> str:
    return " ".join((element.text or "").split())
