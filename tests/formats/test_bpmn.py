import pytest
from formats.samples import bpmn, definitions, extended, flow, model_of, node_of, warnings_of

from wakeful.expressions import Dialect, Expression, evaluate
from wakeful.formats import beans, read_source
from wakeful.model import (
    Act,
    Assign,
    Await,
    Catch,
    End,
    Evaluate,
    Event,
    Handle,
    Invoke,
    Pass,
    Request,
    Routing,
    Scope,
    Sleep,
    Synchronize,
    Task,
    Tasks,
    Throw,
    Timer,
)


def strict(text):
    return Expression(text, Dialect.STRICT_EL)


def timer(kind, text):
    return f"<timerEventDefinition><{kind}>{text}</{kind}></timerEventDefinition>"


@pytest.mark.parametrize(
    ("element", "behaviour"),
    [
        ('<task id="a" camunda:asyncBefore="true"/>', Pass()),
        ('<manualTask id="a"/>', Pass()),
        ('<intermediateThrowEvent id="a"/>', Pass()),
        ('<userTask id="a"/>', Tasks(tasks=(Task(line=3),))),
        ('<receiveTask id="a"/>', Await(kind="message")),
        ('<parallelGateway id="a"/>', Synchronize()),
        ('<endEvent id="a"/>', End()),
        ('<endEvent id="a"><terminateEventDefinition/></endEvent>', End(ends="scope")),
        (
            '<endEvent id="a"><terminateEventDefinition flowable:terminateAll="true"/></endEvent>',
            End(ends="instance"),
        ),
        ('<endEvent id="a"><errorEventDefinition errorRef="E7"/></endEvent>', Throw(code="E7")),
        (
            f'<intermediateCatchEvent id="a">{timer("timeDuration", " PT1H ")}</intermediateCatchEvent>',
            Sleep(timer=Timer(name="a", duration=strict("PT1H"), line=3)),
        ),
        (
            '<serviceTask id="a" camunda:expression="${n + 1}" camunda:resultVariable="m"/>',
            Act(action=Evaluate(expression=strict("${n + 1}"), result="m", line=3)),
        ),
        (
            """<serviceTask id="a" camunda:expression="${execution.setVariable('m', n + 1)}"/>""",
            Act(action=Evaluate(expression=strict("${n + 1}"), result="m", line=3)),
        ),
        (
            '<serviceTask id="a" camunda:expression="${bin.count(a, b)}" camunda:resultVariable="n"/>',
            Invoke(request=Request(service="bin.count"), result="n"),
        ),
    ],
)
def test_nodes(element, behaviour):
    node = node_of(bpmn(element))
    assert (node.behaviour, node.routing, node.line) == (behaviour, Routing.ALL, 3)
    assert warnings_of(bpmn(element)) == []


@pytest.mark.parametrize(
    ("element", "service"),
    [
        ('<serviceTask id="a"/>', "a"),
        ('<serviceTask id="a" camunda:type="external" camunda:topic="charge"/>', "charge"),
        ('<sendTask id="a" activiti:class="com.acme.Mail"/>', "com.acme.Mail"),
        ('<serviceTask id="a" flowable:delegateExpression="#{ mailer }"/>', "mailer"),
        ('<businessRuleTask id="a" camunda:class="Rules"/>', "Rules"),
        (extended("serviceTask", '<zeebe:taskDefinition type="ship"/>'), "ship"),
        ('<serviceTask id="a" implementation="Movies.find" operationRef="op"/>', "a"),
        ('<businessRuleTask id="a" drools:ruleFlowGroup="checks"/>', "checks"),
        ('<serviceTask id="a" flowable:type="http"/>', "http"),
    ],
)
def test_the_name_of_a_service(element, service):
    assert node_of(bpmn(element)).behaviour == Invoke(request=Request(service=service))


def test_each_executable_process_is_read_and_gets_its_own_warnings():
    source = definitions(
        '<process id="one" name="First&#10;one"><startEvent id="s1"/></process>\n'
        '<process id="two" isExecutable="1"><startEvent id="s2"/><task id="island"/></process>\n'
        '<process id="drawn" isExecutable="false"><scriptTask id="x"/></process><process id="empty"/>'
    )
    one, two = read_source(source)
    assert (one.model.name, one.model.title, one.warnings) == ("one", "First one", ())
    assert [warning.element for warning in two.warnings] == ["island", "drawn"]


