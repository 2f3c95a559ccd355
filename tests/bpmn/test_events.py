import pytest
from bpmn.drawing import after, begin, boundary, catch, end, event_scope, node, on, path, process, tasks, throw, when

from wakeful import WakefulError


@pytest.fixture(params=["message", "signal", "timer", "conditional"])
def awaited(request, harness, publish, broadcast, assign):
    """An event definition, and what makes it happen to a run."""
    return {
        "message": (on("message", "one"), lambda run: publish("one")),
        "signal": (on("signal", "one"), lambda run: broadcast("one")),
        "timer": (after("PT1H"), lambda run: harness.skip(hours=1)),
        "conditional": (when("${level > 1}"), lambda run: assign(run, level=2)),
    }[request.param]


def test_a_catch_event_waits(start, awaited):
    definition, happen = awaited
    run = start(begin("c", "t"), catch("c", definition), tasks("t"), variables={"level": 0})
    assert run.waiting_at == ["c"]
    happen(run)
    assert run.waiting_at == ["t"]


@pytest.mark.parametrize("guard", ["boundary", "event sub-process"])
@pytest.mark.parametrize(("interrupting", "waiting"), [(True, ["b"]), (False, ["a", "b"])])
def test_a_guard_interrupts_or_not(start, awaited, guard, interrupting, waiting):
    definition, happen = awaited
    if guard == "boundary":
        drawn = boundary("a", definition, "b", interrupting=interrupting)
    else:
        drawn = event_scope(definition, "b", interrupting=interrupting)
    run = start(begin("a"), tasks("a"), drawn, variables={"level": 0})
    happen(run)
    assert run.waiting_at == waiting
    for task in waiting:
        run.signal(task)
    assert run.status == "completed"


def test_an_event_based_gateway_takes_the_first_event_and_drops_the_rest(start, awaited, publish):
    definition, happen = awaited
    events = catch("c", definition) + catch("other", on("message", "two"))
    flows = path("g", "c", "t") + path("g", "other")
    run = start(begin("g"), node("eventBasedGateway", "g"), events, flows, tasks("t"), variables={"level": 0})
    assert run.waiting_at == ["g"]
    happen(run)
    assert (run.waiting_at, run.path) == (["t"], ["start", "g", "c", "t"])
    with pytest.raises(WakefulError):
        publish("two")


def test_an_event_sub_process_ends_with_its_scope(start, publish):
    scope = node("subProcess", "s", begin("a", start="in"), tasks("a"), event_scope(on("message", "one"), "b"))
    run = start(begin("s", "t"), scope, tasks("t"))
    run.signal("a")
    with pytest.raises(WakefulError):
        publish("one")
    assert run.waiting_at == ["t"]


def test_a_receive_task_waits_for_a_message_whose_name_is_computed(start, publish):
    message = '<message id="m" name="paid-${shop}"/>'
    receive = node("receiveTask", "r", attributes='messageRef="m"')
    run = start(begin("r"), receive, beside=message, variables={"shop": "x"}, key="7")
    publish("paid-x", {"amount": 3}, key="7")
    assert (run.status, run.variables["amount"]) == ("completed", 3)


def test_a_definition_can_be_shared(start, publish):
    shared = '<messageEventDefinition id="d" messageRef="message-one"/>'
    run = start(begin("c"), catch("c", "<eventDefinitionRef>d</eventDefinitionRef>"), beside=shared)
    publish("one")
    assert run.status == "completed"


def test_each_start_event_begins_its_own_path(harness, publish, broadcast):
    triggers = {"m": on("message", "one"), "s": on("signal", "one"), "c": when("${hot}")}
    starts = [node("startEvent", f"by-{to}", each) + path(f"by-{to}", to) for to, each in triggers.items()]
    harness.engine.deploy(process(*starts, tasks(*triggers)))
    with pytest.raises(WakefulError):
        harness.start("p")
    publish("one")
    broadcast("one")
    harness.engine.evaluate({"hot": False})
    harness.engine.evaluate({"hot": True})
    harness.engine.run_until_idle()
    assert sorted(wait.element for each in harness.engine.instances() for wait in each.waits) == ["c", "m", "s"]


@pytest.mark.parametrize("definition", [on("message", "one"), after("R/PT1H", "timeCycle")])
def test_the_only_start_event_is_where_start_begins(start, definition):
    assert start(node("startEvent", "s", definition), path("s", "t"), tasks("t")).waiting_at == ["t"]


def test_a_condition_can_be_tested_for_one_variable_only(start, assign):
    guard = boundary("a", when("${go}", 'camunda:variableName="poke"'), "b")
    run = start(begin("a"), tasks("a"), guard, variables={"go": False})
    assign(run, go=True)
    assert run.waiting_at == ["a"]
    assign(run, poke=1)
    assert run.waiting_at == ["b"]


