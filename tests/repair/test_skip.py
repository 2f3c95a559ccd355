from contextlib import closing

import pytest
from bpmn.drawing import after, begin, boundary, each, end, flow, node, on, parameters, path, tasks, throw, undone_by
from repair.repairing import events, refused, service
from support import calling, jpdl, only_on, own_connection, sql, state, to
from support import on as listeners

from wakeful import Fault, Process, StateProxy, UnknownTransition
from wakeful.errors import CannotRepair, InstanceEnded

DOWN = ConnectionError("down")
on_one = only_on("sqlite")
"""What a repair means to a model does not depend on the database."""


def broken(ctx):
    raise RuntimeError("broken")


@pytest.mark.parametrize(
    ("answer", "late"), [(DOWN, "stale"), (Fault("NO"), "duplicate"), (lambda c: c.later(), "stale")]
)
def test_a_call_is_passed_over_with_all_that_guards_it(harness, engine, start, url, answer, late):
    calls = harness.stub("pay", answer, retries=0)
    guards = boundary("pay", after("PT1H"), "slow") + boundary("pay", on("message", "one"), "told")
    run = start(begin("pay", "ship"), service("pay"), tasks("ship"), guards)
    engine.skip(run.id, variables={"receipt": "by hand"}, user="ada")
    assert (run.status, run.waiting_at, run.variables) == ("active", ["ship"], {"receipt": "by hand"})
    assert [sql(url, f"SELECT * FROM wakeful_{table}") for table in ("work", "incidents", "subscriptions")] == [[]] * 3
    assert engine.reply(calls[0].reply_token, {"receipt": "late"}) == late
    assert events(run, "skipped") == [("pay", {"user": "ada"})]


@on_one
def test_a_skipped_step_maps_no_outputs_and_is_not_compensated(engine, start):
    pay = service("pay", extensions=parameters(outputs={"receipt": "${1 / nothing.here}"}))
    undo = throw("undo", on("compensate")) + undone_by("pay", "refund") + undone_by("book", "unbook")
    run = start(begin("book", "pay", "undo"), tasks("book"), pay, undo)
    run.complete("book")
    engine.skip(run.id)
    assert run.waiting_at == ["undo", "unbook"]
    engine.skip(run.id)
    assert run.status == "completed" and run.tasks == []


@on_one
@pytest.mark.parametrize(("transition", "next"), [(None, "undo"), ("other", "other")])
def test_of_work_that_is_done_only_the_failed_mapping_is_left_out(engine, start, transition, next):
    pay = service("pay", extensions=parameters(outputs={"receipt": "${1 / nothing.here}"}))
    undo = throw("undo", on("compensate")) + undone_by("pay", "refund")
    run = start(
        begin("pay", "undo"), pay, undo, node("task", "other"), flow("pay", "other", "${false}"), path("other", "undo")
    )
    run.reply("pay", {})
    assert run.status == "suspended"
    engine.skip(run.id, transition=transition, variables={"receipt": 1})
    assert run.passed("pay", next) and run.waiting_at == ["undo", "refund"] and run.variables == {"receipt": 1}
    assert events(run, "skipped")[0][1]["what"] == "mapping"


@on_one
def test_a_gateway_with_no_way_out_takes_the_named_one(engine, start, url):
    ways = flow("g", "a", "${n == 1}") + flow("g", "b", "${n == 2}")
    run = start(begin("g"), node("exclusiveGateway", "g"), ways, tasks("a", "b"), n=3)
    with refused(url, UnknownTransition, "name the transition to take; it has 'a', 'b'"):
        engine.skip(run.id)
    with refused(url, UnknownTransition, "no transition 'c'"):
        engine.skip(run.id, transition="c")
    engine.skip(run.id, "g", transition="b", user="ada")
    assert (run.status, run.waiting_at) == ("active", ["b"])
    assert events(run, "skipped") == [("g", {"transition": "b", "user": "ada"})]


