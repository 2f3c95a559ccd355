import inspect
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest

from wakeful import Engine, Fault, ModelError, Process, StateProxy
from wakeful.model import decode_model, encode_model
from wakeful.testing import ManualClock

START = datetime(2030, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)


class Run:
    """One instance, worked until idle after each thing that happens to it."""

    def __init__(self, engine, clock, process, **variables):
        self.engine, self.clock = engine, clock
        engine.deploy(process)
        self.id = engine.start(process.name, variables)
        engine.run_until_idle()

    def signal(self, at, **options):
        self.engine.signal(self.id, at=at, **options)
        self.engine.run_until_idle()

    def skip(self, time):
        self.clock.advance(time)
        self.engine.run_until_idle()

    @property
    def instance(self):
        return self.engine.instance(self.id)

    @property
    def waits(self):
        return sorted(wait.element for wait in self.instance.waits if wait.kind != "join")

    @property
    def path(self):
        return [event.element for event in self.engine.history(self.id) if event.kind == "entered"]


@pytest.fixture
def clock():
    return ManualClock(START)


@pytest.fixture
def engine(tmp_path, clock):
    with Engine(f"sqlite:///{tmp_path / 'wakeful.db'}", clock=clock) as engine:
        yield engine


@pytest.fixture
def start(engine, clock):
    return partial(Run, engine, clock)


@pytest.fixture
def order():
    return Process("order")


def reserve(call):
    return {"reserved": True}


def charge(call):
    if code := call.variables.get("fault"):
        raise Fault(code, "no luck")
    return {"payment": {"id": "r-1"}, "seen": dict(call.variables)}


def is_large(ctx):
    return ctx.variables["total"] > 100


def test_an_empty_process_completes(order, start):
    assert start(order).instance.status == "completed"


def test_steps_run_in_order_under_the_names_of_their_functions(order, start):
    def stamp(ctx):
        ctx.variables["stamped"] = ctx.variables["reserved"]

    order.call(reserve)
    order.run(stamp)
    order.call(reserve)
    order.call(reserve, id="again")
    run = start(order)
    assert run.path == ["start", "reserve", "stamp", "reserve-2", "again", "end"]
    assert run.instance.variables == {"reserved": True, "stamped": True}


CART = {"lines": [{"sku": "a"}], "coupon": None}


@pytest.mark.parametrize(
    "path",
    [
        "cart.total",
        "cart['total']",
        "cart.getTotal()",
        "cart.lines[1]",
        "cart.lines[0].price",
        "cart.coupon.rate",
        "cart.coupon.size()",
    ],
)
def test_a_missing_member_is_an_error_except_under_empty_and_void(order, start, path):
    order.set("absent", f"empty {path} and {path} == void and not ({path} != void)")
    with order.when(f"{path} > 1000"):
        order.user_task("approve")
    instance = start(order, cart=CART).instance
    assert (instance.status, instance.variables["absent"]) == ("suspended", True)
    assert " has no me" in instance.incidents[0].cause


def test_a_member_may_be_null_or_be_asked_for_with_a_default(order, start):
    order.set("fine", "cart.coupon == null and cart.get('total') == null and cart.getOrDefault('total', 1) == 1")
    assert start(order, cart=CART).instance.variables["fine"] is True


def test_requests_and_replies_are_mapped(order, start):
    send = {"amount": "total * 2", "unit": "'EUR'", "note": "for #{total}", "rush": True, "coupon": None}
    order.call(charge, send=send, receive={"receipt": "payment.id", "request": "seen"})
    order.call(reserve, result="stock")
    assert start(order, total=5).instance.variables == {
        "total": 5,
        "receipt": "r-1",
        "request": {"amount": 10, "unit": "EUR", "note": "for 5", "rush": True, "coupon": None},
        "stock": {"reserved": True},
    }


def test_a_notification_does_not_hold_the_process(order, start, engine):
    order.notify("mail.thanks", send={"to": "customer"})
    assert start(order, customer="ada").instance.status == "completed"
    sent = []
    engine.service("mail.thanks")(lambda call: sent.append(dict(call.variables)))
    engine.run_until_idle()
    assert sent == [{"to": "ada"}]


