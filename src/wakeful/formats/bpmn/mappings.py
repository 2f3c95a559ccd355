"""Reads `camunda:inputOutput` and `zeebe:ioMapping`."""

from collections.abc import Iterator

from msgspec.structs import replace

from wakeful.expressions import Dialect, Expression
from wakeful.formats.bpmn.document import Document
from wakeful.formats.bpmn.languages import NULL, feel_or_text, list_of, literal, read_script, strict, variable_code
from wakeful.formats.bpmn.vocabulary import (
    CAMUNDA,
    GATEWAYS,
    ZEEBE,
    attribute,
    extensions,
    has_part,
    is_event_scope,
)
from wakeful.formats.xml import Element, children, tag_of, text_of
from wakeful.model import Assign

Mappings = tuple[tuple[Assign, ...], tuple[Assign, ...]]
"""Inputs and outputs."""

_WITHOUT_PARAMETERS = ("process", "sequenceFlow", "startEvent", "boundaryEvent", *GATEWAYS)


def read_parameters(document: Document, element: Element) -> Mappings:
    inputs: tuple[Assign, ...] = ()
    outputs: tuple[Assign, ...] = ()
    for mapping in extensions(element, CAMUNDA, "inputOutput"):
        for parameter in children(mapping, "inputParameter", "outputParameter"):
            if place := _forbidding(element, tag_of(parameter)):
                document.report.error(parameter, f"an {tag_of(parameter)} is not allowed on {place}")
        more_inputs, more_outputs = read_input_output(document, mapping)
        inputs, outputs = inputs + more_inputs, outputs + more_outputs
    return inputs, tuple(replace(output, final=True) for output in outputs)


def _forbidding(element: Element, kind: str) -> str | None:
    tag = tag_of(element)
    if tag in _WITHOUT_PARAMETERS or (tag, kind) == ("endEvent", "outputParameter"):
        return f"<{tag}>"
    if is_event_scope(element):
        return "an event sub-process"
    if kind == "outputParameter" and has_part(element, "multiInstanceLoopCharacteristics"):
        return "a multi-instance activity"
    return None


def read_input_output(document: Document, mapping: Element) -> Mappings:
    def assigns(tag: str, role: str) -> Iterator[Assign]:
        for parameter in children(mapping, tag):
            if name := attribute(parameter, "name"):
                yield Assign(name=name, value=_content(document, parameter, f"{role}.{name}"))
            else:
                document.report.error(parameter, f"an {tag} needs a name")

    return tuple(assigns("inputParameter", "in")), tuple(assigns("outputParameter", "out"))


def _content(document: Document, holder: Element, role: str) -> Expression:
    if len(holder) > 1:
        document.report.error(holder, f"<{tag_of(holder)}> can hold only one value")
    if len(holder):
        return _structure(document, holder[0], role)
    return strict(text_of(holder) or NULL.text)


def _structure(document: Document, element: Element, role: str) -> Expression:
    match tag_of(element):
        case "script":
            return read_script(document, element, role)
        case "list":
            return list_of(_structure(document, item, role) for item in element)
        case "map":
            items = []
            for entry in children(element, "entry"):
                if not attribute(entry, "key"):
                    document.report.error(entry, "an entry of a map needs a key")
                items += [strict(attribute(entry, "key")), _content(document, entry, role)]
            return Expression("", Dialect.MAP, tuple(items))
        case "null":
            return NULL
        case "value":
            return _content(document, element, role)
    document.report.error(element, f"<{tag_of(element)}> is not a value: use a list, a map or a script")
    return NULL


def read_zeebe_mappings(document: Document, element: Element) -> Mappings:
    def assigns(tag: str) -> Iterator[Assign]:
        for holder in extensions(element, ZEEBE, "ioMapping"):
            for mapping in children(holder, tag):
                name, *path = attribute(mapping, "target").split(".")
                source = mapping.get("source")
                value = feel_or_text(source) if source else NULL if source is None else literal("")
                if not name or not all(path) or (path and variable_code(name) != name):
                    document.report.error(mapping, f"the target of an {tag} must be a name, or a path such as a.b")
                # An input begins a value of its own, while an output adds to the one that is there.
                yield Assign(name=name, value=value, path=tuple(path), adds=bool(path) and tag == "output")

    return tuple(assigns("input")), tuple(assigns("output"))
