import pytest
from bpmn.drawing import after, begin, boundary, end, node, on, parameters, tasks

from wakeful import StateProxy


def script_task(language, text):
    attributes = f'{language and f"scriptFormat={language!r}"} camunda:resultVariable="r"'
    return node("scriptTask", "a", f"<script>{text}</script>", attributes=attributes)


@pytest.mark.parametrize(("language", "text"), [("feel", "n * 2"), ("juel", "${n * 2}"), ("", "${n * 2}")])
def test_a_script_in_feel_or_juel_is_evaluated(start, language, text):
    assert start(begin("a"), script_task(language, text), variables={"n": 2}).variables["r"] == 4


@pytest.mark.parametrize(
    ("task", "service"),
    [
        (script_task("groovy", "n * 2"), "a"),
        (node("businessRuleTask", "a", attributes='camunda:decisionRef="risk" camunda:resultVariable="r"'), "risk"),
        (node("serviceTask", "a", attributes='camunda:topic="job-${n}" camunda:resultVariable="r"'), "job-2"),
    ],
)
def test_other_code_is_a_service(harness, start, task, service):
    harness.stub(service, lambda call: call.variables["n"] * 2)
    assert start(begin("a"), task, variables={"n": 2}).variables == {"n": 2, "r": 4}


def test_the_arguments_of_a_bean_call_reach_a_service_and_a_handler(harness, start):
    seen = []
    harness.engine.handler("audit.log")(lambda ctx: seen.append((list(ctx.args), ctx.config)))
    calls = harness.stub("mailer.send")
    listener = (
        """<camunda:executionListener event="start" expression="${audit.log('a, b', n)}">"""
        '<camunda:field name="next" expression="${n + 1}"/></camunda:executionListener>'
    )
    task = node(
        "sendTask", "a", attributes="""camunda:expression="${mailer.send('hi', n + 1)}" """, extensions=listener
    )
    run = start(begin("a"), task, variables={"n": 2})
    assert (seen, calls[0].variables["args"], run.variables) == ([(["a, b", 2], {"next": 3})], ["hi", 3], {"n": 2})


def test_a_connector_is_a_service_with_mappings_of_its_own(harness, start):
    calls = harness.stub("http-connector", {"response": '{"days": 3}', "statusCode": 200})
    mapping = parameters({"url": "/orders/${n}"}, {"days": "${S(response).prop('days').numberValue()}"})
    connector = (
        f"<camunda:connector><camunda:connectorId>http-connector</camunda:connectorId>{mapping}</camunda:connector>"
    )
    run = start(begin("a"), node("serviceTask", "a", extensions=connector), variables={"n": 2})
    assert (calls[0].variables["url"], run.variables) == ("/orders/2", {"n": 2, "days": 3})


def test_a_mail_task_calls_the_mail_service(harness, start):
    calls = harness.stub("mail")
    fields = '<flowable:field name="to" expression="${who}"/><flowable:field name="text" stringValue="Hello"/>'
    start(
        begin("a"),
        node("serviceTask", "a", attributes='flowable:type="mail"', extensions=fields),
        variables={"who": "a@b"},
    )
    assert (calls[0].variables["to"], calls[0].variables["text"]) == ("a@b", "Hello")


def test_a_parameter_can_be_a_list_a_map_or_a_script(harness, start):
    harness.engine.handler("a.in.s")(lambda ctx: "scripted")
    calls = harness.stub("a")
    inputs = {
        "m": '<camunda:map><camunda:entry key="k${n}"><camunda:list><camunda:value>${n}</camunda:value>'
        "<camunda:map/><camunda:value>x</camunda:value></camunda:list></camunda:entry></camunda:map>",
        "s": '<camunda:script scriptFormat="groovy">"scripted"</camunda:script>',
        "f": '<camunda:script scriptFormat="feel">n + 1</camunda:script>',
    }
    start(begin("a"), node("serviceTask", "a", extensions=parameters(inputs)), variables={"n": 2})
    assert calls[0].variables == {"n": 2, "m": {"k2": [2, {}, "x"]}, "s": "scripted", "f": 3}


@pytest.mark.parametrize(("answer", "waiting"), [({"ok": True}, "t"), ({"ok": False}, "b"), (OSError("down"), "b")])
def test_an_external_task_makes_an_error_of_a_reply_or_a_failure(harness, start, answer, waiting):
    harness.stub("a", answer, retries=0)
    condition = "${externalTask.getErrorMessage() != null || !ok}"
    rule = f'<camunda:errorEventDefinition errorRef="error-one" expression="{condition}"/>'
    task = node("serviceTask", "a", attributes='camunda:type="external" camunda:topic="a"', extensions=rule)
    assert start(begin("a", "t"), task, tasks("t"), boundary("a", on("error", "one"), "b")).waiting_at == [waiting]


