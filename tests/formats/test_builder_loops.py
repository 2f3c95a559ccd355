"""What the runs of a for_each see of one another, and what is left when they are stopped."""

from datetime import timedelta
from itertools import accumulate, permutations
from uuid import uuid4

import pytest

from wakeful import Fault, ModelError, Process

SEATS = {"seats": ["a", "b", "c"]}


@pytest.fixture
def order():
    return Process("order")


def create(call):
    if call.variables["seat"] == "bad":
        raise Fault("NO_SEAT")
    return f"account-{call.variables['seat']}"


def started(harness, process, variables=SEATS):
    harness.engine.deploy(process)
    return harness.start(process, variables)


def sent(calls, *names):
    return sorted(tuple(call.variables[name] for name in names) for call in calls)


@pytest.mark.parametrize("known", [{}, {"account": "old", "note": "old"}])
@pytest.mark.parametrize("padding", ["", "x" * 3_000])
def test_a_parallel_run_reads_its_own_writes_and_shares_them_at_its_end(harness, order, known, padding):
    with order.for_each("seat", "seats", parallel=True):
        with order.scope("inner"), order.parallel():
            with order.branch():
                order.call(create, result="account")
            with order.branch():
                order.set("note", "#{seat}#{padding}")
        order.sleep("#{3 - loopCounter} minutes")
        order.notify("mail")
    order.wait("after")
    before = SEATS | known | {"padding": padding}
    run = started(harness, order, before)
    mails = harness.stub("mail")
    assert run.variables == before
    harness.skip(minutes=3)
    assert sent(mails, "seat", "account", "note") == [(seat, f"account-{seat}", seat + padding) for seat in "abc"]
    assert run.variables == before | {"account": "account-a", "note": "a" + padding}


@pytest.mark.parametrize("parallel", [False, True])
def test_an_inner_loop_shares_with_its_own_outer_run(harness, order, parallel):
    with order.for_each("seat", "seats", parallel=True, collect="found", into="all"):
        with order.for_each("n", "numbers", parallel=parallel, collect="part", into="parts"):
            order.set("part", "#{seat}#{n}")
            order.set("last", "seat")
        order.sleep("1 minute")
        order.set("found", "#{last}:#{parts[0]}#{parts[1]}")
    run = started(harness, order, SEATS | {"numbers": [1, 2]})
    harness.skip(minutes=1)
    assert run.variables["all"] == ["a:a1a2", "b:b1b2", "c:c1c2"]


PRICES = {"prices": [5, 30, 200], "total": 1_000}


@pytest.mark.parametrize("parallel", [True, 2, 1])
@pytest.mark.parametrize("steps", ["+w", "w+", "+w+w", "++w+"])
def test_a_total_counts_every_update_of_every_run(harness, order, parallel, steps):
    with order.for_each("price", "prices", parallel=parallel):
        for each in steps:
            order.set("total", "total + price") if each == "+" else order.sleep("#{3 - loopCounter} minutes")
    run = started(harness, order, PRICES)
    harness.skip(hours=1)
    assert run.variables == PRICES | {"total": 1_000 + 235 * steps.count("+")}


@pytest.mark.parametrize("parallel", [True, 2, False])
@pytest.mark.parametrize("prices", [list(each) for each in permutations([5, 30, 200])])
@pytest.mark.parametrize("known", [{}, {"best": 1, "where": None}])
@pytest.mark.parametrize("names", [("best", "where"), ("where", "best")])
def test_a_maximum_and_what_is_set_beside_it_count_every_run(harness, order, parallel, prices, known, names):
    with order.for_each("price", "prices", parallel=parallel):
        with order.when("empty best || price > best"):
            for name in names:
                order.set(name, {"best": "price", "where": "loopCounter"}[name])
            order.set("records", "records + 1")
        order.sleep("#{price < 100 ? 2 : 1} minutes")
    run = started(harness, order, {"prices": prices, "records": 0} | known)
    harness.skip(hours=1)
    records = len(set(accumulate(prices, max)))
    assert run.variables == {"prices": prices, "best": 200, "where": prices.index(200), "records": records}


