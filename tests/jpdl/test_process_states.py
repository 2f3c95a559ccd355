import pytest
from support import jpdl, on, state, to


def caller(target='name="child"', inside=""):
    call = f'<process-state name="a"><sub-process {target}/>{inside}{to("back")}{to("end", "late")}</process-state>'
    return jpdl(call + state("back"))


def child(inside=""):
    return jpdl(state("a") + inside, name="child")


def changed_child(mark):
    return child(f'<description>{mark}</description><swimlane name="{mark}"/>')


@pytest.fixture
def child_of(harness):
    return lambda run: harness.engine.instance(run.instance.children[-1])


def finish(harness, instance, **variables):
    harness.engine.signal(instance.id, variables=variables)
    harness.engine.run_until_idle()


def test_only_declared_variables_are_copied_and_never_null(start, harness, child_of):
    variables = (
        '<variable name="in" access="read" mapped-name="given"/><variable name="out" access="write" mapped-name="got"/>'
        '<variable name="both"/><variable name="nothing"/><variable name="kept" access="write"/>'
    )
    run = start(child(), caller(inside=variables), **{"in": 1, "out": 0, "both": 2, "nothing": None, "kept": 3, "x": 4})
    assert child_of(run).variables == {"given": 1, "both": 2}
    finish(harness, child_of(run), given=10, got=11, both=12, kept=None, x=14)
    assert run.variables == {"in": 1, "out": 11, "both": 12, "nothing": None, "kept": 3, "x": 4}
    assert run.waiting_at == ["back"]


def test_without_variables_nothing_is_shared(start, harness, child_of):
    run = start(child(), caller(), x=1)
    assert child_of(run).variables == {}
    finish(harness, child_of(run), y=2)
    assert run.variables == {"x": 1}


def test_the_events_of_a_call_and_what_they_see(start, harness, bind, child_of):
    seen = []
    bind(See=lambda ctx: seen.append((ctx.event, ctx.variables.get("x"))))
    events = "".join(on(event, "See") for event in ("subprocess-created", "subprocess-end", "node-leave"))
    called = child(on("process-start", "See") + on("process-end", "See"))
    run = start(called, caller(inside=f'<variable name="x"/>{events}'), x=1)
    finish(harness, child_of(run), x=2)
    assert seen == [
        ("subprocess-created", 1),
        ("process-start", 1),
        ("process-end", 2),
        ("subprocess-end", 2),
        ("node-leave", 2),
    ]


@pytest.mark.parametrize(
    ("target", "version"),
    [('name="child"', 2), ('name="child" version="1"', 1), ('name="#{kind}" binding="late"', 3)],
)
def test_which_version_is_called(start, child_of, target, version):
    run = start(child(), changed_child("two"), caller(target), changed_child("three"), kind="child")
    assert child_of(run).version == version


def test_deploying_an_unchanged_caller_binds_it_to_the_latest_child(start, child_of):
    run = start(child(), caller(), changed_child("two"), caller())
    assert (run.instance.version, child_of(run).version) == (1, 2)


def test_a_process_can_call_itself(start, child_of):
    decision = '<decision name="a"><transition to="call" condition="#{outer}"/><transition to="end"/></decision>'
    run = start(
        jpdl(f'{decision}<process-state name="call"><sub-process name="p"/>{to("end")}</process-state>'), outer=True
    )
    assert (run.status, child_of(run).process, child_of(run).status) == ("completed", "p", "completed")


def test_a_missing_target_fails_only_on_arrival_and_can_be_supplied(start, harness, child_of):
    run = start(caller())
    assert run.status == "suspended"
    assert "child" in run.instance.incidents[0].cause
    harness.engine.deploy(child())
    run.resume()
    assert (run.status, child_of(run).status) == ("active", "active")


def test_a_process_state_that_names_no_process_parks_its_token(start):
    run = start(jpdl(f'<process-state name="a">{to("end")}</process-state>'))
    assert "names no sub-process" in run.instance.incidents[0].cause


def test_the_end_state_of_the_child_does_not_choose_the_transition(start):
    run = start(jpdl(f'<node name="a">{to("late")}</node><end-state name="late"/>', name="child"), caller())
    assert run.waiting_at == ["back"]


@pytest.mark.parametrize("cause", ["timer", "signal"])
def test_leaving_early_takes_the_named_transition_and_cancels_the_child(start, harness, child_of, cause):
    run = start(child(), caller(inside='<timer duedate="1 day" transition="late"/>'))
    if cause == "timer":
        harness.skip(days=1)
    else:
        run.signal("a", transition="late")
    assert (run.status, child_of(run).status) == ("completed", "cancelled")


def test_cancelling_the_caller_cancels_the_child(start, harness, child_of):
    run = start(child(), caller())
    harness.engine.cancel(run.id)
    harness.engine.run_until_idle()
    assert child_of(run).status == "cancelled"


def test_cancelling_the_child_gives_the_caller_an_incident(start, harness, child_of):
    run = start(child(), caller())
    harness.engine.cancel(child_of(run).id)
    harness.engine.run_until_idle()
    assert (run.status, run.instance.incidents[0].element) == ("suspended", "a")
