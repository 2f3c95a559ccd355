"""Java code is not run. Each script, method call and configured class stands for a handler."""

from collections import Counter
from textwrap import dedent
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from wakeful.expressions import Expression
from wakeful.formats import beans
from wakeful.formats.findings import Report, line_of
from wakeful.formats.jpdl.access import read_accesses
from wakeful.formats.jpdl.outline import Outline
from wakeful.formats.xml import Element, attributes_of, child, split_name, tag_of
from wakeful.model import Evaluate, Handle
from wakeful.values import MAX_NAME

_ROOM_FOR_A_NUMBER = 10


class Scripts:
    def __init__(self, outline: Outline, scripts: list[Element], report: Report) -> None:
        """`scripts` are all those of the definition, in document order."""
        self._report = report
        self._owners = {place.element: place.id for place in outline.places}
        self._process = outline.top.name
        self._taken: set[str] = set()
        self._uses: Counter[str] = Counter()
        # A name that the model gives is never taken away by one that is made up.
        in_turn = sorted(scripts, key=lambda script: not script.get("name"))
        self._names = {script: self._unique(script.get("name") or self._by_place(script)) for script in in_turn}

    def handle(self, script: Element) -> Handle | None:
        expression = child(script, "expression")
        source = dedent((script if expression is None else expression).text or "").strip()
        if not source:
            self._report.warning(script, "the script is empty: it does nothing")
            return None
        accesses = read_accesses(script, self._report)
        config = {
            word: {each.mapped_name: each.name for each in accesses if word in each.words}
            for word in (("read", "write") if accesses else ())
        }
        return Handle(name=self._names[script], config=config, source=source, line=line_of(script))

    def _by_place(self, script: Element) -> str:
        words: list[str] = []
        for outer in script.iterancestors():
            if outer in self._owners:
                return ".".join([self._process, self._owners[outer], *(words or ["script"])])
            if outer.getparent() is not None:
                words[:0] = _words_for(outer)
        return ".".join([self._process, *(words or ["script"])])

    def _unique(self, wanted: str) -> str:
        name = stem = " ".join(wanted.split())[: MAX_NAME - _ROOM_FOR_A_NUMBER]
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}.{self._uses[stem] + 1}"
        self._taken.add(name)
        return name


def _words_for(element: Element) -> list[str]:
    tag, name = tag_of(element), element.get("name")
    match tag:
        case "event":
            return [element.get("type") or tag]
        case "transition":
            return [tag, name or element.get("to", "")]
        case "task":
            return [name] if name else []
        case _:
            return [tag, name] if name else [tag]


def expression_action(text: str, line: int) -> Handle | Evaluate:
    name = beans.referenced_name(text)
    if name and "." in name:
        return Handle(name=name, line=line)
    if call := beans.bean_call(text):
        return Handle(name=call[0], arguments=tuple(Expression(f"#{{{each}}}") for each in call[1]), line=line)
    return Evaluate(expression=Expression(text), line=line)


_JAVA_TYPE_HINTS = ("element-type", "key-type", "value-type")
_BY_MEMBER = ("field", "bean")
_AS_ONE_TEXT = ("constructor", "configuration-property")


def read_config(handler: Element, report: Report) -> dict[str, Any]:
    """The child elements of a handler, as the plain data of `ctx.config`."""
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