@pytest.mark.parametrize("inner", [False, True])
def test_a_maximum_counts_the_runs_of_inner_loops(harness, order, inner):
    with order.for_each("row", "rows", parallel=True):
        with order.for_each("price", "row", parallel=inner):
            order.sleep("1 minute")
            with order.when("price <= best"):
                order.sleep("1 second")
            with order.otherwise():
                order.set("best", "price")
                order.set("winner", "row")
        order.sleep("#{3 - loopCounter} minutes")
    run = started(harness, order, {"rows": [[5, 7], [9, 1]], "best": 0})
    harness.skip(hours=1)
    assert (run.variables["best"], run.variables["winner"]) == (9, [9, 1])


@pytest.mark.parametrize("inner", [True, 2, False])
def test_what_is_set_beside_the_maximum_of_a_row_stays_in_that_row(harness, order, inner):
    with order.for_each("row", "rows", parallel=True, collect="line", into="lines"):
        order.set("best", 0)
        with order.for_each("price", "row", parallel=inner):
            with order.when("price > best"):
                order.set("best", "price")
                order.set("where", "loopCounter")
            order.sleep("1 minute")
        order.set("line", "#{best} at #{where}")
    run = started(harness, order, {"rows": [[200, 5, 30], [1, 2, 3]]})
    harness.skip(hours=1)
    assert run.variables["lines"] == ["200 at 0", "3 at 2"]


@pytest.mark.parametrize("leave", [Process.end_scope, lambda order: order.goto("rest")])
def test_a_maximum_counts_every_run_if_the_others_leave_early(harness, order, leave):
    with order.for_each("price", "prices", parallel=True):
        with order.when("price <= best"):
            leave(order)
        order.set("best", "price")
        order.sleep("#{price > 100 ? 1 : 2} minutes", id="rest")
    run = started(harness, order, {"prices": [5, 200, 30], "best": 0})
    harness.skip(hours=1)
    assert run.variables["best"] == 200


@pytest.mark.parametrize("parallel", [True, 2, False])
def test_runs_that_loop_on_a_stock_take_no_more_than_there_is(harness, order, parallel):
    with order.for_each("seat", "seats", parallel=parallel):
        order.set("taken", 0)
        with order.loop("stock > 0 && taken < 2"):
            order.set("stock", "stock - 1")
            order.set("taken", "taken + 1")
            order.sleep("1 minute")
        order.notify("mail")
    run = started(harness, order, SEATS | {"stock": 5})
    mails = harness.stub("mail")
    harness.skip(hours=1)
    assert (run.variables["stock"], sent(mails, "taken")) == (0, [(1,), (2,), (2,)])


def test_a_run_reads_what_it_has_set_beside_a_tested_variable(harness, order):
    with order.for_each("price", "prices", parallel=True), order.when("price > best"):
        order.set("best", "price")
        order.set("mine", "price")
        order.sleep("1 minute")
        order.notify("mail")
    started(harness, order, {"prices": [5, 30, 200], "best": 0})
    mails = harness.stub("mail")
    harness.skip(hours=1)
    assert sent(mails, "price", "mine") == [(5, 5), (30, 30), (200, 200)]


@pytest.mark.parametrize(("first", "condition"), [("fee", "fee > 10"), ("other", "line.fee > 10")])
def test_a_test_of_a_runs_own_value_or_of_a_member_shares_nothing(harness, order, first, condition):
    with order.for_each("line", "lines", parallel=True):
        order.set(first, "line.fee")
        with order.when(condition):
            order.set("fee", "line.fee / 2")
        order.sleep("1 minute")
        order.notify("mail")
    run = started(harness, order, {"lines": [{"fee": 20}, {"fee": 40}]})
    mails = harness.stub("mail")
    assert "fee" not in run.variables
    harness.skip(hours=1)
    assert sent(mails, "fee") == [(10,), (20,)]


def is_better(ctx):
    return ctx.variables["price"] > ctx.variables.get("best", 0)


def is_worse(ctx):
    return not is_better(ctx)