@on_one
def test_a_failed_decision_needs_a_transition_and_a_false_guard_does_not_stop_one(harness, engine, url):
    engine.handler("Broken")(broken)
    guarded = to("c", "guarded", "<condition>#{false}</condition>")
    decision = f'<decision name="a"><handler class="Broken"/>{to("end")}{to("b")}</decision>'
    engine.deploy(jpdl(decision + state("b", inside=guarded) + state("c"), version="3.3"))
    run = harness.start("p")
    with refused(url, UnknownTransition, "name the transition"):
        engine.skip(run.id)
    engine.skip(run.id, transition="b")
    engine.skip(run.id, transition="guarded")
    assert run.waiting_at == ["c"]


@on_one
def test_a_failed_listener_is_left_out_and_the_others_run(harness, engine):
    heard = []
    engine.handler("Broken")(broken)
    engine.handler("Hear")(lambda ctx: heard.append(ctx.event))
    inside = listeners("node-enter", "Broken", "Hear") + listeners("node-leave", "Unbound", "Hear")
    engine.deploy(
        jpdl(listeners("process-start", "Broken") + state("a", inside=inside) + listeners("process-end", "Broken"))
    )
    run = harness.start("p")
    engine.skip(run.id)
    engine.skip(run.id)
    assert (run.status, run.waiting_at, heard) == ("active", ["a"], ["node-enter"])
    engine.skip(run.id)
    assert [wait.handler for wait in run.instance.waits] == ["Unbound"]
    engine.skip(run.id)
    assert (run.status, heard) == ("suspended", ["node-enter", "node-leave"])
    engine.skip(run.id)
    assert run.status == "completed"
    assert [detail.get("what") for _, detail in events(run, "skipped")] == [
        "action",
        "action",
        None,
        "action",
        "action",
    ]


@on_one
@pytest.mark.parametrize("hook", ["on_perform_call", "on_handle_results"])
def test_a_state_proxy_that_fails_is_the_step_itself(harness, engine, hook):
    hooks = {"on_perform_call": lambda self, ctx: ctx.call("pay"), hook: lambda self, ctx, *_: broken(ctx)}
    engine.handler("Pay")(type("Pay", (StateProxy,), hooks))
    harness.stub("pay")
    engine.deploy(jpdl(state("a", inside=listeners("node-enter", "Pay") + listeners("node-leave", "Pay"))))
    run = harness.start("p")
    assert run.status == "suspended"
    engine.skip(run.id)
    assert run.status == "completed"


