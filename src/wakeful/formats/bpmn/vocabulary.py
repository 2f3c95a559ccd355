"""The names of BPMN and of the vendors' namespaces, and how to find them in an element."""

from collections.abc import Iterator

from wakeful.formats.xml import Element, attributes_of, namespace_of, split_name, tag_of

BPMN = "http://www.omg.org/spec/BPMN/20100524/MODEL"

CAMUNDA = "camunda"
"""Also Activiti and Flowable, which spell the same extensions alike."""
ZEEBE = "zeebe"
DROOLS = "drools"
SPIFF = "spiff"
WAKEFUL = "wakeful"
FLOWABLE_NAMESPACE = "http://flowable.org/bpmn"
ACTIVITI_NAMESPACE = "http://activiti.org/bpmn"
OPERATON_NAMESPACE = "http://operaton.org/schema/1.0/bpmn"
VENDORS = {
    "http://camunda.org/schema/1.0/bpmn": CAMUNDA,
    ACTIVITI_NAMESPACE: CAMUNDA,
    FLOWABLE_NAMESPACE: CAMUNDA,
    OPERATON_NAMESPACE: CAMUNDA,
    "http://camunda.org/schema/zeebe/1.0": ZEEBE,
    "http://www.jboss.org/drools": DROOLS,
    "http://www.jboss.org/drools/flow/gpd": DROOLS,
    "http://spiffworkflow.org/bpmn/schema/1.0/core": SPIFF,
    "urn:wakeful:bpmn": WAKEFUL,
}

TASKS = (
    "task",
    "manualTask",
    "userTask",
    "receiveTask",
    "serviceTask",
    "sendTask",
    "businessRuleTask",
    "scriptTask",
)
LOOPS = ("multiInstanceLoopCharacteristics", "standardLoopCharacteristics")
CONTAINERS = ("subProcess", "transaction", "adHocSubProcess")
ACTIVITIES = (*TASKS, *CONTAINERS, "callActivity")
EVENTS = ("startEvent", "endEvent", "intermediateCatchEvent", "intermediateThrowEvent", "boundaryEvent")
GATEWAYS = ("exclusiveGateway", "parallelGateway", "inclusiveGateway", "eventBasedGateway", "complexGateway")
NODES = (*ACTIVITIES, *EVENTS, *GATEWAYS)

_TRIGGERS = "timer error terminate message signal escalation conditional link cancel compensate"
EVENT_DEFINITIONS = tuple(f"{trigger}EventDefinition" for trigger in _TRIGGERS.split())


def parts(element: Element, *tags: str) -> Iterator[Element]:
    """The children in BPMN's own namespace that have one of these names."""
    return (inner for inner in element if tag_of(inner) in tags and namespace_of(inner) == BPMN)


def part(element: Element, *tags: str) -> Element | None:
    return next(parts(element, *tags), None)


def has_part(element: Element, *tags: str) -> bool:
    return part(element, *tags) is not None


def extensions(element: Element, vendor: str, tag: str) -> Iterator[Element]:
    for holder in parts(element, "extensionElements"):
        for inner in holder:
            if tag_of(inner) == tag and VENDORS.get(namespace_of(inner)) == vendor:
                yield inner


def extension(element: Element, vendor: str, tag: str) -> Element | None:
    return next(extensions(element, vendor, tag), None)


def attribute(element: Element | None, name: str) -> str:
    return "" if element is None else element.get(name, "").strip()


def setting(element: Element, name: str, vendor: str = CAMUNDA) -> str | None:
    """A vendor's attribute, or None if it is absent or blank."""
    for qualified, value in attributes_of(element).items():
        namespace, local = split_name(qualified)
        if local == name and VENDORS.get(namespace) == vendor and value.strip():
            return value.strip()
    return None


def is_true(text: str | None, *, default: bool = False) -> bool:
    return default if text is None else text.strip().lower() not in ("false", "0")


def id_of(element: Element) -> str:
    return element.get("id", "").strip()


def label_of(element: Element) -> str:
    return " ".join(element.get("name", "").split())


def is_event_scope(element: Element) -> bool:
    return tag_of(element) == "subProcess" and is_true(element.get("triggeredByEvent"))


def reference(element: Element, name: str) -> str:
    """The id that an attribute refers to. Some tools write it with a namespace prefix."""
    return attribute(element, name).rpartition(":")[2]
