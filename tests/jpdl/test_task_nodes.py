from datetime import UTC, datetime

import pytest
from support import jpdl, on, state, to

from wakeful import WakefulError

TWO = '<task name="one"/><task name="two"/>'


def task_node(content=TWO, attributes="", beside=""):
    node = f'<task-node name="a" {attributes}>{content}{to("next")}{to("other")}</task-node>'
    return jpdl(node + state("next") + state("other") + beside)


def place(run):
    return run.path[-1]


@pytest.mark.parametrize(
    ("signal", "places"),
    [
        ("last", "a a next"),
        ("last-wait", "a a next"),
        ("first", "a next next"),
        ("first-wait", "a next next"),
        ("unsynchronized", "next next next"),
        ("never", "a a a"),
    ],
)
def test_after_which_task_the_token_leaves(start, complete, signal, places):
    run = start(task_node(attributes=f'signal="{signal}"'))
    seen = [place(run)]
    for name in ("one", "two"):
        complete(name)
        seen.append(place(run))
    assert seen == places.split()
    assert run.waiting_at == seen[-1:]


@pytest.mark.parametrize(
    ("signal", "waits"),
    [("last", 0), ("last-wait", 1), ("first", 0), ("first-wait", 1), ("unsynchronized", 0), ("never", 1)],
)
def test_when_no_task_is_created(start, signal, waits):
    run = start(task_node('<task condition="#{false}"/>', f'signal="{signal}"'))
    if waits:
        assert run.waiting_at == ["a"]
        run.signal()
    assert run.waiting_at == ["next"]


def test_what_a_task_shows(start, tasks):
    content = (
        '<task priority="high" duedate="2 business hours"><description>Order #{order}</description></task>'
        '<task name="dated" duedate="#{day} + 1 day" priority="7"><condition>#{order == 5}</condition></task>'
        '<task name="plain"/><task name="skipped" condition="#{order == 6}"/>'
    )
    start(task_node(content), order=5, day=datetime(2030, 3, 1, tzinfo=UTC))
    assert {name: (task.description, task.priority, task.due) for name, task in tasks().items()} == {
        "a": ("Order 5", 2, datetime(2030, 1, 1, 11, tzinfo=UTC)),
        "dated": (None, 7, datetime(2030, 3, 2, tzinfo=UTC)),
        "plain": (None, 3, None),
    }


def test_a_duedate_is_only_data(start, harness):
    run = start(task_node('<task duedate="1 hour"/>'))
    harness.skip(days=1)
    assert run.waiting_at == ["a"]


def test_the_task_that_moves_the_token_names_the_transition(start, complete):
    run = start(task_node())
    complete("one", transition="next")
    complete("two", transition="other")
    assert run.waiting_at == ["other"]


def test_a_task_left_behind_stays_open_even_after_the_end_and_moves_nothing(start, tasks, complete):
    run = start(task_node(TWO + '<task name="three"/>', 'signal="first"'))
    complete("one")
    complete("two", {"late": True})
    assert (run.waiting_at, run.variables) == (["next"], {"late": True})
    run.signal("next")
    assert (run.status, list(tasks())) == ("completed", ["three"])
    complete("three")
    assert (run.status, tasks()) == ("completed", {})


def test_a_task_of_an_earlier_visit_does_not_count(start, harness, complete):
    run = start(jpdl(f'<task-node name="a" signal="first">{TWO}{to("a")}</task-node>'))
    _, left_behind = harness.engine.tasks()
    complete("one")
    harness.engine.complete(left_behind.id)
    assert run.path == ["start", "a", "a"]


def test_end_tasks_completes_those_left(start, tasks, complete, heard):
    start(task_node(TWO + on("task-end", "Hear"), 'signal="first" end-tasks="true"'))
    complete("one")
    assert (tasks(), heard) == ({}, ["task-end a"] * 2)


def test_a_task_that_does_not_signal_never_counts(start, tasks, complete):
    run = start(task_node('<task name="aside" signalling="no"/><task name="note" signalling="no"/><task name="main"/>'))
    complete("aside")
    assert place(run) == "a"
    complete("main")
    assert (run.waiting_at, list(tasks())) == (["next"], ["note"])


def test_a_blocking_task_refuses_another_that_would_move_the_token(start, tasks, complete):
    run = start(task_node('<task name="one"/><task name="two" blocking="true"/>', 'signal="first"'))
    with pytest.raises(WakefulError, match="two"):
        complete("one")
    assert (place(run), sorted(tasks())) == ("a", ["one", "two"])
    complete("two")
    assert run.waiting_at == ["next"]


def test_a_signal_moves_the_token_of_a_never_node_once_no_task_blocks_it(start, tasks, complete):
    run = start(task_node('<task name="one"/><task name="two" blocking="true"/>', 'signal="never"'))
    with pytest.raises(WakefulError, match="blocking task 'two'"):
        run.signal()
    complete("two")
    run.signal(transition="other")
    assert (run.waiting_at, list(tasks())) == (["other"], ["one"])


def test_a_timer_moves_the_token_past_a_blocking_task(start, harness):
    run = start(task_node('<task blocking="true"/><timer duedate="1 day" transition="other"/>'))
    harness.skip(days=1)
    assert run.waiting_at == ["other"]


