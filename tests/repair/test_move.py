from contextlib import closing

import pytest
from bpmn.drawing import after, begin, boundary, each, event_scope, node, on, path, tasks, throw, undone_by
from repair.repairing import events, refused, service
from support import jpdl, only_on, own_connection, sql, state, to
from support import on as listeners

from wakeful import InvalidArgument, Process
from wakeful.errors import CannotRepair

on_one = only_on("sqlite")

PARALLEL = (
    begin("before", "fork", "a1", "a2", "join", "after") + path("fork", "b", "join"),
    node("parallelGateway", "fork") + node("parallelGateway", "join"),
    tasks("before", "a1", "a2", "b", "after"),
)
FORKED = jpdl(
    state("a", "fork")
    + f'<fork name="fork">{to("x1")}{to("y")}</fork><join name="join">{to("z")}</join>'
    + "".join(state(*pair) for pair in (("x1", "x2"), ("x2", "join"), ("z", "end")))
    + f'<task-node name="y"><task name="t"/>{to("join")}</task-node>'
)


def test_a_parked_token_goes_back_and_leaves_nothing_behind(harness, engine, start, url):
    calls = harness.stub("pay", ConnectionError(), None, retries=0)
    run = start(begin("check", "pay"), tasks("check"), service("pay"), boundary("pay", after("PT1H"), "slow"))
    run.complete("check")
    engine.move(run.id, "check", variables={"again": True}, user="ada")
    assert (run.status, run.waiting_at, sql(url, "SELECT * FROM wakeful_work")) == ("active", ["check"], [])
    assert engine.reply(calls[0].reply_token) == "stale"
    assert events(run, "moved") == [("pay", {"to": "check", "user": "ada"})]
    run.complete("check")
    assert run.status == "completed" and calls[1].variables == {"again": True}


@on_one
def test_entering_the_same_element_sets_its_timers_anew(harness, engine, start):
    run = start(begin("a"), tasks("a"), boundary("a", after("PT2H"), "slow"))
    harness.skip(hours=1)
    engine.move(run.id, "a")
    harness.skip(minutes=90)
    assert run.waiting_at == ["a"] and len(run.tasks) == 1
    harness.skip(minutes=30)
    assert run.waiting_at == ["slow"]


@on_one
def test_listeners_run_once_and_one_that_has_failed_does_not_hold_it_back(harness, engine):
    heard = []
    engine.handler("Hear")(lambda ctx: heard.append(f"{ctx.event} {ctx.element}"))
    engine.handler("Broken")(lambda ctx: 1 / 0)
    both = listeners("node-enter", "Hear") + listeners("node-leave", "Hear")
    engine.deploy(jpdl(state("a", inside=both) + state("b", inside=both + listeners("node-leave", "Broken"))))
    run = harness.start("p")
    engine.move(run.id, "b")
    run.signal()
    assert run.status == "suspended"
    engine.move(run.id, "end")
    assert run.status == "completed"
    assert heard == ["node-enter a", "node-leave a", "node-enter b", "node-leave b"]


@on_one
def test_it_breaks_out_of_an_endless_loop(connect):
    process = Process("p")
    with process.loop("true"):
        process.set("n", 1)
    process.wait("after")
    engine = connect(loop_limit=50)
    engine.deploy(process)
    id = engine.start("p")
    with pytest.raises(CannotRepair, match="no step is left to skip"):
        engine.skip(id)
    engine.move(id, "after")
    assert engine.instance(id).status == "active"


@on_one
def test_no_join_is_left_to_wait_for_ever(engine, start, url):
    run = start(*PARALLEL)
    with refused(url, CannotRepair, "the join 'join' would wait for ever; choose another"):
        engine.move(run.id, "a2")
    run.complete("before")
    for target in ("after", "before"):
        with refused(url, CannotRepair, "the join 'join' would wait for ever; end the others"):
            engine.move(run.id, target, at="a1")
    with refused(url, CannotRepair, "would wait for ever"):
        engine.move(run.id, "a2", at="a1", end_others=True)
    engine.move(run.id, "a2", at="a1")
    engine.move(run.id, "join", at="b")
    run.complete("a2")
    assert [wait.element for wait in run.instance.waits] == ["after"]