def test_what_only_describes_is_skipped():
    source = bpmn(
        '<laneSet><lane id="l"/></laneSet><textAnnotation id="n"/><dataObject id="d"/>'
        '<task id="a" paint:fill="red"><documentation>Hello</documentation>'
        '<property id="h" name="__targetRef_placeholder"/>'
        "<dataInputAssociation><sourceRef>d</sourceRef><targetRef>h</targetRef></dataInputAssociation></task>",
        beside='<collaboration><participant id="pool" processRef="p"/></collaboration>',
    )
    assert [node.id for node in model_of(source).nodes] == ["start", "a"]
    assert warnings_of(source) == []


def test_an_exclusive_gateway_has_conditions_and_a_default():
    body = '<exclusiveGateway id="a" default="a-c"/><task id="b"/><task id="c"/>'
    node = node_of(bpmn(body + flow("a", "c") + flow("a", "b", "<![CDATA[${n < 1}]]>")))
    assert node.routing is Routing.FIRST
    assert [(each.id, each.target, each.condition, each.default) for each in node.flows] == [
        ("a-c", "c", None, True),
        ("a-b", "b", strict("${n < 1}"), False),
    ]


def test_a_parallel_gateway_drops_conditions():
    source = bpmn('<parallelGateway id="a"/><task id="b"/>' + flow("a", "b", "${false}"))
    assert node_of(source).flows[0].condition is None
    assert warnings_of(source) == ["a condition after a parallel gateway has no effect"]


def test_boundary_events_guard_their_host_and_live_beside_it():
    source = bpmn(
        f'<subProcess id="a"><startEvent id="in"/>{flow("in", "t")}<userTask id="t"/>'
        f'<boundaryEvent id="nag" attachedToRef="t" cancelActivity="false">{timer("timeCycle", "R3/PT1H")}'
        '</boundaryEvent><boundaryEvent id="oops" attachedToRef="tns:t">'
        '<errorEventDefinition errorRef="e" camunda:errorCodeVariable="c" camunda:errorMessageVariable="m"/>'
        '</boundaryEvent><boundaryEvent id="any" attachedToRef="t"><errorEventDefinition/></boundaryEvent>'
        "</subProcess>",
        beside='<error id="e" errorCode="NO_STOCK"/>',
    )
    nodes = {node.id: node for node in model_of(source).nodes}
    assert nodes["a"].behaviour == Scope(start="in")
    assert nodes["t"].timers == (
        Timer(name="nag", cycle=strict("R3/PT1H"), boundary="nag", interrupting=False, line=3),
    )
    assert nodes["t"].catches == (
        Catch(boundary="oops", code="NO_STOCK", code_variable="c", message_variable="m", null_if_blank=True),
        Catch(boundary="any"),
    )
    assert (nodes["nag"].behaviour, nodes["nag"].parent) == (Pass(), "a")
    assert warnings_of(source) == []


def test_an_error_end_event_carries_the_code_and_message_of_its_error():
    end = '<endEvent id="a"><errorEventDefinition errorRef="e"/></endEvent>'
    source = bpmn(end, beside='<error id="e" errorCode="LATE" camunda:errorMessage="by ${days} days"/>')
    assert node_of(source).behaviour == Throw(code="LATE", message=strict("by ${days} days"))


def test_inputs_and_outputs_are_strict():
    mapping = (
        '<camunda:inputOutput><camunda:inputParameter name="i">${x}</camunda:inputParameter>'
        '<camunda:inputParameter name="none"/>'
        '<camunda:outputParameter name="o">${y}</camunda:outputParameter></camunda:inputOutput>'
    )
    node = node_of(bpmn(extended("serviceTask", mapping)))
    assert node.inputs == (
        Assign(name="i", value=strict("${x}")),
        Assign(name="none", value=strict("${null}")),
    )
    assert node.outputs == (Assign(name="o", value=strict("${y}"), final=True),)
    assert node.behaviour.request.mappings is None