def set_best(ctx):
    ctx.variables["best"] = ctx.variables["price"]


def set_where(ctx):
    ctx.variables["where"] = ctx.variables["loopCounter"]


def count(ctx):
    ctx.variables["records"] += 1


def set_all(ctx):
    for each in (set_where, set_best, count):
        each(ctx)


BEST, WHERE, COUNT = ("best", "price"), ("where", "loopCounter"), ("records", "records + 1")


@pytest.mark.parametrize("parallel", [True, 2])
@pytest.mark.parametrize("prices", [[5, 200, 30], [5, 30, 200]])
@pytest.mark.parametrize("known", [{}, {"best": 1, "where": None}])
@pytest.mark.parametrize("condition", [is_better, "empty best || price > best"])
@pytest.mark.parametrize(
    "steps",
    [
        [WHERE, BEST, COUNT],
        [set_all],
        [set_best, set_where, count],
        [count, set_where, set_best],
        [WHERE, set_best, COUNT],
        [set_where, BEST, count],
    ],
)
def test_a_maximum_in_python_counts_every_run(harness, order, parallel, prices, known, condition, steps):
    with order.for_each("price", "prices", parallel=parallel):
        with order.when(condition):
            for each in steps:
                order.run(each) if callable(each) else order.set(*each)
        order.sleep("#{price < 100 ? 2 : 1} minutes")
        order.notify("mail")
    run = started(harness, order, {"prices": prices, "records": 0} | known)
    mails = harness.stub("mail")
    harness.skip(hours=1)
    records = len(set(accumulate(prices, max)))
    assert run.variables == {"prices": prices, "best": 200, "where": prices.index(200), "records": records}
    assert {(5, 0), (200, prices.index(200))} <= set(sent(mails, "price", "where"))


@pytest.mark.parametrize("inner", [True, False])
def test_a_maximum_in_python_stays_in_its_row(harness, order, inner):
    with order.for_each("row", "rows", parallel=True, collect="line", into="lines"):
        order.set("best", 0)
        with order.for_each("price", "row", parallel=inner):
            with order.when(is_better):
                order.run(set_where)
                order.run(set_best)
            order.sleep("#{3 - loopCounter} minutes")
        order.set("line", "#{best} at #{where}")
    run = started(harness, order, {"rows": [[5, 200, 30], [1, 2, 3]]})
    harness.skip(hours=1)
    assert run.variables["lines"] == ["200 at 1", "3 at 2"]


def test_what_a_function_has_tested_outlasts_a_wait_and_an_early_exit(harness, order):
    with order.for_each("price", "prices", parallel=True):
        order.sleep("#{loopCounter + 1} minutes")
        with order.when(is_worse):
            order.end_scope()
        order.run(set_where)
        order.sleep("1 second")
        order.run(set_best)
        order.sleep("#{price > 100 ? 10 : 20} minutes")
    run = started(harness, order, {"prices": [5, 200, 30]})
    harness.skip(hours=1)
    assert (run.variables["best"], run.variables["where"]) == (200, 1)


def is_over_limit(ctx):
    return ctx.variables["price"] > ctx.variables["limit"]


def is_over_limit_in_a_copy(ctx):
    given = dict(ctx.variables)
    return given["price"] > given["limit"]


@pytest.mark.parametrize("condition", ["price > limit", is_over_limit, is_over_limit_in_a_copy])
def test_a_block_that_writes_no_tested_variable_shares_nothing(harness, order, condition):
    with order.for_each("price", "prices", parallel=True):
        with order.when(condition):
            order.run(set_where)
            order.set("best", "price")
        order.sleep("1 minute")
        order.notify("mail")
    before = {"prices": [30, 200, 5], "limit": 10, "where": -1, "best": 0}
    run = started(harness, order, before)
    mails = harness.stub("mail")
    assert run.variables == before
    harness.skip(hours=1)
    assert {(30, 30, 0), (200, 200, 1)} <= set(sent(mails, "price", "best", "where"))


