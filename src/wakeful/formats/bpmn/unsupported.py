"""Reports whatever an element holds that the reader does not turn into behaviour."""

from wakeful.formats.bpmn import extensions
from wakeful.formats.bpmn.document import Document
from wakeful.formats.bpmn.vocabulary import (
    ACTIVITIES,
    BPMN,
    CONTAINERS,
    EVENT_DEFINITIONS,
    EVENTS,
    LOOPS,
    NODES,
    VENDORS,
    ZEEBE,
    attribute,
    extension,
)
from wakeful.formats.xml import Element, attributes_of, namespace_of, split_name, tag_of, text_of

_PEOPLE = ("performer", "humanPerformer", "potentialOwner")
_ANYWHERE = frozenset(
    """documentation incoming outgoing auditing monitoring categoryValueRef laneSet textAnnotation association
    group dataObjectReference dataStoreReference property ioSpecification ioBinding dataInput dataOutput
    inputSet outputSet rendering supportedInterfaceRef supports dataState dataInputAssociation
    dataOutputAssociation""".split()  # noqa: SIM905
)
_CONTENT = {
    **dict.fromkeys(("process", *CONTAINERS), (*NODES, "sequenceFlow")),
    **dict.fromkeys(EVENTS, (*EVENT_DEFINITIONS, "eventDefinitionRef")),
    "sequenceFlow": ("conditionExpression",),
    "scriptTask": ("script",),
    "userTask": _PEOPLE,
    "timerEventDefinition": ("timeDate", "timeDuration", "timeCycle"),
    "conditionalEventDefinition": ("condition",),
    "messageEventDefinition": ("operationRef",),
    "linkEventDefinition": ("source", "target"),
    "standardLoopCharacteristics": ("loopCondition",),
    "multiInstanceLoopCharacteristics": (
        "loopCardinality",
        "loopDataInputRef",
        "loopDataOutputRef",
        "inputDataItem",
        "outputDataItem",
        "completionCondition",
        "complexBehaviorDefinition",
    ),
}


def inspect(document: Document, element: Element) -> None:
    """Looks at the element itself, not at the nodes or event definitions inside it."""
    for qualified, value in attributes_of(element).items():
        namespace, name = split_name(qualified)
        # Attributes of other namespaces are how drawing tools keep their colours and labels.
        if namespace in VENDORS and value.strip() not in ("", "false"):
            _extension(document, element, element, namespace, name)
    for quantity in ("startQuantity", "completionQuantity"):
        if element.get(quantity, "1").strip() != "1":
            document.report.warning(element, f"{quantity} has no effect")
    if _is_inbound_connector(element):
        document.report.warn_once(element, "an inbound connector is not run: publish its message from your program")
    for inner in element:
        if namespace_of(inner) != BPMN:
            document.report.warn_once(inner, f"<{tag_of(inner)}> is not BPMN and has no effect")
        elif tag_of(inner) not in _CONTENT.get(tag_of(element), ()):
            _part(document, inner, element)


def _is_inbound_connector(element: Element) -> bool:
    properties = extension(element, ZEEBE, "properties")
    return properties is not None and any(attribute(each, "name") == "inbound.type" for each in properties)


def _part(document: Document, part: Element, holder: Element) -> None:
    tag = tag_of(part)
    if tag == "extensionElements":
        for inner in part:
            # Modelling tools leave empty containers behind.
            if len(inner) or inner.keys() or text_of(inner):
                _extension(document, inner, holder, namespace_of(inner), tag_of(inner))
    elif tag == "dataObject" or (tag in LOOPS and tag_of(holder) in ACTIVITIES):
        inspect(document, part)
    elif tag in (*_PEOPLE, "resourceRole"):
        document.report.warn_once(part, f"<{tag}> assigns nothing in <{tag_of(holder)}>")
    elif tag == "correlationSubscription":
        document.report.warn_once(part, "<correlationSubscription> has no effect: messages meet by their key")
    elif tag not in _ANYWHERE:
        document.report.error(part, f"<{tag}> is not allowed in <{tag_of(holder)}>")


def _extension(document: Document, at: Element, holder: Element, namespace: str, name: str) -> None:
    key, place, report = (VENDORS.get(namespace, ""), name), tag_of(holder), document.report
    if (place, key) in extensions.READ or key in extensions.WITHOUT_BEHAVIOUR:
        return
    prefix = next((prefix for prefix, known in at.nsmap.items() if prefix and known == namespace), key[0])
    if key in extensions.UNSUPPORTED:
        report.unsupported(at, f"{prefix}:{name}")
    elif key in extensions.ADVICE:
        report.warn_once(at, f"{prefix}:{name} has no effect: {extensions.ADVICE[key]}")
    elif key in extensions.FORMS and place == "startEvent":
        report.warn_once(at, "a start form has no effect: pass its variables to start")
    elif key in extensions.READ_SOMEWHERE:
        report.warning(at, f"{prefix}:{name} has no effect on <{place}>")
    elif namespace in VENDORS:
        report.warn_once(at, f"the unknown extension {prefix}:{name} has no effect")
    else:
        report.warn_once(at, f"extensions in the namespace {namespace!r} have no effect")