def test_one_run_of_a_large_loop_gives_its_result_by_hand(harness, engine, url):
    process = Process("p")
    with process.for_each("n", "numbers", parallel=True, collect="inverse", into="inverses"):
        process.call("invert", send={"n": "n"}, result="inverse")
    harness.stub("invert", lambda call: 100 // call.variables["n"], retries=0)
    engine.deploy(process)
    run = harness.start("p", {"numbers": [0, *[50] * 80, 0]})
    with refused(url, CannotRepair, "could mean 'invert'"):
        engine.skip(run.id)
    first = run.instance.incidents[0].id
    engine.skip(run.id, wait=first, variables={"inverse": -1})
    engine.skip(run.id, variables={"inverse": -2})
    assert run.variables["inverses"] == [-1, *[2] * 80, -2]
    assert run.status == "completed" and sql(url, "SELECT * FROM wakeful_parts") == []


@on_one
def test_a_skipped_run_is_not_compensated_and_takes_no_transition(engine, start, url):
    loop = each('isSequential="true"', "<loopCardinality>2</loopCardinality>")
    run = start(
        begin("a", "undo"), node("userTask", "a", loop), throw("undo", on("compensate")), undone_by("a", "back")
    )
    with refused(url, CannotRepair, "one run of the loop"):
        engine.skip(run.id, transition="undo")
    engine.skip(run.id)
    run.complete("a")
    assert run.waiting_at == ["undo", "back"]


@on_one
def test_a_loop_whose_list_is_bad_is_skipped_whole(engine, start):
    run = start(begin("a", "b"), node("userTask", "a", each('camunda:collection="${items}"')), tasks("b"), items=7)
    engine.skip(run.id)
    assert run.waiting_at == ["b"]


def test_a_sub_process_ends_with_all_inside(harness, engine, start):
    inside = begin("fork", start="in") + node("parallelGateway", "fork") + path("fork", "x") + path("fork", "y")
    run = start(begin("sub", "b"), node("subProcess", "sub", inside, tasks("x"), service("y")), tasks("b"))
    run.fault("y", "NO")
    engine.skip(run.id, "sub")
    assert (run.status, run.waiting_at, [task.element for task in run.tasks]) == ("active", ["b"], ["b"])


@on_one
def test_among_branches_it_takes_the_failed_one_and_never_a_join(engine, start, url):
    ways = "".join(path("fork", each, "join") for each in "abc")
    gateways = node("parallelGateway", "fork") + node("parallelGateway", "join")
    run = start(begin("fork"), gateways, ways, tasks("a", "c"), service("b"))
    with refused(url, CannotRepair, "could mean 'a' .*'b' .*'c'"):
        engine.skip(run.id)
    run.fault("b", "NO")
    engine.skip(run.id)
    assert run.waiting_at == ["a", "c"]
    with refused(url, CannotRepair, "waits for other tokens"):
        engine.skip(run.id, "join")


@on_one
def test_tasks_are_cancelled_even_if_they_block_or_would_be_kept(harness, engine):
    engine.deploy(
        jpdl(f'<task-node name="a"><task name="t" blocking="true"/><task name="u"/>{to("b")}</task-node>{state("b")}')
    )
    run = harness.start("p")
    engine.skip(run.id)
    assert (run.waiting_at, run.tasks) == (["b"], [])


@on_one
def test_an_error_that_nothing_catches_ends_its_token(engine, start):
    run = start(begin("oops"), end("oops", on("error", "one")))
    engine.skip(run.id)
    assert run.status == "completed"


def test_a_called_instance_is_cancelled_only_if_its_wait_is_named(harness, engine, url):
    parent = Process("parent")
    parent.call_process("p", id="sub")
    harness.stub("pay", DOWN, retries=0)
    engine.deploy(parent, calling("pay"))
    run = harness.start("parent")
    with refused(url, CannotRepair, f"waits for the instance {run.children[0].id}"):
        engine.skip(run.id)
    engine.skip(run.id, "sub")
    assert (run.status, run.children[0].status) == ("completed", "cancelled")
    assert sql(url, "SELECT * FROM wakeful_incidents") == []


def test_a_failed_one_way_call_is_dropped_even_after_the_end(harness, engine, url):
    process = Process("p")
    process.notify("mail")
    process.notify("sms")
    for name in ("mail", "sms"):
        harness.stub(name, DOWN, retries=0)
    engine.deploy(process)
    run = harness.start("p")
    with refused(url, CannotRepair, "could mean 'mail' .*'sms'"):
        engine.skip(run.id)
    with refused(url, CannotRepair, "holds up no token"):
        engine.skip(run.id, wait=run.instance.incidents[0].id, variables={"n": 1})
    engine.skip(run.id, "sms", user="ada")
    engine.skip(run.id, user="ada")
    assert run.instance.incidents == sql(url, "SELECT * FROM wakeful_work") == []
    assert events(run, "skipped") == [(name, {"what": "one-way call", "user": "ada"}) for name in ("sms", "mail")]
    with refused(url, InstanceEnded, "completed"):
        engine.skip(run.id)


def test_a_repeat_with_the_same_key_skips_nothing_more(engine, start):
    run = start(begin("a", "b"), tasks("a", "b"))
    for _ in range(2):
        engine.skip(run.id, idempotency_key="ticket-7")
    assert run.waiting_at == ["b"]


def test_from_a_transaction_it_skips_the_wait_that_it_saw_or_nothing(engine, start, url):
    run = start(begin("a", "b", "c"), tasks("a", "b", "c"))
    with closing(own_connection(url)) as db:
        engine.skip(run.id, connection=db)
        db.rollback()
        engine.skip(run.id, user="ada", connection=db)
        engine.skip(run.id, user="bob", connection=db)
        db.commit()
    engine.run_until_idle()
    assert run.waiting_at == ["b"]
    assert events(run, "skipped") == [("a", {"user": "ada"})]
    assert [detail["answer"] for _, detail in events(run, "stale")] == ["skip"]
