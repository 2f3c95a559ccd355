"""Small models for the readers' tests, and ways to see what reading one gives."""

import pytest

from wakeful.errors import Finding, ModelError
from wakeful.formats import Source, read_source
from wakeful.model import Model, Node

ESB = "org.jboss.soa.esb.services.jbpm.actionhandlers"


def jpdl(body: str = "", *, name: str = "p", version: str = "3.2") -> str:
    """A definition that starts at the node `a`, if `body` has one, and has the end state `end`."""
    first = "a" if 'name="a"' in body else "end"
    return (
        f'<process-definition xmlns="urn:jbpm.org:jpdl-{version}" name="{name}">\n'
        f'<start-state name="start"><transition to="{first}"/></start-state>\n'
        f'{body}\n<end-state name="end"/>\n</process-definition>'
    )


def definitions(body: str) -> str:
    return (
        '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL"'
        ' xmlns:camunda="http://camunda.org/schema/1.0/bpmn" xmlns:activiti="http://activiti.org/bpmn"'
        ' xmlns:flowable="http://flowable.org/bpmn" xmlns:zeebe="http://camunda.org/schema/zeebe/1.0"'
        f' xmlns:drools="http://www.jboss.org/drools" xmlns:paint="urn:paint">\n{body}\n</definitions>'
    )


def bpmn(body: str, *, beside: str = "") -> str:
    """A process whose start event leads to the node `a` of `body`."""
    start = f'<startEvent id="start"/>{flow("start", "a")}'
    return definitions(f'<process id="p" name="The process">{start}\n{body}\n</process>{beside}')


def flow(source: str, target: str, condition: str | None = None) -> str:
    inner = "" if condition is None else f"<conditionExpression>{condition}</conditionExpression>"
    ends = f'sourceRef="{source}" targetRef="{target}"'
    return f'<sequenceFlow id="{source}-{target}" {ends}>{inner}</sequenceFlow>'


def extended(tag: str, extensions: str, attributes: str = "") -> str:
    return f'<{tag} id="a" {attributes}><extensionElements>{extensions}</extensionElements></{tag}>'


def model_of(source: Source) -> Model:
    (reading,) = read_source(source)
    return reading.model


def node_of(source: Source, name: str = "a") -> Node:
    return next(node for node in model_of(source).nodes if node.id == name)


def warnings_of(source: Source) -> list[str]:
    return [warning.message for reading in read_source(source) for warning in reading.warnings]


def findings_of(source: Source) -> tuple[Finding, ...]:
    with pytest.raises(ModelError) as refusal:
        read_source(source)
    return refusal.value.findings


def error_of(source: Source) -> Finding:
    """The one error: a single cause must not give several."""
    (error,) = (finding for finding in findings_of(source) if finding.severity == "error")
    return error
