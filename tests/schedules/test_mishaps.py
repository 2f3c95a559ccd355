"""Schedules through races, downtime, releases and repairs."""

from contextlib import nullcontext

import pytest
from bpmn.drawing import after
from schedules.test_schedules import DAY, HOUR, MINUTE, MONDAY, hours, outcomes, timed
from support import internals

from wakeful import ModelError, Process, UnknownProcess, UnknownSchedule


def overtaken(engine, monkeypatch, act):
    """`act` happens between the reading of the engine's next order and its commit."""
    store = internals(engine).store

    def commit(*arguments):
        monkeypatch.undo()
        act()
        return store.commit(*arguments)

    monkeypatch.setattr(store, "commit", commit)


def test_a_single_date_runs_once_though_a_scheduler_comes_and_goes(engine, connect, slots, monkeypatch):
    slow = connect()

    def declare_and_run():
        engine.schedule("s", "p", at=MONDAY - HOUR)
        engine.run_until_idle()

    overtaken(slow, monkeypatch, declare_and_run)
    slow.schedule("s", "p", at=MONDAY - HOUR)
    engine.run_until_idle()
    assert slots == hours(-1)


@pytest.mark.parametrize(("order", "left"), [("abort_schedule", ["aborted"]), ("delete_schedule", [])])
def test_an_order_to_a_finished_schedule_undoes_no_other(engine, connect, slots, monkeypatch, order, left):
    engine.schedule("s", "p", at=MONDAY)
    engine.run_until_idle()
    slow = connect()
    overtaken(slow, monkeypatch, lambda: getattr(engine, order)("s"))
    with nullcontext() if left else pytest.raises(UnknownSchedule):
        slow.run_schedule_now("s")
    assert ([each.status for each in engine.schedules()], engine.count("p")) == (left, 1)


@pytest.mark.parametrize(("missed", "run"), [("all", (2, 3, 4)), ("once", (4,))])
def test_missed_slots_wait_for_a_run_that_the_downtime_has_cut_off(engine, clock, live_through, missed, run):
    model = Process("p")
    model.call("work")
    engine.deploy(model)
    engine.schedule("s", "p", every=HOUR, missed=missed)
    live_through(HOUR)
    clock.advance(3.5 * HOUR)
    engine.run_until_idle()
    engine.service("work")(lambda call: None)
    live_through(5 * MINUTE)
    assert outcomes(engine) == [(n, "completed" if n in (1, *run) else "skipped") for n in (1, 2, 3, 4)]


def test_only_the_latest_missed_slot_waits_for_a_long_run(engine, come_back_after):
    model = Process("p")
    model.wait("go")
    engine.deploy(model)
    engine.schedule("s", "p", every=HOUR)
    for span in (1.5 * HOUR, HOUR, HOUR):
        come_back_after(span)
    assert (outcomes(engine), engine.find_schedule("s").queued) == ([(1, "running"), (2, "skipped")], hours(3))


def test_a_target_that_is_slower_than_its_slots_still_catches_up(engine, clock, live_through, monkeypatch):
    monkeypatch.setattr("wakeful.schedules.slots.MAX_QUEUED", 3)
    model = Process("p")
    model.sleep("3 minutes")
    engine.deploy(model)
    engine.schedule("s", "p", every=2 * MINUTE, missed="all")
    clock.advance(20 * MINUTE)
    live_through(HOUR)
    assert engine.find_schedule("s").queued == []


@pytest.mark.parametrize("change", ["end", "pause"])
def test_slots_that_were_due_before_an_order_are_not_dropped(engine, slots, clock, live_through, change):
    engine.schedule("s", "p", every=HOUR, missed="all")
    clock.advance(3.5 * HOUR)
    if change == "end":
        engine.schedule("s", "p", every=HOUR, missed="all", end=MONDAY + DAY)
    else:
        engine.pause_schedule("s")
        live_through(HOUR)
        assert slots == []
        engine.unpause_schedule("s")
    live_through(MINUTE)
    assert slots == hours(1, 2, 3)


def test_a_new_version_takes_the_slot_that_was_due(engine, clock):
    engine.deploy(timed(after("R/PT1H", "timeCycle")))
    clock.advance(HOUR + MINUTE)
    engine.deploy(timed(after("R/PT60M", "timeCycle")))
    assert [(each.version, each.variables["slot"]) for each in engine.instances("p")] == [(2, MONDAY + HOUR)]


def test_a_queued_slot_keeps_to_the_window(engine, live_through):
    model = Process("p")
    model.sleep("90 minutes")
    engine.deploy(model)
    engine.schedule("s", "p", every=HOUR, overlap="queue", window=5 * MINUTE)
    live_through(3 * HOUR)
    assert outcomes(engine) == [(1, "completed"), (2, "skipped"), (3, "running")]


@pytest.fixture
def calendar(engine):
    engine.service("calendar")(lambda call: call.variables["after"] + HOUR * call.variables.get("hours", 1))


def test_the_dates_of_a_pause_are_skipped_though_the_service_was_still_to_be_asked(
    engine, slots, calendar, live_through
):
    engine.schedule("s", "p", service="calendar", missed="all")
    engine.pause_schedule("s")
    live_through(4 * HOUR)
    engine.unpause_schedule("s")
    live_through(HOUR)
    assert slots == hours(5)


def test_new_variables_ask_the_service_again(engine, slots, calendar, live_through):
    for length in (300, 2):
        engine.schedule("s", "p", service="calendar", variables={"hours": length})
        live_through(2 * HOUR)
    assert slots == hours(4)


def test_a_date_before_the_start_is_an_incident(engine, slots, live_through):
    engine.service("calendar")(lambda call: MONDAY + MINUTE)
    engine.schedule("s", "p", service="calendar", start=MONDAY + DAY)
    live_through(5 * MINUTE)
    assert (slots, engine.find_schedule("s").status) == ([], "suspended")


def test_the_service_is_asked_again_after_its_step_was_skipped(engine, slots, live_through):
    engine.service("calendar", retries=0)(lambda call: 1 / 0)
    engine.schedule("s", "p", service="calendar")
    engine.run_until_idle()
    engine.skip(engine.find_schedule("s").instance_id, "ask-for-date")
    engine.service("calendar")(lambda call: call.variables["after"] + HOUR)
    live_through(1.5 * HOUR)
    assert slots == hours(1)


def test_a_message_that_is_no_order_is_dropped(engine, slots, live_through, caplog):
    engine.schedule("s", "p", every=HOUR)
    engine.publish("wakeful.schedule", key="s", variables={"order": "pause"})
    live_through(HOUR)
    assert (slots, engine.pause_schedule("s").status) == (hours(1), "paused")
    assert "the schedule 's' has dropped a message" in caplog.text


def test_a_timer_start_that_cannot_fire_is_refused_and_nothing_is_stored(engine):
    with pytest.raises(ModelError, match="cannot fire"):
        engine.deploy(timed(after("P9000Y")))
    with pytest.raises(UnknownProcess):
        engine.start("p")


def test_a_deployment_takes_no_name_of_a_declared_schedule(engine, slots):
    engine.schedule("p/tick", "p", every=DAY)
    with pytest.raises(ModelError, match="you have declared one of that name"):
        engine.deploy(timed(after("R/PT1H", "timeCycle")))
    assert engine.find_schedule("p/tick").every == "P1D"