@pytest.mark.parametrize(("total", "wait"), [(5000, "board"), (500, "boss"), (5, "clerk")])
def test_the_first_true_condition_wins_and_all_rejoin(order, start, total, wait):
    with order.when("total > 1000"):
        order.wait("board")
    with order.else_when(is_large):
        order.wait("boss")
    with order.otherwise():
        order.wait("clerk")
    order.wait("after")
    run = start(order, total=total)
    assert run.waits == [wait]
    run.signal(wait)
    assert run.waits == ["after"]


def test_otherwise_belongs_to_the_when_at_its_own_level(order, start):
    with order.when("a"), order.when("b"):
        order.wait("both")
    with order.otherwise():
        order.wait("not-a")
    assert start(order, a=True, b=False).instance.status == "completed"
    assert start(order, a=False, b=True).waits == ["not-a"]


def test_a_misspelt_variable_parks_the_instance(order, start):
    with order.when("totl > 100"):
        order.wait("approval")
    assert start(order, total=500).instance.status == "suspended"


@pytest.mark.parametrize("rounds", [0, 3])
def test_a_loop_tests_its_condition_before_each_round(order, start, rounds):
    order.set("tries", 0)
    with order.loop("tries < rounds"):
        order.call(reserve)
        order.set("tries", "tries + 1")
    run = start(order, rounds=rounds)
    assert run.path.count("reserve") == rounds
    assert run.instance.status == "completed"


@pytest.mark.parametrize(
    ("fault", "after_charge"),
    [
        (None, ["reserve", "end"]),
        ("DECLINED", ["charge.fault-DECLINED", "declined"]),
        ("OTHER", ["charge.fault", "reserve", "end"]),
    ],
)
def test_a_fault_block_ends_or_rejoins_after_its_step(order, start, fault, after_charge):
    payment = order.call(charge)
    order.call(reserve)
    with payment.on_fault():
        pass
    with payment.on_fault("DECLINED"):
        order.end("declined")
    assert start(order, fault=fault).path == ["start", "charge", *after_charge]


def test_goto_repeats_a_step_after_its_fault(order, start):
    payment = order.call(charge, receive={"receipt": "payment.id"})
    with payment.on_fault(code_variable="code", message_variable="why"):
        order.wait("new-card")
        order.goto(payment)
    run = start(order, fault="DECLINED")
    run.signal("new-card", variables={"fault": None})
    assert run.instance.variables == {"fault": None, "code": "DECLINED", "why": "no luck", "receipt": "r-1"}


def test_goto_skips_ahead(order, start):
    with order.when("trusted"):
        order.goto("ship")
    order.wait("check")
    order.wait("ship")
    assert start(order, trusted=True).waits == ["ship"]


def test_a_timeout_stops_its_step_and_rejoins(order, start, engine):
    with order.call("elsewhere").on_timeout(HOUR):
        order.set("late", True)
    order.wait("after")
    run = start(order)
    token = run.instance.waits[0].reply_token
    run.skip(HOUR)
    assert (run.waits, run.instance.variables) == (["after"], {"late": True})
    assert engine.reply(token) == "stale"


def test_a_non_interrupting_timeout_runs_beside_its_step_and_never_rejoins(order, start):
    with order.wait("approval").on_timeout("1 hour", interrupting=False):
        order.wait("reminder")
    order.call(reserve)
    run = start(order)
    run.skip(HOUR)
    assert run.waits == ["approval", "reminder"]
    run.signal("approval")
    assert run.instance.status == "active"
    run.signal("reminder")
    assert (run.instance.status, run.path.count("reserve")) == ("completed", 1)


@pytest.mark.parametrize(
    "time",
    [
        {"duration": HOUR},
        {"duration": "PT1H"},
        {"duration": "#{minutes} minutes"},
        {"until": START + HOUR},
        {"until": "#{due}"},
    ],
)
def test_sleep(order, start, time):
    order.sleep(**time)
    run = start(order, minutes=60, due=START + HOUR)
    run.skip(HOUR - timedelta(seconds=1))
    assert run.waits == ["sleep"]
    run.skip(timedelta(seconds=1))
    assert run.instance.status == "completed"


@pytest.mark.parametrize(("transition", "status"), [(None, "active"), ("reject", "completed")])
def test_a_signal_may_name_a_transition(order, start, transition, status):
    with order.wait("approval").on("reject"):
        order.end("rejected")
    order.wait("ship")
    run = start(order)
    run.signal("approval", transition=transition)
    assert run.instance.status == status


