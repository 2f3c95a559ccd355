import pytest
from support import jpdl, on, state, to

from wakeful import WakefulError


def group(name, *content):
    return f'<super-state name="{name}">{"".join(content)}</super-state>'


def hearing(*events):
    return "".join(on(event, "Hear") for event in events)


BORDERS = hearing("superstate-enter", "superstate-leave")


def test_a_transition_enters_the_first_child_at_every_level(start):
    run = start(jpdl(group("a", group("inner", state("first", "second"), state("second", "/end")))))
    assert run.waiting_at == ["first"]


def test_the_order_of_events_in_one_move(start, heard):
    leaving = hearing("before-signal", "node-leave", "after-signal") + to("/c", "go", '<action class="Hear"/>')
    source = group("a", BORDERS, group("b", BORDERS, f'<state name="here">{leaving}</state>'))
    target = group("c", BORDERS, group("d", BORDERS, state("there", "/end", hearing("node-enter", "before-signal"))))
    run = start(jpdl((source + target).replace("<action", '<action accept-propagated-events="no"')))
    heard.clear()
    run.signal()
    assert heard == [
        "before-signal here",
        "node-leave here",
        "superstate-leave b",
        "superstate-leave a",
        "transition here",
        "superstate-enter c",
        "superstate-enter d",
        "node-enter there",
        "after-signal here",
    ]


def test_after_signal_comes_after_the_end_of_the_process(start, heard):
    run = start(jpdl(state("a", inside=hearing("after-signal")) + hearing("process-end")))
    run.signal()
    assert [entry.split()[0] for entry in heard] == ["process-end", "after-signal"]


def test_a_move_inside_crosses_no_border_but_one_to_the_super_state_itself_does(start, heard):
    run = start(jpdl(group("a", BORDERS, state("x", "y"), state("y", "../end"), to("a", "again"))))
    run.signal()
    assert heard == ["superstate-enter a"]
    run.signal(transition="again")
    assert (run.waiting_at, heard[1:]) == (["x"], ["superstate-leave a", "superstate-enter a"])


def test_events_bubble_outwards_except_to_actions_that_opt_out(start, bind):
    order = []
    bind(Own=lambda ctx: order.append("own"), Group=lambda ctx: order.append("group"))
    bind(Top=lambda ctx: order.append("top"), Deaf=lambda ctx: order.append("deaf"))
    deaf = '<event type="node-enter"><action class="Deaf" accept-propagated-events="off"/></event>'
    inside = state("x", "/end", on("node-enter", "Own"))
    start(jpdl(on("node-enter", "Top") + group("a", deaf, on("node-enter", "Group"), inside)))
    assert order == ["own", "group", "top"]


def test_a_transition_is_heard_by_the_scope_that_holds_both_its_ends(start, heard):
    run = start(jpdl(group("a", hearing("transition"), state("x", "y"), state("y", "../end"))))
    run.signal()
    run.signal()
    assert (run.status, heard) == ("completed", ["transition x"])


@pytest.mark.parametrize(
    ("transition", "reached"),
    [(None, "near"), ("stop", "near"), ("quit", "far"), ("far", "far"), ("x", "x")],
    ids=["default of the super-state", "nearest of a name", "outer", "destination", "the super-state's first child"],
)
def test_a_transition_is_sought_outwards(start, transition, reached):
    inner = group("b", '<state name="x"/>', to("../near", "stop"), to("b", "again"))
    outer = group("a", inner, to("far", "stop"), to("far", "quit"))
    run = start(jpdl(outer + state("near") + state("far")))
    run.signal(transition=transition)
    assert run.path[-1] == reached


def test_an_unknown_transition_is_refused(start):
    run = start(jpdl(group("a", state("x", "/end"), to("end", "quit"))))
    with pytest.raises(WakefulError, match="no transition 'stop'"):
        run.signal(transition="stop")
    assert run.waiting_at == ["x"]


def test_a_fork_and_a_decision_use_only_their_own_transitions(start):
    fork = f'<fork name="f">{to("d")}{to("y")}</fork>'
    decision = '<decision name="d"><transition to="x" condition="#{false}"/><transition to="z"/></decision>'
    run = start(jpdl(group("a", fork, decision, state("x", "y"), state("y", "z"), state("z", "x"), to("end"))))
    assert sorted(run.waiting_at) == ["y", "z"]


def test_namesakes_are_told_apart_by_their_paths(start):
    run = start(jpdl(group("a", state("work", "../b")) + group("b", state("work", "../end"))))
    run.signal("a/work")
    assert run.waiting_at == ["b/work"]
    run.signal("work")
    assert run.status == "completed"


def test_an_end_state_inside_ends_the_token_and_not_the_scope(start):
    run = start(jpdl(group("a", '<end-state name="x"/>', to("next")) + state("next")))
    assert (run.status, run.path[-1]) == ("completed", "x")


def test_a_timer_starts_over_at_each_node_inside(start, harness):
    timer = '<timer duedate="1 hour" transition="idle"/>'
    run = start(jpdl(group("a", timer, state("x", "y"), state("y", "x"), to("end", "idle"))))
    harness.skip(minutes=50)
    run.signal()
    harness.skip(minutes=59)
    assert run.waiting_at == ["y"]
    harness.skip(minutes=1)
    assert run.status == "completed"


def rescued_by(name):
    return f'<exception-handler><action class="{name}"/></exception-handler>'


def test_an_error_bubbles_to_the_scope_that_holds_the_action(start, bind):
    rescues = []
    bind(Fail=lambda ctx: 1 / 0, Group=lambda ctx: rescues.append("group"), Top=lambda ctx: rescues.append("top"))
    way = to("../end", inside='<action class="Fail"/>')
    inside = f'<state name="x">{on("node-enter", "Fail")}{way}</state>'
    run = start(jpdl(rescued_by("Top") + group("a", rescued_by("Group"), inside)))
    run.signal()
    assert (run.status, rescues) == ("completed", ["group", "top"])


def test_an_empty_super_state_parks_the_token_that_is_sent_there(start):
    run = start(jpdl(group("a", to("end"))))
    assert run.status == "suspended"
    assert "has no node to enter" in run.instance.incidents[0].message
