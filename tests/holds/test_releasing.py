"""A dependency returns with a backlog waiting, or was never to blame."""

import time

import pytest
from holds.outages import Dependency, heal, skip, states, step, trip, trip_with_suspended
from support import calling, eventually, only_on, sql

from wakeful import Fault, Process
from wakeful.runtime.breaker.breakers import FRESH_FOR


def test_a_few_go_first_and_then_a_rising_rate_that_holds_across_workers(connect):
    engines = [connect(holds={"double_every": 2, "max_release_rate": 30}) for _ in range(2)]
    pay = Dependency(*engines)
    trip(engines[0])
    engines[0].start_many("p", [{}] * 300)
    pay.is_down, each_second = False, []
    step(engines[0], 4)
    for second in range(9):
        before = len(pay.served)
        step(engines[second % 2], 1)
        step(engines[1 - second % 2])
        each_second.append(len(pay.served) - before)
    assert each_second == [3 + 5, 5, 10, 10, 20, 20, 30, 30, 30]


@pytest.mark.parametrize("untried", [0, 200])
def test_the_release_stops_if_failures_return(engine, untried):
    pay = Dependency(engine)
    trip(engine, 100)
    engine.start_many("p", [{}] * untried)
    pay.is_down = False
    step(engine, 5)
    step(engine, 5)
    assert states(engine) == ["releasing"]
    pay.is_down, before = True, len(pay.calls)
    skip(engine, seconds=4)
    assert (states(engine), len(pay.calls) - before) == (["held"], 5)
    pay.is_down = False
    heal(engine)
    assert engine.count(status="completed") == 100 + untried


@only_on("sqlite")
def test_one_lucky_probe_does_not_let_the_backlog_loose(harness):
    engine = harness.engine
    engine.deploy(calling("pay"))
    harness.stub("pay", OSError())
    trip(engine, 100)
    engine.start_many("p", [{}] * 100)
    calls = harness.stub("pay", None, OSError())
    harness.skip(seconds=9)
    assert (states(engine), engine.count(status="suspended")) == (["held"], 0)
    assert len(calls) <= 3 + 5


def test_what_suspended_for_that_cause_is_resumed_and_nothing_else(engine):
    def fail(call):
        raise Fault("ConnectionError", "no answer") if call.variables["is_fault"] else KeyError("iban")

    engine.service("mail", retries=0)(Dependency(engine))
    engine.service("pay", retries=0)(fail)
    engine.deploy(calling("mail", name="q"))
    others = [*engine.start_many("p", [{"is_fault": True}, {"is_fault": False}]), engine.start("q")]
    step(engine)
    engine.service("pay")(lambda call: None)
    engine.start("p")
    step(engine)
    pay = Dependency(engine, retries=0)
    ids = engine.start_many("p", [{}] * 50)
    step(engine)
    engine.start("p")
    step(engine, 5)
    assert engine.holds()[0].suspended == 51
    pay.is_down = False
    step(engine, 5)
    assert len(pay.served) == 1 + 5
    heal(engine)
    assert [each.id for each in engine.instances(status="suspended")] == others
    assert not [each for each in engine.instances(status="completed") if each.incidents]
    resumes = [event.detail for id in ids for event in engine.history(id) if event.kind == "resumed"]
    assert resumes[:49] == [{"user": "wakeful.holds", "service": "pay"}] * 49


def test_one_way_calls_are_held_and_released(engine, url):
    pay, process = Dependency(engine, retries=0), Process("p")
    process.notify("pay")
    engine.deploy(process)
    for count in (20, 1, 10):
        engine.start_many("p", [{}] * count)
        step(engine, 2.5 if count == 10 else 5)
    assert (states(engine), len(pay.calls)) == (["held"], 21)
    pay.is_down = False
    heal(engine)
    assert len({call.idempotency_key for call in pay.served}) == len(pay.served) == 31
    assert sql(url, "SELECT 1 FROM wakeful_incidents UNION SELECT 1 FROM wakeful_work") == []