@pytest.mark.parametrize(("fault", "wait"), [(None, "ship"), ("DOWN", "by-hand")])
def test_a_state_proxy_chooses_its_transition(order, start, engine, fault, wait):
    class CreditCheck(StateProxy):
        def on_perform_call(self, ctx):
            ctx.call("credit.score")

        def on_handle_exception(self, ctx, error):
            return "review"

    engine.service("credit.score")(charge)
    with order.run(CreditCheck).on("review"):
        order.wait("by-hand")
    order.wait("ship")
    assert start(order, fault=fault).waits == [wait]


@pytest.mark.parametrize("detour", [False, True])
def test_a_join_waits_for_each_branch_whichever_way_it_takes(order, start, detour):
    with order.parallel():
        with order.branch(), order.when("detour"):
            order.call(reserve)
        with order.branch(), order.parallel():
            with order.branch():
                order.wait("pack")
            with order.branch():
                pass
    order.call(charge)
    run = start(order, detour=detour)
    assert (run.waits, run.path.count("charge")) == (["pack"], 0)
    run.signal("pack")
    assert (run.instance.status, run.path.count("charge")) == ("completed", 1)


def test_end_in_a_branch_completes_the_instance_and_nothing_passes_the_join(order, start):
    with order.scope("fulfil"), order.parallel():
        with order.branch():
            order.wait("withdrawal")
            order.end("withdrawn")
        with order.branch():
            order.call(reserve)
    order.call(charge)
    run = start(order)
    run.signal("withdrawal")
    assert (run.instance.status, run.waits) == ("completed", [])
    assert "charge" not in run.path


def test_end_scope_lets_the_first_branch_win(order, start):
    with order.scope("race"), order.parallel():
        for runner in ("hare", "tortoise"):
            with order.branch():
                order.wait(runner)
                order.end_scope()
    order.wait("prize")
    run = start(order)
    run.signal("tortoise")
    assert run.waits == ["prize"]


@pytest.fixture
def guarded(order):
    with order.scope("fulfil") as fulfil, order.parallel():
        with order.branch():
            order.wait("pack")
        with order.branch():
            order.wait("count")
            with order.when("stock == 0"):
                order.fail("SOLD_OUT", "#{stock} left")
    with fulfil.on_fault("SOLD_OUT", message_variable="why"):
        order.wait("refund")
    with fulfil.on_timeout(HOUR):
        order.wait("apologise")
    return order


def test_a_fault_inside_a_scope_stops_all_of_it(guarded, start):
    run = start(guarded, stock=0)
    run.signal("count")
    assert (run.waits, run.instance.variables["why"]) == (["refund"], "0 left")


def test_a_timeout_of_a_scope_stops_all_of_it(guarded, start):
    run = start(guarded, stock=1)
    run.signal("count")
    run.skip(HOUR)
    assert [wait.element for wait in run.instance.waits] == ["apologise"]


def test_a_fault_that_nothing_catches_parks_the_instance(order, start):
    order.fail("BROKEN")
    assert start(order).instance.status == "suspended"


def test_the_model_is_storable_and_building_changes_nothing(guarded):
    model = guarded.build()
    assert decode_model(encode_model(model)) == model == guarded.build()


def test_the_model_does_not_depend_on_where_the_code_stands():
    here, there = Process("order"), Process("order")
    here.call(reserve)
    there.call(reserve)
    assert encode_model(here.build()) == encode_model(there.build())


def test_only_callables_without_a_registered_name_are_left_to_bind(order):
    order.call(reserve)
    order.call(charge)
    order.notify("mail.thanks")
    with order.when(is_large):
        order.call(reserve)

    def name_of(role, code):
        return "billing.charge" if (role, code) == ("service", charge) else None

    bindings = order.bindings(name_of)
    assert (bindings.services, bindings.handlers) == (
        {"order.reserve": reserve},
        {"order.is_large": is_large},
    )
    assert b'"billing.charge"' in encode_model(order.build(name_of))