def test_a_run_sees_only_its_own_updates_until_one_ends(harness, order):
    with order.for_each("price", "prices", parallel=True):
        for _ in range(2):
            order.set("total", "total + price")
            order.sleep("1 minute")
        order.call("check")
    run = started(harness, order, PRICES)
    checks = harness.stub("check", lambda call: call.later())
    harness.skip(hours=1)
    assert (sent(checks, "total"), run.variables) == ([(1_010,), (1_060,), (1_400,)], PRICES)


@pytest.mark.parametrize("padding", ["", "x" * 3_000])
def test_a_handlers_updates_add_up_whatever_they_do(harness, order, padding):
    def note(ctx):
        given, price = ctx.variables, ctx.variables["price"]
        given["n"] = given.get("n", 0) + 1
        given["least"] = min(given["least"], price)
        given["by_price"][str(price)] = padding
        given.setdefault("ids", []).append(id := uuid4())
        ctx.notify("audit", {"id": id})

    with order.for_each("price", "prices", parallel=True):
        order.run(note)
        order.wait("confirm")
    run = started(harness, order, PRICES | {"least": 100, "by_price": {}})
    audits = harness.stub("audit")
    for _ in range(3):
        run.signal("confirm")
    found = run.variables
    assert (found["n"], found["least"], found["by_price"]) == (3, 5, dict.fromkeys(("5", "30", "200"), padding))
    assert sorted((id,) for id in found["ids"]) == sent(audits, "id")
    assert len(audits) == 3


def test_an_update_that_cannot_be_repeated_opens_an_incident(harness, order):
    def note(ctx):
        ctx.variables["ids"][uuid4().hex] = ctx.variables["price"]

    with order.for_each("price", "prices", parallel=2):
        order.run(note)
        order.wait("confirm")
    (incident,) = started(harness, order, PRICES | {"ids": {}}).instance.incidents
    assert "parallel runs update 'ids' together" in incident.cause


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True, 2])
def test_totals_add_up_through_nested_loops(harness, order, outer, inner):
    with order.for_each("factor", "factors", parallel=outer, collect="part", into="parts"):
        order.set("part", 0)
        with order.for_each("price", "prices", parallel=inner):
            order.set("total", "total + factor * price")
            order.set("part", "part + factor * price")
            order.sleep("#{factor * price} seconds")
        order.set("total", "total + 1")
        order.sleep("1 second")
    run = started(harness, order, PRICES | {"factors": [1, 10]})
    harness.skip(hours=1)
    assert (run.variables["total"], run.variables["parts"]) == (1_000 + 11 * 235 + 2, [235, 2_350])


def test_a_total_takes_the_updates_of_other_branches_and_of_stopped_runs(harness, order):
    with order.scope("all") as scope, order.parallel():
        for _ in range(2):
            with order.branch(), order.for_each("price", "prices", parallel=True):
                order.set("total", "total + price")
                order.wait(f"never-{_}")
        with order.branch():
            order.sleep("1 minute")
            order.set("total", "total * 2")
    with scope.on_timeout(timedelta(hours=1)):
        order.set("owed", "total")
    run = started(harness, order, PRICES)
    harness.skip(hours=1)
    assert run.variables["owed"] == (1_000 + 2 * 235) * 2


def test_a_variable_that_a_run_has_set_outright_is_no_total(harness, order):
    with order.for_each("price", "prices", parallel=True):
        order.set("total", "price")
        order.set("total", "total + 1")
        order.sleep("#{3 - loopCounter} minutes")
    run = started(harness, order, PRICES)
    harness.skip(hours=1)
    assert run.variables["total"] == 6


def test_a_correction_of_a_total_overrules_the_updates_before_it(harness, order):
    with order.for_each("price", "prices", parallel=2):
        order.set("total", "total + price")
        order.wait("confirm")
    run = started(harness, order, PRICES)
    run.set({"total": 0})
    for _ in range(3):
        run.signal("confirm")
    assert run.variables["total"] == 200