def test_a_handler_creates_the_tasks(start, harness, bind):
    def one_each(ctx):
        for name in ctx.variables["people"]:
            ctx.create_task("sign", assignee=name, variables={"who": name})

    bind(OneEach=one_each)
    run = start(
        task_node('<task name="sign"/>' + on("node-enter", "OneEach"), 'create-tasks="no"'), people=["al", "bo"]
    )
    opened = list(harness.engine.tasks())
    assert [(task.assignee, task.variables["who"]) for task in opened] == [("al", "al"), ("bo", "bo")]
    for task in opened:
        assert place(run) == "a"
        harness.engine.complete(task.id)
    assert run.waiting_at == ["next"]


def test_task_events_bubble_through_the_node_to_the_process(start, bind, complete):
    order = []
    for level in ("Task", "Node", "Top"):
        bind(**{level: lambda ctx, level=level: order.append((ctx.event, level, ctx.task.name))})
    events = ("task-create", "task-assign", "task-end")
    task, node, top = ("".join(on(event, level) for event in events) for level in ("Task", "Node", "Top"))
    start(task_node(f'<task name="t"><assignment actor-id="ann"/>{task}</task>{node}', beside=top))
    complete("t")
    assert order == [(event, level, "t") for event in events for level in ("Task", "Node", "Top")]


def test_expressions_see_the_task(start, bind):
    seen = []
    bind(**{"audit.note": lambda ctx: seen.append(list(ctx.args))})
    action = '<action expression="#{audit.note(taskInstance.name, taskInstance.actorId, taskInstance.priority)}"/>'
    start(task_node(f'<task name="t"><assignment actor-id="ann"/><event type="task-assign">{action}</event></task>'))
    assert seen == [["t", "ann", 3]]


CONTROLLER = (
    '<task name="t"><controller><variable name="price" access="read" mapped-name="asked"/>'
    '<variable name="offer" access="write,required" mapped-name="bid"/><variable name="note"/></controller></task>'
)


def test_a_controller_gives_the_task_its_own_copies(start, tasks, complete):
    run = start(task_node(CONTROLLER), price=10, offer=1, note="old")
    task = tasks()["t"]
    assert [task.variables[name] for name in ("asked", "bid", "note")] == [10, None, "old"]
    assert [(field.name, field.value) for field in task.fields] == [("asked", 10), ("bid", None), ("note", "old")]
    complete("t", {"asked": 0, "bid": 8, "note": None})
    assert run.variables == {"price": 10, "offer": 8, "note": "old"}


def test_required_does_not_ask_for_a_value(start, complete):
    run = start(task_node(CONTROLLER), offer=1)
    complete("t")
    assert (run.waiting_at, run.variables) == (["next"], {"offer": 1})


def test_a_controller_class_runs_as_the_task_is_created_and_as_it_ends(start, bind, tasks, complete):
    def control(ctx):
        if ctx.event == "task-create":
            ctx.task.variables["cents"] = ctx.variables["price"] * int(ctx.config["factor"])
        else:
            ctx.variables["price"] = ctx.task.variables["cents"] // 100

    bind(Control=control)
    run = start(
        task_node('<task name="t"><controller class="Control"><factor>100</factor></controller></task>'), price=3
    )
    assert tasks()["t"].variables["cents"] == 300
    complete("t", {"cents": 500})
    assert run.variables == {"price": 5}


def test_a_tasks_timer_outlives_the_stay_in_the_node_until_the_task_ends(start, harness, heard, complete):
    timer = '<timer duedate="1 hour" repeat="yes"><action class="Hear"/></timer>'
    start(task_node(f'<task name="t">{timer}</task>', 'signal="unsynchronized"'))
    harness.skip(hours=2)
    complete("t")
    harness.skip(hours=2)
    assert len(heard) == 2


def test_the_timer_of_a_task_left_behind_takes_a_transition_of_the_tokens_present_node(start, harness, tasks):
    timers = '<timer duedate="1 hour" transition="other"/><timer duedate="2 hours" transition="end"/>'
    run = start(task_node(f'<task name="t">{timers}</task>', 'signal="unsynchronized"'))
    harness.skip(hours=1)
    assert run.waiting_at == ["next"]
    harness.skip(hours=1)
    assert (run.status, list(tasks())) == ("completed", ["t"])


def test_a_task_hears_the_events_of_its_own_timer(start, harness, heard):
    events = on("timer-create", "Hear") + on("timer", "Hear")
    start(task_node(f'<task><timer duedate="1 hour"/>{events}</task><timer duedate="1 hour"/>'))
    harness.skip(hours=1)
    assert heard == ["timer-create a", "timer a"]


@pytest.mark.parametrize(
    ("events", "after_claim", "after_end"),
    [("task-assign, task-end", 0, 0), ("task-start", 1, 1), ("", 1, 2)],
)
def test_cancel_event(start, harness, heard, tasks, complete, events, after_claim, after_end):
    timer = f'<timer duedate="1 hour" repeat="yes" cancel-event="{events}"><action class="Hear"/></timer>'
    start(task_node(f'<task name="t">{timer}</task>'))
    harness.engine.claim(tasks()["t"].id, "ann")
    harness.skip(hours=1)
    assert len(heard) == after_claim
    complete("t")
    harness.skip(hours=1)
    assert len(heard) == after_end


def test_cancelling_the_instance_removes_its_tasks(start, harness, tasks):
    run = start(task_node())
    harness.engine.cancel(run.id)
    assert tasks() == {}