def test_fields_and_headers_reach_a_service_as_inputs():
    extensions = (
        '<camunda:field name="text"><camunda:string>Hi ${you} and #{me}</camunda:string></camunda:field>'
        '<camunda:field name="sum" expression="${1 + 1}"/>'
        '<zeebe:taskHeaders><zeebe:header key="url" value="/pay"/></zeebe:taskHeaders>'
    )
    inputs = node_of(bpmn(extended("serviceTask", extensions))).inputs
    values = {each.name: evaluate(each.value, {}.__getitem__) for each in inputs}
    assert values == {"text": "Hi ${you} and #{me}", "sum": 2, "url": "/pay"}


def test_execution_listeners_on_the_process_nodes_and_flows():
    listeners = (
        '<camunda:executionListener event="start" class="a.B"><camunda:field name="f" stringValue="v"/>'
        '</camunda:executionListener><camunda:executionListener event="end" delegateExpression="${bean}"/>'
    )
    taken = '<camunda:executionListener event="take" expression="${audit.log(execution)}"/>'
    model = model_of(
        bpmn(
            f"<extensionElements>{listeners}</extensionElements>{extended('task', listeners)}"
            + extended("sequenceFlow", taken, 'sourceRef="a" targetRef="a"')
        )
    )
    ending = (Handle(name="bean", line=3),)
    actions = [(Handle(name="a.B", config={"f": "v"}, line=3),), ending, ending]
    assert [each.event for each in model.listeners] == [Event.PROCESS_START, Event.PROCESS_END]
    assert [each.event for each in model.nodes[1].listeners] == [Event.NODE_ENTER, Event.NODE_LEAVE, Event.NODE_CANCEL]
    assert [each.actions for each in model.nodes[1].listeners] == actions
    assert model.nodes[1].flows[0].actions == (
        Handle(name="audit.log", arguments=(Expression("${execution}"),), line=3),
    )


@pytest.mark.parametrize(
    "code",
    [
        "${execution.getProcessEngineServices().getRuntimeService().correlateMessage('m')}",
        "${execution.removeVariable('x')}",
        "${runtimeService.createMessageCorrelation('m').correlate()}",
    ],
)
def test_an_expression_that_drives_camunda_itself_is_bound_as_a_script(code):
    node = node_of(bpmn(f'<serviceTask id="a" camunda:expression="{code}"/>'))
    assert node.behaviour == Invoke(request=Request(service="a", source=code))


def test_scripts_keep_their_text_for_whoever_ports_them():
    script = '<camunda:script scriptFormat="groovy">log()</camunda:script>'
    listener = f'<camunda:executionListener event="start">{script}</camunda:executionListener>'
    task = (
        f'<scriptTask id="a"><extensionElements>{listener * 2}</extensionElements><script>x = 1</script></scriptTask>'
    )
    node = node_of(bpmn(task + flow("a", "a", "x == 1")))
    assert node.behaviour.request == Request(service="a", source="x = 1")
    assert [(each.actions[0].name, each.actions[0].source) for each in node.listeners] == [
        ("a.start", "log()"),
        ("a.start.2", "log()"),
    ]
    assert node.flows[0].condition == Expression("a-a", Dialect.HANDLER, source="x == 1")


def test_a_bare_condition_takes_the_language_of_the_file():
    source = bpmn('<task id="a"/>' + flow("a", "a", "x > 1"))
    source = source.replace("<definitions", '<definitions expressionLanguage="https://www.omg.org/spec/DMN/FEEL/"')
    assert node_of(source).flows[0].condition == Expression("x > 1", Dialect.FEEL)


def test_async_markers_defer():
    node = node_of(bpmn('<task id="a" activiti:async="true" camunda:asyncAfter="true"/>'))
    assert (node.defers_before, node.defers_after) == (True, True)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("${a.b()}", []),
        ("#{ a.b('x, (', f(1, 2), c[0]) }", ["'x, ('", "f(1, 2)", "c[0]"]),
        ("${a.b(x).c(y)}", None),
        ("${a.b(x)} and ${c.d(y)}", None),
    ],
)
def test_a_bean_call_is_one_whole_call(text, arguments):
    call = beans.bean_call(text)
    assert (call and call[1]) == arguments
