import pytest
from bpmn.drawing import after, begin, boundary, end, event_scope, node, on, process, tasks, throw, when

from wakeful import ModelError


def call(id, called, extensions=""):
    return node("callActivity", id, attributes=f'calledElement="{called}"', extensions=extensions)


@pytest.mark.parametrize("called", ["inner", "middle"])
@pytest.mark.parametrize(("interrupting", "waiting"), [(True, ["x"]), (False, ["next", "x"])])
def test_callers_hear_a_signal_before_the_end_of_its_thrower(harness, start, called, interrupting, waiting):
    harness.engine.deploy(process(begin("e"), end("e", on("signal", "one")), id="inner"))
    harness.engine.deploy(process(begin("c"), call("c", "inner"), id="middle"))
    guard = boundary("a", on("signal", "one"), "x", interrupting=interrupting)
    assert sorted(start(begin("a", "next"), call("a", called), tasks("next"), guard).waiting_at) == waiting


def test_an_escalation_that_nothing_catches_has_outputs_mapped(harness, start):
    harness.engine.deploy(process(begin("e", "t"), throw("e", on("escalation", "one")), tasks("t"), id="inner"))
    mappings = '<camunda:in source="n" target="n"/><camunda:out source="n" target="back"/>'
    run = start(begin("a"), call("a", "inner", mappings), variables={"n": 4})
    assert (run.status, run.variables) == ("active", {"n": 4, "back": 4})


def test_an_error_without_a_message_gives_null(start):
    catching = event_scope(on("error", attributes='camunda:errorMessageVariable="why"'), "x")
    assert start(begin("e"), end("e", on("error", "one")), catching).variables == {"why": None}


def test_a_condition_that_does_not_interrupt_fires_for_each_variable(harness, start, assign):
    run = start(begin("a"), tasks("a"), event_scope(when("${ready}"), "x", interrupting=False))
    assign(run, ready=True, other=1)
    assert run.path.count("x") == 2


@pytest.mark.parametrize("tag", ["error", "escalation"])
def test_what_is_thrown_needs_an_id(start, tag):
    with pytest.raises(ModelError, match=f"an {tag} needs an id"):
        start(begin("a"), tasks("a"), beside=f'<{tag} {tag}Code="late"/>')


@pytest.mark.parametrize(
    ("kind", "text"), [("timeDate", "PT1H"), ("timeDuration", "R3/PT1H"), ("timeDuration", "{now}/PT1H")]
)
def test_a_timer_takes_the_spellings_of_another_kind(harness, start, kind, text):
    timer = after(text.format(now=harness.clock.now().isoformat()), kind)
    run = start(begin("a"), tasks("a"), boundary("a", timer, "x", interrupting=False))
    for minutes, firings in ((59, 0), (1, 1), (600, 1)):
        harness.skip(minutes=minutes)
        assert run.path.count("x") == firings


def ruled(*conditions):
    rules = "".join(f'<camunda:errorEventDefinition errorRef="error-one" expression="{each}"/>' for each in conditions)
    task = node("serviceTask", "a", attributes='camunda:type="external" camunda:topic="pay"', extensions=rules)
    return begin("a", "next"), task, tasks("next"), boundary("a", on("error", "one"), "x")


@pytest.mark.parametrize(
    ("condition", "waiting"),
    [("${externalTask.getErrorMessage().contains('late')}", "next"), ("${externalTask.topicName == 'pay'}", "x")],
)
def test_an_error_definition_applies_to_a_reply_only_if_it_gives_true(start, condition, waiting):
    run = start(*ruled(condition))
    run.reply("a")
    assert run.waiting_at == [waiting]


def test_after_a_failure_a_definition_that_needs_the_reply_is_passed_over(harness, start):
    harness.stub("pay", RuntimeError("too late"), retries=0)
    run = start(*ruled("${status == 500}", "${externalTask.getErrorMessage().contains('late')}"))
    assert run.waiting_at == ["x"]