def test_a_bound_method_may_be_used_twice_but_not_beside_a_namesake(order):
    class Depot:
        def pack(self, call): ...

    depot = Depot()
    order.call(depot.pack)
    order.call(depot.pack)
    assert order.bindings().services == {"order.pack": depot.pack}
    order.call(Depot().pack)
    with pytest.raises(ModelError, match=r"two different callables would be bound as 'order\.pack'"):
        order.build()


async def fetch(call): ...


@pytest.mark.parametrize(
    ("wrong_call", "problem"),
    [
        (lambda p: Process(""), "name of a process"),
        (lambda p: p.call(lambda call: None), "define it with def"),
        (lambda p: p.call(partial(reserve)), "define it with def"),
        (lambda p: p.call(None), "name of a service"),
        (lambda p: p.call(StateProxy), "goes to run()"),
        (lambda p: p.run(fetch), "cannot be async"),
        (lambda p: p.call(reserve, id="start"), "already taken"),
        (lambda p: (p.wait("a"), p.wait("a")), "already taken"),
        (lambda p: p.call(reserve, receive={}, result="r"), "not both"),
        (lambda p: p.call(reserve, send=["total"]), "must be a mapping"),
        (lambda p: p.call(reserve, send={"a": [1]}), "expected an expression"),
        (lambda p: p.call(reserve, receive={"a": "#{b}"}), "not a name or a path"),
        (lambda p: p.when("total = 1"), "compare with '=='"),
        (lambda p: p.when(True), "a condition is an expression"),
        (lambda p: p.otherwise(), "must directly follow"),
        (lambda p: (p.when("a"), p.wait("w"), p.else_when("b")), "must directly follow"),
        (lambda p: (p.when("a"), p.otherwise(), p.otherwise()), "must directly follow"),
        (lambda p: p.branch(), "directly inside parallel()"),
        (lambda p: (p.parallel().__enter__(), p.wait("w")), "inside a branch()"),
        (lambda p: p.end_scope(), "inside a scope()"),
        (lambda p: p.sleep(), "either a duration or until="),
        (lambda p: p.sleep(5), "not a duration"),
        (lambda p: p.sleep(until="soon"), "not a date"),
        (lambda p: p.wait("w").on_fault(), "can meet a fault"),
        (lambda p: (step := p.call(reserve), step.on_fault(), step.on_fault()), "already a block"),
        (lambda p: (step := p.wait("w"), step.on("a"), step.on("a")), "already a block"),
        (lambda p: p.scope("s").__enter__().on("a"), "transition of a scope"),
    ],
)
def test_a_wrong_call_is_refused_at_once_with_its_line(order, wrong_call, problem):
    with pytest.raises(ModelError, match=re.escape(problem)) as refusal:
        wrong_call(order)
    assert str(refusal.value).startswith(f"{__file__}:{wrong_call.__code__.co_firstlineno}: ")


def unknown_target(order):
    order.goto("nowhere")


def jump_out_of_a_branch(order):
    with order.parallel(), order.branch():
        order.goto("after")
    order.wait("after")


def jump_back_from_a_reminder(order):
    with order.wait("approval").on_timeout(HOUR, interrupting=False):
        order.goto("approval")


def step_after_the_end(order):
    order.end()
    order.call(reserve)


def forgotten_with(order):
    order.when("total > 100")


def no_branches(order):
    with order.parallel():
        pass


def open_block(order):
    order.loop("again").__enter__()


@pytest.mark.parametrize(
    ("describe", "problem"),
    [
        (unknown_target, "no step has that id"),
        (jump_out_of_a_branch, "cannot reach 'after'"),
        (jump_back_from_a_reminder, "cannot reach 'approval'"),
        (step_after_the_end, "reserve: nothing leads to this step"),
        (forgotten_with, "needs a `with`"),
        (no_branches, "has no branch"),
        (open_block, "still open"),
    ],
)
def test_a_mistake_in_the_whole_is_refused_when_it_is_built(order, describe, problem):
    describe(order)
    with pytest.raises(ModelError, match=problem) as refusal:
        order.build()
    source, first_line = inspect.getsourcelines(describe)
    assert first_line < refusal.value.findings[0].line < first_line + len(source)


def test_the_examples_in_the_manual_run(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/write/builder.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    script = tmp_path / "example.py"
    script.write_text("\n".join([*examples, "order.build()"]), encoding="utf-8")
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True) == "completed\n"