def test_a_write_of_the_shared_value_is_still_the_runs_own(harness, order):
    def choose(ctx):
        ctx.variables["plan"] = "gold" if ctx.variables["seat"] == "c" else ctx.variables["plan"]

    with order.for_each("seat", "seats", parallel=True, collect="seen", into="plans"):
        order.run(choose)
        order.sleep("#{3 - loopCounter} minutes")
        order.set("seen", "plan")
    run = started(harness, order, SEATS | {"plan": "basic"})
    harness.skip(minutes=3)
    assert run.variables["plans"] == ["basic", "basic", "gold"]


def test_a_variable_that_a_run_deletes_is_gone(harness, order):
    def forget(ctx):
        del ctx.variables["draft"], ctx.variables["seat"]

    with order.for_each("seat", "seats", parallel=True):
        order.set("draft", "seat")
        order.run(forget)
    assert started(harness, order, SEATS | {"draft": "old", "seat": "kept"}).variables == SEATS | {"seat": "kept"}


@pytest.mark.parametrize("limit", [1, 5])
def test_a_number_caps_the_runs_under_way(harness, order, limit):
    with order.for_each("n", "numbers", parallel=limit, collect="square", into="squares"):
        order.wait("work")
        order.set("square", "n * n")
    run = started(harness, order, {"numbers": list(range(12))})
    for left in range(12, 0, -1):
        assert len(run.waiting_at) == min(limit, left)
        run.signal("work")
    assert run.variables["squares"] == [n * n for n in range(12)]


@pytest.mark.parametrize("parallel", [0, -1, 2.5, "5", None, 10**30])
def test_a_cap_that_is_no_count_is_refused(order, parallel):
    with pytest.raises(ModelError, match="parallel must be"):
        order.for_each("seat", "seats", parallel=parallel)


@pytest.mark.parametrize("parallel", [False, 1])
@pytest.mark.parametrize("guarded", ["loop", "scope"])
def test_a_fault_block_sees_what_was_collected(harness, order, parallel, guarded):
    with (
        order.scope("around") as scope,
        order.for_each("seat", "seats", parallel=parallel, collect="account", into="accounts") as loop,
    ):
        order.call(create, result="account")
    with (loop if guarded == "loop" else scope).on_fault():
        order.wait("undo")
    run = started(harness, order, {"seats": ["a", "b", "bad", "d"]})
    assert (run.waiting_at, run.variables["accounts"]) == (["undo"], ["account-a", "account-b", None, None])


@pytest.mark.parametrize("interrupting", [False, True])
def test_a_timeout_block_sees_what_was_collected(harness, order, interrupting):
    with order.for_each("seat", "seats", parallel=True, collect="account", into="accounts") as loop:
        order.sleep("#{3 - loopCounter} hours")
        order.call(create, result="account")
    with loop.on_timeout(timedelta(minutes=90), interrupting=interrupting):
        order.set("seen", "accounts")
    run = started(harness, order)
    harness.skip(hours=3)
    assert run.variables["seen"] == [None, None, "account-c"]
    assert (None in run.variables["accounts"]) == interrupting


@pytest.mark.parametrize("way", ["fail", "end"])
def test_the_writes_of_the_run_that_stops_the_loop_win(harness, order, way):
    with order.for_each("seat", "seats", parallel=True) as loop:
        order.call(create, result="account")
        with order.when("seat == 'b'"):
            order.sleep("1 minute")
            order.fail("LATE") if way == "fail" else order.end()
        order.wait("confirm")
    with loop.on_fault():
        order.wait("undo")
    run = started(harness, order)
    harness.skip(minutes=1)
    assert run.variables["account"] == "account-b"


@pytest.mark.parametrize("repair", ["cancel", "move"])
def test_a_loop_that_is_stopped_from_outside_leaves_what_it_had(harness, order, repair):
    with order.for_each("seat", "seats", parallel=1, collect="account", into="accounts"):
        order.call(create, result="account")
        order.set("latest", "seat")
        order.wait("confirm")
    order.wait("after")
    run = started(harness, order)
    run.signal("confirm")
    if repair == "cancel":
        harness.engine.cancel(run.id)
    else:
        harness.engine.move(run.id, to="after", end_others=True)
    assert run.variables == SEATS | {"accounts": ["account-a", None, None], "latest": "b"}