@on_one
def test_it_frees_the_tokens_at_a_join_that_can_never_fire(engine, start):
    gateways = node("parallelGateway", "fork") + node("parallelGateway", "join")
    ways = "".join(path("fork", each, "join") for each in "ab") + path("never", "join", "after")
    run = start(begin("fork"), gateways, ways, node("task", "a"), node("task", "b"), tasks("never", "after"))
    assert [wait.element for wait in run.instance.waits] == ["join", "join"]
    engine.move(run.id, "after", at="join", end_others=True)
    assert [wait.element for wait in run.instance.waits] == ["after"]


@pytest.mark.parametrize("target", ["before", "after"])
def test_one_token_goes_on_for_all_branches(engine, start, target):
    run = start(*PARALLEL)
    run.complete("before")
    engine.move(run.id, target, at="b", end_others=True)
    assert [wait.element for wait in run.instance.waits] == [task.element for task in run.tasks] == [target]


@on_one
@pytest.mark.parametrize("target", ["a", "z"])
def test_a_branch_of_a_fork_moves_within_it_or_takes_its_parent_along(harness, engine, url, target):
    engine.deploy(FORKED)
    run = harness.start("p")
    run.signal()
    engine.move(run.id, "x2", at="x1")
    assert run.waiting_at == ["y", "x2"]
    with refused(url, CannotRepair, "must leave 'fork', which has other branches"):
        engine.move(run.id, target, at="y")
    engine.move(run.id, target, at="x2", end_others=True)
    assert (run.waiting_at, run.tasks) == ([target], [])
    while run.waiting_at:
        run.signal(run.waiting_at[0])
    assert run.status == "completed" and run.path.count("z") == 1


@on_one
@pytest.mark.parametrize("target", ["x2", "y", "join"])
def test_a_token_gets_into_a_branch_only_by_its_fork(harness, engine, url, target):
    engine.deploy(FORKED)
    run = harness.start("p")
    with refused(url, CannotRepair, f"'{target}' lies in a branch of 'fork'"):
        engine.move(run.id, target)
    engine.move(run.id, "fork")
    assert (run.status, run.waiting_at) == ("active", ["x1", "y"])


@on_one
def test_a_branch_does_not_get_into_a_fork_within_it(harness, engine, url):
    outer = f'<fork name="outer">{to("first")}{to("b")}</fork><join name="all">{to("end")}</join>'
    inner = f'<fork name="inner">{to("x")}{to("y")}</fork><join name="both">{to("c")}</join>'
    pairs = ("x", "both"), ("y", "both"), ("c", "all"), ("b", "all")
    engine.deploy(
        jpdl(state("a", "outer") + state("first", "inner") + outer + inner + "".join(state(*pair) for pair in pairs))
    )
    run = harness.start("p")
    run.signal()
    with refused(url, CannotRepair, "'x' lies in a branch of 'inner'"):
        engine.move(run.id, "x", at="first", end_others=True)
    engine.move(run.id, "inner", at="first")
    assert sorted(run.waiting_at) == ["b", "x", "y"]


@on_one
def test_it_moves_to_before_a_fork_that_a_handler_makes(harness, engine):
    engine.handler("Each")(lambda context: context.fork([1, 2], "i"))
    fork = f'<node name="each"><action class="Each"/>{to("review")}</node><join name="join">{to("end")}</join>'
    engine.deploy(jpdl(state("a", "b") + state("b", "each") + fork + state("review", "join")))
    run = harness.start("p")
    engine.move(run.id, "b")
    run.signal()
    assert run.waiting_at == ["review", "review"]


