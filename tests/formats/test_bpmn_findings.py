import pytest
from formats.samples import bpmn, definitions, error_of, extended, findings_of, flow, warnings_of

TASKS = '<task id="b"/><task id="c"/>'


def event(tag, definition):
    return f'<{tag} id="a">{definition}</{tag}>'


def timer(content):
    return event("intermediateCatchEvent", f"<timerEventDefinition>{content}</timerEventDefinition>")


def gateway(*flows, attributes=""):
    return f'<exclusiveGateway id="a" {attributes}/>{TASKS}{"".join(flows)}'


def conditional(condition):
    return f'<task id="a"/>{flow("a", "a", condition)}'


def parameter(tag, content="", kind="inputParameter"):
    return extended(
        tag, f'<camunda:inputOutput><camunda:{kind} name="x">{content}</camunda:{kind}></camunda:inputOutput>'
    )


UNSUPPORTED = {
    "a script task": '<scriptTask id="a"/>',
    "a call activity": '<callActivity id="a"/>',
    "a business rule task": '<businessRuleTask id="a" camunda:decisionRef="d"/>',
    "an inclusive gateway": '<inclusiveGateway id="a"/>',
    "an event sub-process": '<subProcess id="a" triggeredByEvent="true"/>',
    "multi-instance": '<task id="a"><multiInstanceLoopCharacteristics/></task>',
    "a loop marker": '<task id="a"><standardLoopCharacteristics/></task>',
    "compensation": '<task id="a" isForCompensation="true"/>',
    "a message catch event": event("intermediateCatchEvent", "<messageEventDefinition/>"),
    "a signal end event": event("endEvent", "<signalEventDefinition/>"),
    "a timer start event": event("startEvent", "<timerEventDefinition/>"),
    "several definitions": event("endEvent", "<terminateEventDefinition/><errorEventDefinition/>"),
    "starts the process": '<receiveTask id="a" instantiate="true"/>',
    "a cron expression": timer("<timeCycle>0 0/5 * * * ?</timeCycle>"),
    "FEEL": conditional("= total > 3"),
    "not written as ${...}": conditional("total > 3"),
    "the language 'groovy'": conditional("x").replace("<conditionExpression", '<conditionExpression language="groovy"'),
    "the type 'mail'": '<serviceTask id="a" camunda:type="mail"/>',
    "the name of a service": '<serviceTask id="a" camunda:type="external" camunda:topic="${t}"/>',
    "not plain variables": """<serviceTask id="a" camunda:expression="${mail.send('hi')}"/>""",
    "execution.removeVariable()": '<serviceTask id="a" camunda:expression="${execution.removeVariable(x)}"/>',
    "more than a bean's name": '<serviceTask id="a" camunda:delegateExpression="${x ? y : z}"/>',
    "a <map>": parameter("task", "<camunda:map/>"),
    "camunda:taskListener": extended("userTask", '<camunda:taskListener event="create" class="A"/>'),
    "camunda:connector": extended("serviceTask", "<camunda:connector><camunda:connectorId/></camunda:connector>"),
    "a script in a listener": extended(
        "task", '<camunda:executionListener event="end"><camunda:script/></camunda:executionListener>'
    ),
    "zeebe:ioMapping": extended("task", '<zeebe:ioMapping><zeebe:input source="=x"/></zeebe:ioMapping>'),
    "flowable:skipExpression": '<userTask id="a" flowable:skipExpression="${x}"/>',
    "drools:taskName": '<task id="a" drools:taskName="Log"/>',
    "a data association": '<property id="v"/><task id="a"><dataOutputAssociation><targetRef>v</targetRef>'
    "</dataOutputAssociation></task>",
}


@pytest.mark.parametrize("what", UNSUPPORTED)
def test_what_is_not_run_is_refused(what):
    error = error_of(bpmn(UNSUPPORTED[what]))
    assert what in error.message
    assert error.message.endswith("is not supported yet")
    assert (error.line, error.element[0]) == (3, "a")


