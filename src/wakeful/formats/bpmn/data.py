"""Reads what goes into a node and comes out: data associations, data objects, and vendors' mappings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from wakeful.expressions import Dialect, Expression
from wakeful.formats import beans
from wakeful.formats.bpmn.document import Document, Target
from wakeful.formats.bpmn.expressions import (
    NULL,
    feel_or_text,
    lenient,
    list_of,
    literal,
    plain_value,
    problem_with,
    strict,
    variable,
    variable_code,
)
from wakeful.formats.bpmn.languages import evaluable, handled, is_feel, read_script, read_value, stated_language
from wakeful.formats.bpmn.vendors import CAMUNDA, DROOLS, ZEEBE, extension, extensions, setting
from wakeful.formats.bpmn.vocabulary import CONTAINERS, GATEWAYS, has_part, is_event_scope, part, parts, reference
from wakeful.formats.xml import Element, attribute, children, id_of, label_of, tag_of, text_of
from wakeful.model import Assign, Node

_OBJECTS = ("dataObject", "dataObjectReference")
_ITEMS = ("inputDataItem", "outputDataItem")
_DATA = ("property", "dataInput", "dataOutput", *_ITEMS, *_OBJECTS)
# Camunda Modeler adds such a property to give a drawn association a target.
_PLACEHOLDER = "__targetRef_placeholder"
_UNQUOTED_TYPES = ("boolean", "int", "integer", "long", "double", "float", "decimal")


@dataclass(frozen=True, slots=True)
class Associations:
    inputs: tuple[Assign, ...]
    outputs: tuple[Assign, ...]
    exclusive: bool
    """Only the outputs leave the node. Those to data objects come on top of what it sets anyway."""


def name_of(document: Document, ref: str) -> str:
    """The variable that an id stands for. An id of nothing is itself the name."""
    element = document.find(ref, *_DATA)
    if element is None:
        return ref
    if tag_of(element) in _ITEMS:
        return item_name(document, element)
    data_object = document.find(attribute(element, "dataObjectRef"), "dataObject")
    if data_object is None:
        return label_of(element) or id_of(element)
    return label_of(data_object) or label_of(element) or id_of(data_object)


def item_name(document: Document, item: Element) -> str:
    """Spiff keeps the variable of a loop's item in its id, and a label in its name."""
    name = label_of(item)
    return name if name and document.target is not Target.SPIFF else id_of(item) or name


def ends_of(association: Element) -> tuple[str, str]:
    return text_of(part(association, "sourceRef")), text_of(part(association, "targetRef"))


def read_associations(document: Document, node: Element) -> Associations:
    loop = part(node, "multiInstanceLoopCharacteristics")
    of_loop = set() if loop is None else {text_of(ref) for ref in parts(loop, "loopDataInputRef", "loopDataOutputRef")}
    found: dict[str, list[Assign]] = {"in": [], "out": []}
    exclusive = False
    for association in parts(node, "dataInputAssociation", "dataOutputAssociation"):
        role = "in" if tag_of(association) == "dataInputAssociation" else "out"
        source, target = ends_of(association)
        if (target if role == "in" else source) in of_loop:
            continue
        assigns = list(_computed(document, association, role))
        if not assigns and any(document.find(end, *_OBJECTS) is not None for end in (source, target)):
            found[role] += _drawn(document, node, source, target)
            continue
        assigns = assigns or _copied(document, source, target)
        found[role] += assigns
        exclusive |= role == "out" and bool(assigns)
    return Associations(tuple(found["in"]), tuple(found["out"]), exclusive)


def _copied(document: Document, source: str, target: str) -> list[Assign]:
    stored = any(document.find(end, "dataStoreReference", "dataStore") is not None for end in (source, target))
    if stored or not source or not target or name_of(document, target) == _PLACEHOLDER:
        return []
    declared = any(document.find(end, "property", *_ITEMS) is not None for end in (source, target))
    if not declared and document.target is not Target.JBPM:
        return []
    return [Assign(name=name_of(document, target), value=variable(name_of(document, source)))]


