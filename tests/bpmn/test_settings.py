"""What configures a task or an event, as opposed to what it computes."""

from bpmn.drawing import after, begin, catch, node, process
from formats.samples import error_of, warnings_of

JOB = '<zeebe:taskDefinition type="job"/>'


def headed(**headers):
    entries = "".join(f'<zeebe:header key="{key}" value="{value}"/>' for key, value in headers.items())
    return process(
        begin("a"), node("serviceTask", "a", extensions=f"{JOB}<zeebe:taskHeaders>{entries}</zeebe:taskHeaders>")
    )


def test_a_header_does_not_swallow_the_entry_of_a_reply_with_its_name(engine):
    engine.service("job")(lambda call: {"status": f"{call.variables['status']} sent"})
    engine.deploy(headed(status="draft", channel="mail"))
    id = engine.start("p", {"status": 1})
    engine.run_until_idle()
    assert engine.instance(id).variables == {"status": "draft sent"}


def test_the_headers_of_a_connector_get_a_warning():
    (warning,) = warnings_of(headed(resultVariable="answer", errorExpression="=null"))
    assert "applies resultVariable and errorExpression" in warning


def test_cron_in_a_zeebe_file_has_monday_as_one(engine):
    body = begin("a", "b"), catch("a", after("0 0 9 ? * 1", "timeCycle")), node("serviceTask", "b", extensions=JOB)
    engine.deploy(process(*body))
    (timer,) = engine.instance(engine.start("p")).waits[0].timers
    assert timer.due.weekday() == 0


def test_a_large_definition_that_many_events_share_is_refused():
    shared = f'<timerEventDefinition id="t"><timeDuration>{" " * 1_000_000}PT1S</timeDuration></timerEventDefinition>'
    events = [catch(f"e{n}", "<eventDefinitionRef>t</eventDefinitionRef>") for n in range(100)]
    assert "once repeated" in error_of(process(begin("e0"), *events, beside=shared)).message