ERRORS = {
    "sub-process has no start event": '<subProcess id="a"><task id="b"/></subProcess>',
    "only one start event": '<startEvent id="a"/>',
    "not allowed in an embedded sub-process": '<subProcess id="a"><startEvent id="s"><timerEventDefinition/>'
    "</startEvent></subProcess>",
    "only in a transaction": event("endEvent", "<cancelEventDefinition/>"),
    "a timer end event is not allowed": event("endEvent", "<timerEventDefinition/>"),
    "needs an event definition": event("intermediateCatchEvent", ""),
    "has an errorCode": event("endEvent", "<errorEventDefinition/>"),
    "exactly one of": timer("<timeDate/>"),
    "is not a duration": timer("<timeDuration>soon</timeDuration>"),
    "no activity of its scope": '<task id="a"/><boundaryEvent id="b" attachedToRef="start">'
    "<errorEventDefinition/></boundaryEvent>",
    "cannot lead to a boundary event": '<task id="b"/><boundaryEvent id="a" attachedToRef="b">'
    "<errorEventDefinition/></boundaryEvent>",
    "leads to 'a', which does not exist": "",
    "leaves 'gone'": '<task id="a"/>' + flow("gone", "a"),
    "lies in another scope": '<subProcess id="s"><startEvent id="a"/></subProcess>',
    "two nodes are called 'a'": '<task id="a"/><task id="a"/>',
    "<usertask> is not allowed in <process>": '<task id="a"/><usertask id="b"/>',
    "needs an outgoing flow": gateway(),
    "the only flow": gateway(flow("a", "b", "${x}")),
    "the default flow of": gateway(flow("a", "b", "${x}"), flow("a", "c", "${y}"), attributes='default="a-b"'),
    "needs a condition": gateway(flow("a", "b"), flow("a", "c"), attributes='default="a-b"'),
    "cannot read": conditional("${x ==}"),
    "needs a topic": '<serviceTask id="a" camunda:type="external"/>',
    "not allowed on <parallelGateway>": parameter("parallelGateway"),
    "not allowed on <endEvent>": parameter("endEvent", kind="outputParameter"),
    "must be 'start' or 'end'": extended("task", '<camunda:executionListener event="take" class="A"/>'),
}


@pytest.mark.parametrize("cause", ERRORS)
def test_errors(cause):
    assert cause in error_of(bpmn(ERRORS[cause])).message


WARNINGS = {
    "assignees, due dates and forms": '<userTask id="a" camunda:assignee="ann" camunda:formKey="f"/>',
    "retries are set where": extended(
        "serviceTask", "<camunda:failedJobRetryTimeCycle>R3/PT1M</camunda:failedJobRetryTimeCycle>"
    ),
    "unknown extension camunda:topik": '<serviceTask id="a" camunda:topik="t"/>',
    "namespace 'urn:paint'": extended("task", '<paint:fill is="red"/><paint:line is="blue"/>'),
    "only a signal ends this wait": '<receiveTask id="a" messageRef="m"/>',
    "an empty condition": conditional(""),
    "flows after it are never taken": gateway(flow("a", "b"), flow("a", "c", "${x}")),
    "leaves an end event": '<endEvent id="a"/>' + flow("a", "a"),
    "does not leave this element": '<task id="a" default="gone"/>',
}


@pytest.mark.parametrize("cause", WARNINGS)
def test_warnings(cause):
    (warning,) = warnings_of(bpmn(WARNINGS[cause]))
    assert cause in warning


def test_a_descriptive_diagram_is_reported_as_such():
    source = definitions('<process id="p" isExecutable="false"><task id="a"/></process>')
    assert "only descriptive" in error_of(source).message


def test_the_path_after_a_refused_event_is_not_called_unreachable():
    body = '<task id="a"/><boundaryEvent id="m" attachedToRef="a"><messageEventDefinition/></boundaryEvent>'
    findings = findings_of(bpmn(f'{body}<task id="b"/>{flow("m", "b")}'))
    assert [finding.message for finding in findings] == ["a message boundary event is not supported yet"]
