"""The names of BPMN's own elements, and how to find them."""

from collections.abc import Iterator

from wakeful.formats.xml import Element, attribute, is_true, namespace_of, tag_of

BPMN = "http://www.omg.org/spec/BPMN/20100524/MODEL"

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


def is_event_scope(element: Element) -> bool:
    return tag_of(element) == "subProcess" and is_true(element.get("triggeredByEvent"))


def reference(element: Element, name: str) -> str:
    """The id that an attribute refers to. Some tools write it with a namespace prefix."""
    return attribute(element, name).rpartition(":")[2]
