"""Reads the sequence flows that leave a node, with Camunda 7's rules for their conditions."""

from wakeful.expressions import Expression
from wakeful.formats.bpmn.document import Document, Target
from wakeful.formats.bpmn.languages import read_condition
from wakeful.formats.bpmn.listeners import read_flow_actions
from wakeful.formats.bpmn.mappings import read_parameters
from wakeful.formats.bpmn.vocabulary import DROOLS, GATEWAYS, attribute, label_of, part, setting
from wakeful.formats.findings import line_of
from wakeful.formats.xml import Element, tag_of
from wakeful.model import Flow

_UNCONDITIONAL = {"parallelGateway": "a parallel gateway", "eventBasedGateway": "an event-based gateway"}


def read_flows(document: Document, node: Element, outgoing: list[Element]) -> tuple[Flow, ...]:
    tag, default, report = tag_of(node), attribute(node, "default"), document.report
    if tag == "endEvent":
        for element in outgoing:
            report.warning(element, "a flow that leaves an end event is never taken")
        return ()
    if place := _without_conditions(document, node, outgoing):
        for element in outgoing:
            if part(element, "conditionExpression") is not None:
                report.warning(element, f"a condition after {place} has no effect")
        return tuple(_flow(document, element, None, is_default=False) for element in outgoing)
    exclusive = tag == "exclusiveGateway"
    outgoing = sorted(outgoing, key=_priority) if exclusive else outgoing
    flows = []
    for element in outgoing:
        condition, is_default = _condition(document, element), element.get("id") == default != ""
        if is_default and condition and exclusive and document.for_camunda_7:
            report.error(element, "the default flow of an exclusive gateway cannot have a condition")
        elif is_default and condition:
            report.warning(element, "the condition of a default flow has no effect")
        flows.append(_flow(document, element, None if is_default else condition, is_default=is_default))
    if default and not any(flow.default for flow in flows):
        report.warning(node, f"the default flow {default!r} does not leave this element")
    if exclusive:
        _check_exclusive(document, node, list(zip(outgoing, flows, strict=True)))
    return tuple(flows)


def _without_conditions(document: Document, node: Element, outgoing: list[Element]) -> str | None:
    """What to call the node, if the conditions of its flows are not read."""
    tag = tag_of(node)
    # jBPM reads them only where a path splits. It runs a task with several flows only if set up to read those too.
    splits = len(outgoing) != 1 or (tag in GATEWAYS and attribute(node, "gatewayDirection") != "Converging")
    if document.target is Target.JBPM and not splits:
        return "anything but a diverging gateway"
    return _UNCONDITIONAL.get(tag)


def _priority(flow: Element) -> tuple[bool, int]:
    """jBPM tests the flows from the lowest number up."""
    text = setting(flow, "priority", DROOLS) or ""
    numbered = text.isdecimal() and len(text) < 10
    return not numbered, int(text) if numbered else 0


def _flow(document: Document, element: Element, condition: Expression | None, *, is_default: bool) -> Flow:
    read_parameters(document, element)
    return Flow(
        target=attribute(element, "targetRef"),
        name=label_of(element) or None,
        id=element.get("id"),
        condition=condition,
        default=is_default,
        actions=read_flow_actions(document, element),
        line=line_of(element),
    )


def _condition(document: Document, flow: Element) -> Expression | None:
    element = part(flow, "conditionExpression")
    condition = read_condition(document, element)
    if element is not None and condition is None:
        document.report.warning(element, "an empty condition counts as none")
    return condition


def _check_exclusive(document: Document, gateway: Element, flows: list[tuple[Element, Flow]]) -> None:
    report = document.report
    if not flows:
        report.error(gateway, "an exclusive gateway needs an outgoing flow")
    elif len(flows) == 1:
        if flows[0][1].condition and document.for_camunda_7:
            report.error(flows[0][0], "the only flow out of an exclusive gateway cannot have a condition")
    else:
        has_default = any(flow.default for _, flow in flows)
        open_flows = [element for element, flow in flows if not flow.condition and not flow.default]
        for element in open_flows:
            if has_default or len(open_flows) > 1:
                report.error(element, "a flow out of an exclusive gateway needs a condition, or to be its default")
            elif element is not flows[-1][0]:
                report.warning(element, "this flow has no condition, so the flows after it are never taken")
