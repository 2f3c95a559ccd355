"""Reads the sequence flows that leave a node, with Camunda 7's rules for their conditions."""

from msgspec.structs import replace

from wakeful.expressions import Expression
from wakeful.formats.bpmn.code import formal_text, has_el, read_flow_actions, read_mappings, strict
from wakeful.formats.bpmn.vocabulary import has_part, parts
from wakeful.formats.markup import Element, tag_of
from wakeful.formats.report import Report, line_of
from wakeful.model import Flow

# Stands for a condition that got an error, so that its flow is not also reported for having none.
_REFUSED = strict("${false}")


def read_flows(node: Element, outgoing: list[Element], report: Report) -> tuple[Flow, ...]:
    tag, default = tag_of(node), node.get("default", "").strip()
    if tag == "endEvent":
        for element in outgoing:
            report.warning(element, "a flow that leaves an end event is never taken")
        return ()
    if tag == "parallelGateway":
        for element in outgoing:
            if has_part(element, "conditionExpression"):
                report.warning(element, "a condition after a parallel gateway has no effect")
        return tuple(_flow(element, None, "", report) for element in outgoing)
    flows = [_flow(element, _condition(element, report), default, report) for element in outgoing]
    if default and not any(flow.default for flow in flows):
        report.warning(node, f"the default flow {default!r} does not leave this element")
    if tag == "exclusiveGateway":
        _check_exclusive(node, list(zip(outgoing, flows, strict=True)), report)
        return tuple(flows)
    for element, flow in zip(outgoing, flows, strict=True):
        if flow.default and flow.condition:
            report.warning(element, "the condition of a default flow has no effect")
    return tuple(replace(flow, condition=None) if flow.default else flow for flow in flows)


def _flow(element: Element, condition: Expression | None, default: str, report: Report) -> Flow:
    read_mappings(element, report)
    return Flow(
        target=element.get("targetRef", "").strip(),
        name=" ".join(element.get("name", "").split()) or None,
        id=element.get("id"),
        condition=condition,
        default=element.get("id") == default != "",
        actions=read_flow_actions(element, report),
        line=line_of(element),
    )


def _condition(flow: Element, report: Report) -> Expression | None:
    element = next(parts(flow, "conditionExpression"), None)
    if element is None:
        return None
    text = formal_text(element, report)
    if text is None:
        return _REFUSED
    if not text:
        report.warning(element, "an empty condition counts as none")
        return None
    if text in ("true", "false"):
        return strict(f"${{{text}}}")
    if not has_el(text):
        report.unsupported(element, f"a condition that is not written as ${{...}} ({text!r})")
        return _REFUSED
    return strict(text)


def _check_exclusive(gateway: Element, flows: list[tuple[Element, Flow]], report: Report) -> None:
    if not flows:
        report.error(gateway, "an exclusive gateway needs an outgoing flow")
    elif len(flows) == 1:
        if flows[0][1].condition:
            report.error(flows[0][0], "the only flow out of an exclusive gateway cannot have a condition")
    else:
        has_default = any(flow.default for _, flow in flows)
        open_flows = [element for element, flow in flows if not flow.condition and not flow.default]
        for element, flow in flows:
            if flow.default and flow.condition:
                report.error(element, "the default flow of an exclusive gateway cannot have a condition")
        for element in open_flows:
            if has_default or len(open_flows) > 1:
                report.error(element, "a flow out of an exclusive gateway needs a condition, or to be its default")
            elif element is not flows[-1][0]:
                report.warning(element, "this flow has no condition, so the flows after it are never taken")