def _drawn(document: Document, node: Element, source: str, target: str) -> list[Assign]:
    """Most associations with a data object only illustrate. One between two names copies, where there is a value."""
    ends = [document.find(end, *_DATA) for end in (source, target)]
    if any(end is None or (tag_of(end) not in _OBJECTS and not label_of(end)) for end in ends):
        return []
    origin, name = name_of(document, source), name_of(document, target)
    passes = tag_of(node) in ("task", "manualTask", *CONTAINERS) and not setting(node, "taskName", DROOLS)
    if passes or name == _PLACEHOLDER or (name == origin and tag_of(node) != "callActivity"):
        return []
    new, old = variable_code(origin), variable_code(name)
    return [Assign(name=name, value=lenient(f"${{{new} == null ? {old} : {new}}}"))]


def _computed(document: Document, association: Element, role: str) -> Iterator[Assign]:
    source, target = ends_of(association)
    transformation = part(association, "transformation")
    if transformation is not None and text_of(transformation):
        name = name_of(document, target)
        yield Assign(name=name, value=read_value(document, transformation, f"{role}.{name}"))
        return
    for assignment in parts(association, "assignment"):
        origin, to = part(assignment, "from"), text_of(part(assignment, "to"))
        if origin is None or not text_of(origin):
            continue
        to = beans.referenced_name(to) or to or target
        if document.find(to, *_DATA) is None and not re.fullmatch(r"[\w-]+", to):
            document.report.unsupported(assignment, f"an assignment to a part of a value ({to!r})")
            continue
        name, text = name_of(document, to), text_of(origin)
        if text == source or (document.target is not Target.JBPM and document.find(text, *_DATA) is not None):
            yield Assign(name=name, value=variable(name_of(document, text)))
        else:
            yield Assign(name=name, value=_assigned(document, origin, f"{role}.{name}"))


def _assigned(document: Document, origin: Element, role: str) -> Expression:
    text = text_of(origin)
    if document.target is Target.JBPM and not is_feel(stated_language(origin)):
        # To jBPM it is text, in which only #{...} is code.
        return handled(document, origin, role, text) if problem_with(lenient(text)) else lenient(text)
    return evaluable(document, origin) or plain_value(text) or handled(document, origin, role, text)


def read_own_properties(document: Document, scope: Element, node: Node) -> tuple[Assign, ...]:
    """In jBPM, the variables that a sub-process declares are its own."""
    if document.target is not Target.JBPM or tag_of(scope) not in CONTAINERS:
        return ()
    given = {each.name for each in node.inputs}
    names = (label_of(each) or id_of(each) for each in parts(scope, "property"))
    own = (name for name in names if name and name not in given and not (node.loop and node.loop.is_own(name)))
    return tuple(Assign(name=name, value=NULL) for name in own)


def read_data_objects(document: Document, scope: Element) -> tuple[Assign, ...]:
    """The first values that Activiti and Flowable give to data objects."""
    assigns = []
    for data_object in parts(scope, "dataObject"):
        text = text_of(extension(data_object, CAMUNDA, "value"))
        if not text:
            continue
        value, kind = literal(text), reference(data_object, "itemSubjectRef").lower()
        if kind in _UNQUOTED_TYPES and re.fullmatch(r"true|false|-?\d+(\.\d+)?", text):
            value = strict(f"${{{text}}}")
        elif kind in _UNQUOTED_TYPES:
            document.report.error(data_object, f"{text!r} is no value for a data object of the type {kind}")
        elif kind not in ("", "string"):
            document.report.warning(data_object, f"a data object of the type {kind} gets its value as text")
        assigns.append(Assign(name=name_of(document, id_of(data_object)) or label_of(data_object), value=value))
    return tuple(assigns)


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
