"""Turns the child elements of a handler into the plain data of `ctx.config`."""

from typing import Any
from xml.sax.saxutils import escape, quoteattr

from wakeful.formats.findings import Report
from wakeful.formats.xml import Element, attributes_of, child, split_name, tag_of

_JAVA_TYPE_HINTS = ("element-type", "key-type", "value-type")
_BY_MEMBER = ("field", "bean")
_AS_ONE_TEXT = ("constructor", "configuration-property")


def read_config(handler: Element, report: Report) -> dict[str, Any]:
    kind = handler.get("config-type", "field").strip()
    if kind not in (*_BY_MEMBER, *_AS_ONE_TEXT):
        report.warning(handler, f"unknown config-type {kind!r} is taken as 'field'")
    if not len(handler):
        text = _collapsed(handler)
        return {"configuration": text} if text else {}
    whole = {"configuration": " ".join(_markup(handler).split())} if kind in _AS_ONE_TEXT else {}
    return whole | _fields(handler)


def _markup(element: Element) -> str:
    """Its content as XML, without namespaces."""
    pieces = [escape(element.text or "")]
    for inner in element:
        tag, attributes = tag_of(inner), attributes_of(inner).items()
        opening = " ".join([tag, *(f"{split_name(name)[1]}={quoteattr(value)}" for name, value in attributes)])
        pieces += (f"<{opening}>{_markup(inner)}</{tag}>", escape(inner.tail or ""))
    return "".join(pieces)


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
