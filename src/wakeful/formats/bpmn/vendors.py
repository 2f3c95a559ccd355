"""The vendors' namespaces, and how to find their extensions in an element."""

from collections.abc import Iterator

from wakeful.formats.bpmn.vocabulary import parts
from wakeful.formats.xml import Element, attributes_of, namespace_of, split_name, tag_of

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


def extensions(element: Element, vendor: str, tag: str) -> Iterator[Element]:
    for holder in parts(element, "extensionElements"):
        for inner in holder:
            if tag_of(inner) == tag and VENDORS.get(namespace_of(inner)) == vendor:
                yield inner


def extension(element: Element, vendor: str, tag: str) -> Element | None:
    return next(extensions(element, vendor, tag), None)


def setting(element: Element, name: str, vendor: str = CAMUNDA) -> str | None:
    """A vendor's attribute, or None if it is absent or blank."""
    for qualified, value in attributes_of(element).items():
        namespace, local = split_name(qualified)
        if local == name and VENDORS.get(namespace) == vendor and value.strip():
            return value.strip()
    return None