def test_a_condition_on_an_unknown_variable_waits_for_it(start, assign):
    run = start(begin("c"), catch("c", when("${level == 1}")))
    assert (run.status, run.waiting_at) == ("active", ["c"])
    assign(run, level=1)
    assert run.status == "completed"


@pytest.mark.parametrize("thrower", [throw, end])
def test_a_thrown_signal_carries_its_variables_to_other_instances(harness, start, thrower):
    harness.engine.deploy(process(begin("c"), catch("c", on("signal", "one")), id="listener"))
    listener = harness.start("listener")
    payload = '<extensionElements><camunda:in source="a" target="b"/></extensionElements>'
    run = start(begin("t"), thrower("t", on("signal", "one", content=payload)), variables={"a": 1})
    assert (run.status, listener.status, listener.variables) == ("completed", "completed", {"b": 1})


def test_a_signal_of_flowable_can_be_kept_within_its_instance(harness, start):
    local = '<signalEventDefinition signalRef="local"/>'
    body = (begin("a", "t"), path("start", "c"), tasks("a"), throw("t", local), catch("c", local))
    run = start(*body, beside='<signal id="local" name="here" flowable:scope="processInstance"/>')
    other = harness.start("p")
    run.signal("a")
    assert (run.status, sorted(other.waiting_at)) == ("completed", ["a", "c"])


@pytest.mark.parametrize("thrower", [throw, end])
def test_a_message_event_with_an_implementation_calls_it(harness, start, thrower):
    calls = harness.stub("send")
    run = start(begin("t"), thrower("t", on("message", attributes='camunda:type="external" camunda:topic="send"')))
    assert (len(calls), run.status) == (1, "completed")


def test_a_link_leads_to_its_catch_event(start):
    link = on("link", attributes='name="jump"')
    run = start(begin("from"), throw("from", link), catch("to", link), path("to", "t"), tasks("t"))
    assert run.path == ["start", "from", "to", "t"]


def scope_ending_in(definition, *more):
    return node("subProcess", "s", begin("e", start="in"), end("e", definition), *more)


def test_an_error_goes_to_the_event_sub_process_before_the_boundary(start):
    inner = event_scope(on("error", attributes='camunda:errorCodeVariable="code"'), "inside")
    run = start(begin("s"), scope_ending_in(on("error", "one"), inner), boundary("s", on("error", "one"), "outside"))
    assert (run.waiting_at, run.variables) == (["inside"], {"code": "one"})


def test_an_error_from_an_event_sub_process_is_not_caught_by_it_again(start):
    again = node("startEvent", "h", on("error", "one")) + path("h", "again") + end("again", on("error", "one"))
    inner = node("subProcess", "handling", again, attributes='triggeredByEvent="true"')
    run = start(begin("s"), scope_ending_in(on("error", "one"), inner), boundary("s", on("error", "one"), "outside"))
    assert run.waiting_at == ["outside"]


@pytest.mark.parametrize(("interrupting", "waiting"), [(True, ["b"]), (False, ["a", "b"])])
def test_an_escalation_lets_its_thrower_go_on_unless_interrupted(start, interrupting, waiting):
    scope = node("subProcess", "s", begin("e", "a", start="in"), throw("e", on("escalation", "one")), tasks("a"))
    definition = on("escalation", attributes='camunda:escalationCodeVariable="code"')
    run = start(begin("s"), scope, boundary("s", definition, "b", interrupting=interrupting))
    assert (sorted(run.waiting_at), run.variables) == (waiting, {"code": "one"})


def test_an_escalation_that_nothing_catches_is_no_failure(start):
    run = start(begin("s"), scope_ending_in(on("escalation", "one")), boundary("s", on("escalation", "two"), "b"))
    assert run.status == "completed"


def test_a_cron_cycle_repeats(harness, start):
    run = start(begin("a"), tasks("a"), boundary("a", after("0 0 * * * ?", "timeCycle"), "b", interrupting=False))
    harness.skip(hours=3)
    assert run.waiting_at == ["a", "b", "b", "b"]


@pytest.mark.parametrize(
    "level",
    ["execution.getVariable('level')", "execution.variables.level", "processInstance.contextInstance.variables.level"],
)
def test_a_condition_follows_a_variable_that_it_reads_through_an_object(start, assign, level):
    run = start(begin("c"), catch("c", when(f"${{{level} == 1}}")), variables={"level": 0})
    assert run.waiting_at == ["c"]
    assign(run, level=1)
    assert run.status == "completed"