def test_an_instance_that_keeps_failing_is_left_for_a_person(connect):
    engine = connect(max_automatic_resumes=2)
    pay = Dependency(engine, retries=0)
    bad = engine.start("p", {"bad": True})
    for outage in range(3):
        pay.is_down = True
        for count in (20, 1):
            engine.start_many("p", [{}] * count)
            step(engine, 5)
        assert states(engine) == ["held"]
        pay.is_down = False
        heal(engine)
        assert engine.count(status="completed") == 21 * (outage + 1)
    (incident,) = engine.instance(bad).incidents
    assert incident.needs_person
    assert [event.kind for event in engine.history(bad)].count("resumed") == 2


@only_on("sqlite")
def test_an_instance_that_cannot_be_resumed_does_not_keep_the_release_from_ending(engine, url):
    pay = Dependency(engine, retries=0)
    damaged = trip_with_suspended(engine)[0]
    sql(url, "UPDATE wakeful_instances SET state = ?, revision = revision + 1 WHERE id = ?", b"\xc1", damaged)
    pay.is_down = False
    heal(engine)
    assert sql(url, "SELECT instance_id, needs_person FROM wakeful_incidents") == [(damaged, 1)]


@pytest.mark.parametrize("retries", [0, 3])
def test_a_batch_of_bad_instances_ends_up_suspended_and_lets_healthy_calls_by(engine, retries):
    Dependency(engine, retries=retries).is_down = False
    (trip if retries else trip_with_suspended)(engine, 30, {"bad": True})
    healthy = engine.start("p")
    step(engine, 5)
    assert engine.instance(healthy).status == "completed"
    for _ in range(20):
        step(engine, 2)
        assert states(engine) != ["held"]
    assert (engine.holds(), engine.count(status="suspended")) == ([], 30)


@only_on("sqlite")
def test_healthy_calls_do_not_wait_behind_a_long_run_of_untried_bad_ones(engine):
    Dependency(engine, retries=0).is_down = False
    trip_with_suspended(engine, 20, {"bad": True})
    engine.start_many("p", [{"bad": True}] * 200)
    for started in range(1, 80):
        engine.start("p")
        step(engine, 2.5)
        assert engine.count(status="completed") >= started - 3
    assert (engine.holds(), engine.count(status="suspended")) == ([], 220)


@only_on("sqlite")
def test_with_no_healthy_call_at_all_bad_instances_are_suspended_in_the_end(connect):
    engine = connect(holds={"free_probes_for": 600})
    Dependency(engine, retries=2).is_down = False
    trip(engine, 20, {"bad": True})
    skip(engine, minutes=10)
    assert engine.count(status="suspended") == 0
    skip(engine, minutes=80)
    assert engine.count(status="suspended") == 20


def test_a_release_by_hand_resumes_too_and_stops_if_the_service_is_still_down(engine):
    pay = Dependency(engine, retries=0)
    trip_with_suspended(engine)
    engine.hold("pay")
    assert engine.release("pay").suspended == 30
    step(engine)
    assert ([(each.state, each.held_by) for each in engine.holds()], len(pay.calls)) == ([("held", None)], 35)
    pay.is_down = False
    heal(engine)
    assert engine.count(status="completed") == 30


def test_two_running_workers_ride_out_an_outage_in_real_time(connect):
    quick = {"failing_for": 0, "probe_every": 0.02, "max_probe_every": 0.05, "release_rate": 200, "double_every": 0.05}
    first, second = (connect(clock=None, holds=quick) for _ in range(2))
    pay = Dependency(first, second, retries=0)
    with first.running(), second.running():
        first.start_many("p", [{}] * 40)
        eventually(first.holds)
        time.sleep(FRESH_FOR)  # So long may the other worker go by its view from before the hold.
        second.start_many("p", [{}] * 500)
        probed = len(pay.calls)
        eventually(lambda: len(pay.calls) > probed + 6)
        assert first.count(status="suspended") <= 40
        pay.is_down = False
        eventually(lambda: first.count(status="completed") == 540 and not first.holds())
    assert len(pay.served) == 540


@pytest.mark.parametrize(("crashes", "status"), [(3, "completed"), (5, "suspended")])
def test_a_hold_does_not_keep_calls_for_ever_because_their_workers_have_died(engine, url, crashes, status):
    pay = Dependency(engine)
    ids = trip(engine)
    for id in ids[2:]:
        engine.cancel(id)
    sql(url, f"UPDATE wakeful_work SET crashes = {crashes}")
    pay.is_down = False
    skip(engine, minutes=5)
    assert engine.count(status=status) == 2
