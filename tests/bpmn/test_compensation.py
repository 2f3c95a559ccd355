import pytest
from bpmn.drawing import begin, boundary, each, end, event_scope, node, on, parameters, path, tasks, throw, undone_by

STEPS = (tasks("a", "b"), undone_by("a", "undo-a"), undone_by("b", "undo-b"))


def test_what_was_done_is_undone_newest_first(start):
    run = start(begin("a", "b", "undo", "done"), *STEPS, throw("undo", on("compensate")), tasks("done"))
    for task in ("a", "b", "undo-b", "undo-a"):
        run.signal(task)
    assert run.passed("undo-b", "undo-a", "done")
    assert run.waiting_at == ["done"]


def test_one_activity_can_be_undone(start):
    run = start(begin("a", "b", "undo"), *STEPS, end("undo", on("compensate", attributes='activityRef="a"')))
    for task in ("a", "b", "undo-a"):
        run.signal(task)
    assert (run.status, "undo-b" in run.path) == ("completed", False)


def test_each_pass_of_a_loop_is_undone(start):
    looping = node("task", "a", each(content="<loopCardinality>2</loopCardinality>"))
    run = start(begin("a", "undo"), looping, undone_by("a", "undo-a"), end("undo", on("compensate")))
    run.signal("undo-a")
    run.signal("undo-a")
    assert run.status == "completed"


def test_a_sub_process_is_undone_by_undoing_its_content(start):
    scope = node("subProcess", "s", begin("a", start="in"), node("task", "a"), undone_by("a", "undo-a"))
    run = start(begin("s", "undo"), scope, end("undo", on("compensate")))
    run.signal("undo-a")
    assert run.status == "completed"


def test_a_compensation_sub_process_takes_the_place_of_that(start):
    inner = (node("task", "a"), undone_by("a", "undo-a"), event_scope(on("compensate"), "instead"))
    run = start(
        begin("s", "undo"), node("subProcess", "s", begin("a", start="in"), *inner), end("undo", on("compensate"))
    )
    run.signal("instead")
    assert (run.status, "undo-a" in run.path) == ("completed", False)


def test_a_cancelled_transaction_is_undone_and_left_by_its_boundary(start):
    inner = (begin("a", "stop", start="in"), path("in", "b"), *STEPS, end("stop", on("cancel")))
    run = start(
        begin("t", "booked"), node("transaction", "t", *inner), tasks("booked"), boundary("t", on("cancel"), "x")
    )
    run.signal("a")
    assert "b" not in run.waiting_at
    run.signal("undo-a")
    assert (run.waiting_at, "undo-b" in run.path) == (["x"], False)


@pytest.mark.parametrize("sequential", ["true", "false"])
def test_cancelling_one_pass_of_a_transaction_ends_the_loop(start, sequential):
    twice = each(f'isSequential="{sequential}"', "<loopCardinality>2</loopCardinality>")
    inner = (begin("a", "stop", start="in"), tasks("a"), undone_by("a", "undo-a"), end("stop", on("cancel")))
    run = start(begin("t"), node("transaction", "t", twice, *inner), boundary("t", on("cancel"), "x"))
    run.signal("a")
    run.signal("undo-a")
    assert run.waiting_at == ["x"]


def test_a_task_s_inputs_do_not_hide_variables_from_its_handler(start):
    task = node("task", "a", extensions=parameters({"state": "booking"}))
    run = start(begin("a", "undo"), task, undone_by("a", "undo-a"), end("undo", on("compensate")))
    run.signal("undo-a", variables={"state": "cancelled"})
    assert run.variables == {"state": "cancelled"}
