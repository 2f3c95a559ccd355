import pytest
from bpmn.drawing import begin, boundary, each, end, event_scope, node, on, parameters, path, tasks, when

MAPPED = parameters({"own": "mine"}, {"copy": "${own}", "kept": "${absent}", "text": "a ${absent}"})
TWICE = each(content="<loopCardinality>2</loopCardinality>")


def listener(code, event="end", tag="executionListener"):
    return f'<camunda:{tag} event="{event}" {code}/>'


def setting(name, value, method="setVariable"):
    return f"expression=\"${{execution.{method}('{name}', {value})}}\""


def within(*content, **more):
    return node("subProcess", "s", begin("a", start="in"), *content, **more)


@pytest.mark.parametrize("guard", [boundary("a", on("message", "one"), "x"), event_scope(on("message", "one"), "x")])
def test_outputs_are_mapped_as_far_as_their_variables_exist(start, publish, guard):
    run = start(begin("a"), node("userTask", "a", extensions=MAPPED), guard, variables={"kept": 1})
    publish("one")
    assert (run.waiting_at, run.variables) == (["x"], {"kept": 1, "copy": "mine"})


def test_outputs_are_mapped_from_the_inside_out(start, publish):
    inner = node("userTask", "a", extensions=MAPPED)
    scope = within(inner, extensions=parameters({"copy": "old"}, {"result": "${copy}"}))
    run = start(begin("s"), scope, event_scope(on("message", "one"), "x"))
    publish("one")
    assert run.variables == {"result": "mine"}


def test_a_terminate_event_maps_outputs(start):
    stop = (tasks("b"), path("start", "b", "stop"), end("stop", on("terminate")))
    run = start(begin("a"), node("userTask", "a", extensions=MAPPED), *stop)
    run.signal("b")
    assert (run.status, run.variables) == ("completed", {"copy": "mine"})


def test_a_script_that_lacks_its_variable_is_skipped(harness, start, publish):
    harness.engine.handler("a.out.total")(lambda ctx: ctx.variables["absent"])
    script = parameters(outputs={"total": '<camunda:script scriptFormat="groovy">absent</camunda:script>'})
    run = start(begin("a"), node("userTask", "a", extensions=script), boundary("a", on("message", "one"), "x"))
    publish("one")
    assert (run.status, run.waiting_at, run.variables) == ("active", ["x"], {})


def test_a_bean_is_no_missing_variable(harness, start, publish):
    harness.engine.handler("prices.total")(lambda ctx: 7)
    task = node("userTask", "a", extensions=parameters(outputs={"total": "${prices.total()}"}))
    run = start(begin("a"), task, boundary("a", on("message", "one"), "x"))
    publish("one")
    assert run.variables == {"total": 7}


def test_zeebe_outputs_are_not_mapped(start, publish):
    mapping = '<zeebe:ioMapping><zeebe:output source="=1" target="copy"/></zeebe:ioMapping>'
    run = start(begin("a"), node("userTask", "a", extensions=mapping), boundary("a", on("message", "one"), "x"))
    publish("one")
    assert (run.waiting_at, run.variables) == (["x"], {})


def test_outputs_see_what_an_end_listener_has_set(start):
    extensions = listener(setting("own", 5, "setVariableLocal")) + parameters(outputs={"copy": "${own}"})
    assert start(begin("a"), node("task", "a", extensions=extensions)).variables == {"copy": 5}


@pytest.mark.parametrize("kind", [{}, {"event": "delete", "tag": "taskListener"}])
def test_a_listener_sees_the_variables_of_what_is_interrupted(start, publish, kind):
    counting = listener(setting("sum", "sum + base + loopCounter"), **kind)
    scope = within(node("userTask", "a", TWICE, extensions=counting), extensions=parameters({"base": "${10}"}))
    run = start(begin("s"), scope, event_scope(on("message", "one"), "x"), variables={"sum": 0})
    publish("one")
    assert (run.status, run.variables) == ("active", {"sum": 21})


def test_those_variables_are_kept_until_the_handler_is_there(harness, start, publish):
    extensions = listener('class="note"') + parameters({"own": "x" * 5000})
    start(begin("a"), node("userTask", "a", TWICE, extensions=extensions), event_scope(on("message", "one"), "x"))
    publish("one")
    seen = []
    harness.engine.handler("note")(lambda ctx: seen.append(len(ctx.variables["own"])))
    harness.engine.run_until_idle()
    assert seen == [5000, 5000]


@pytest.mark.parametrize("definition", ["", on("terminate"), on("error", "one")])
def test_the_listeners_of_an_end_event_know_their_event(harness, start, definition):
    seen = []
    harness.engine.handler("note")(lambda ctx: seen.append(ctx.event))
    both = listener('class="note"') + listener('class="note"', "start")
    start(begin("a"), end("a", definition, extensions=both), event_scope(on("error"), "x"))
    assert seen == ["node-enter", "node-leave"]


def test_an_instance_that_is_terminated_before_its_start_event_does_not_go_on_to_start(start):
    first = node("startEvent", "at-once", when("${true}"), attributes='isInterrupting="false"')
    stop = end("stop", on("terminate", attributes='camunda:terminateAll="true"'))
    scope = node("subProcess", "e", first, path("at-once", "stop"), stop, attributes='triggeredByEvent="true"')
    run = start(begin("a"), tasks("a"), scope, event_scope(on("message", "one"), "x"))
    assert (run.status, run.path, run.tasks) == ("completed", ["e", "at-once", "stop"], [])