@pytest.mark.parametrize("interrupted", [False, True])
def test_an_end_listener_runs_once_however_its_activity_ends(harness, start, heard, interrupted):
    log = heard("ended")
    task = node("userTask", "a", extensions='<camunda:executionListener event="end" class="ended"/>')
    run = start(begin("a"), task, boundary("a", after("PT1H"), "late"))
    harness.skip(hours=1) if interrupted else run.signal("a")
    assert log == ["ended"]


def test_a_timer_in_another_language_asks_a_handler(harness, start):
    harness.engine.handler("to-late")(lambda ctx: "PT1H")
    timer = on("timer", content='<timeDuration language="python">timedelta(hours=1)</timeDuration>')
    run = start(begin("a"), tasks("a"), boundary("a", timer, "late"))
    harness.skip(hours=1)
    assert run.waiting_at == ["late"]


def test_a_data_object_gives_its_variable_a_first_value(start):
    def data(name, type, value):
        attributes = f'name="{name}" itemSubjectRef="xsd:{type}"'
        return node(
            "dataObject", f"d-{name}", attributes=attributes, extensions=f"<flowable:value>{value}</flowable:value>"
        )

    run = start(begin(), data("n", "int", 3), data("s", "string", 3), data("given", "int", 1), variables={"given": 2})
    assert run.variables == {"n": 3, "s": "3", "given": 2}


def test_an_association_copies_an_output_to_a_data_object(harness, start):
    harness.stub("a", {"score": 7})
    data = '<dataObject id="d" name="Credit score"/><dataObjectReference id="r" dataObjectRef="d"/>'
    output = '<ioSpecification><dataOutput id="o" name="score"/></ioSpecification>'
    link = "<dataOutputAssociation><sourceRef>o</sourceRef><targetRef>r</targetRef></dataOutputAssociation>"
    assert start(begin("a"), data, node("serviceTask", "a", output, link)).variables == {"score": 7, "Credit score": 7}


@pytest.mark.parametrize("definition", ["", on("terminate"), on("error", "one"), on("escalation", "one")])
def test_an_end_event_runs_its_listeners_in_order(start, heard, definition):
    log = heard("start", "end")
    listeners = "".join(f'<camunda:executionListener event="{event}" class="{event}"/>' for event in ("end", "start"))
    scope = node("subProcess", "s", begin("e", start="in"), end("e", definition, extensions=listeners))
    start(begin("s"), scope, boundary("s", on("error"), "b"))
    assert log == ["start", "end"]


def test_a_local_variable_stays_in_its_sub_process(start):
    setting = node("serviceTask", "a", attributes="""camunda:expression="${execution.setVariableLocal('n', n + 1)}" """)
    scope = node("subProcess", "s", begin("a", start="in"), setting, extensions=parameters(outputs={"seen": "${n}"}))
    assert start(begin("s"), scope, variables={"n": 1}).variables == {"n": 1, "seen": 2}


@pytest.mark.parametrize(("result", "kept"), [("", {"paid": False, "id": 7}), ("r", {"r": {"paid": False, "id": 7}})])
def test_output_parameters_keep_the_rest_of_the_reply(harness, start, result, kept):
    harness.stub("a", {"paid": False, "id": 7})
    mapping = parameters(outputs={"done": "yes"})
    task = node("serviceTask", "a", attributes=f'camunda:resultVariable="{result}"', extensions=mapping)
    assert start(begin("a"), task, variables={"paid": True}).variables == {"paid": True, "done": "yes"} | kept


def test_a_replys_entry_that_is_an_input_leaves_only_by_an_output(harness, start):
    harness.stub("a", {"n": 2})
    task = node("serviceTask", "a", extensions=parameters({"n": "${1}"}, {"m": "${n}"}))
    assert start(begin("a"), task).variables == {"m": 2}


class FailsOnItsResult(StateProxy):
    def on_perform_call(self, ctx):
        ctx.call("score")

    def on_handle_results(self, ctx, result):
        raise ValueError(result)


def listeners(*pairs):
    return "".join(f'<camunda:executionListener event="{event}" class="{name}"/>' for event, name in pairs)


@pytest.mark.parametrize("is_answered", [False, True])
@pytest.mark.parametrize(
    ("tag", "attributes", "own"),
    [("serviceTask", 'camunda:class="Proxy"', []), ("receiveTask", "", [("start", "Proxy"), ("end", "Proxy")])],
)
def test_a_cancel_runs_the_end_listeners_of_a_state_proxy_s_step(
    harness, start, heard, tag, attributes, own, is_answered
):
    log = heard("ended")
    harness.engine.handler("Proxy")(FailsOnItsResult)
    if is_answered:
        harness.stub("score", 1)
    run = start(begin("a"), node(tag, "a", attributes=attributes, extensions=listeners(*own, ("end", "ended"))))
    assert (run.status, log) == ("suspended" if is_answered else "active", [])
    harness.engine.cancel(run.id)
    harness.engine.run_until_idle()
    assert (run.status, log, list(harness.engine.instance(run.id).incidents)) == ("cancelled", ["ended"], [])