@on_one
@pytest.mark.parametrize("target", ["review", "join"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_it_does_not_move_into_a_branch_that_a_handler_makes(harness, engine, url, target, is_nested):
    engine.handler("Each")(lambda context: context.fork([1, 2], "i"))
    last = "all" if is_nested else "end"
    nodes = f'<node name="each"><action class="Each"/>{to("review")}</node><join name="join">{to(last)}</join>'
    nodes += state("b", "each") + state("review", "join")
    outer = f'<fork name="outer">{to("b")}{to("c")}</fork><join name="all">{to("end")}</join>' + state("c", "all")
    engine.deploy(jpdl(state("a", "outer" if is_nested else "b") + nodes + outer * is_nested))
    run = harness.start("p")
    run.signal()
    with refused(url, CannotRepair, f"'{target}' lies in a branch of a fork that a handler makes"):
        engine.move(run.id, target, at="b")
    engine.move(run.id, "each", at="b")
    engine.move(run.id, target, wait=next(wait.id for wait in run.instance.waits if wait.element == "review"))
    while run.waiting_at:
        run.signal(run.waiting_at[0])
    assert run.status == "completed"


@on_one
def test_a_join_that_it_could_run_into_anyway_is_no_reason_to_refuse(harness, engine):
    engine.handler("Each")(lambda context: context.leave())
    nodes = f'<node name="each"><action class="Each"/>{to("b")}</node><join name="join">{to("end")}</join>'
    engine.deploy(
        jpdl(state("a", "each") + nodes + state("b", "c") + f'<state name="c">{to("end")}{to("join")}</state>')
    )
    run = harness.start("p")
    run.signal()
    engine.move(run.id, "c")
    assert run.waiting_at == ["c"]


@on_one
def test_it_moves_within_a_sub_process_and_out_but_not_in(engine, start, url):
    sub = node("subProcess", "sub", begin("x", "y", start="in"), tasks("x", "y"))
    others = boundary("sub", after("PT1H"), "slow"), event_scope(on("message", "one"), "told"), undone_by("a", "back")
    run = start(begin("a", "sub", "b"), tasks("a", "b"), sub, *others)
    for error, text, target in (
        (CannotRepair, "'y' lies inside 'sub'", "y"),
        (CannotRepair, "only its event", "for-told"),
        (CannotRepair, "only compensation", "back"),
        (InvalidArgument, "version 1 of 'p' has no element 'nowhere'", "nowhere"),
    ):
        with refused(url, error, text):
            engine.move(run.id, target)
    engine.move(run.id, "sub")
    engine.move(run.id, "y")
    assert [(wait.element, len(wait.timers)) for wait in run.instance.waits] == [("y", 1)]
    engine.move(run.id, "b")
    assert [(wait.element, len(wait.timers)) for wait in run.instance.waits] == [("b", 0)]


def test_a_run_starts_over_alone_or_ends_its_loop(engine, start, url):
    loop = each("", "<loopCardinality>70</loopCardinality>")
    run = start(begin("a", "b"), service("a", loop), tasks("b"))
    first = run.instance.waits[0]
    engine.move(run.id, "a", wait=first.id)
    assert len(run.waiting_at) == 70 and engine.reply(first.reply_token) == "stale"
    with refused(url, CannotRepair, "must leave 'a', which has other branches or runs"):
        engine.move(run.id, "b", wait=run.instance.waits[0].id)
    with refused(url, CannotRepair, "and 65 more"):
        engine.move(run.id, "b", at="a")
    engine.move(run.id, "b", at="a", end_others=True)
    assert run.waiting_at == ["b"]
    assert sql(url, "SELECT * FROM wakeful_work") == sql(url, "SELECT * FROM wakeful_parts") == []


@on_one
def test_what_was_done_is_still_compensated_and_a_handler_stays_one(engine, start, url):
    run = start(
        begin("a", "b", "c", "undo"), tasks("a", "b", "c"), throw("undo", on("compensate")), undone_by("a", "back")
    )
    run.complete("a")
    engine.move(run.id, "undo")
    assert run.waiting_at == ["undo", "back"]
    with refused(url, CannotRepair, "cannot leave the compensation 'back'"):
        engine.move(run.id, "c")


def test_from_a_transaction(engine, start, url):
    run = start(begin("a", "b", "c"), tasks("a", "b", "c"))
    with closing(own_connection(url)) as db:
        with pytest.raises(InvalidArgument):
            engine.move(run.id, "nowhere", connection=db)
        engine.move(run.id, "c", user="ada", idempotency_key="k", connection=db)
        db.commit()
    engine.move(run.id, "b", idempotency_key="k")
    engine.run_until_idle()
    assert run.waiting_at == ["c"] and events(run, "moved") == [("a", {"to": "c", "user": "ada"})]
