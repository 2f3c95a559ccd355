"""What an operator does to a schedule outlasts restarts, and is not mixed up with what others do."""

import pytest
from bpmn.drawing import after
from schedules.test_mishaps import overtaken
from schedules.test_schedules import DAY, HOUR, MINUTE, MONDAY, hours, timed

from wakeful import Conflict, InvalidArgument, NoReceiver


def test_a_restart_keeps_an_abort_until_the_declaration_changes(engine, connect, slots, live_through, caplog):
    engine.schedule("s", "p", every=HOUR)
    aborted = engine.abort_schedule("s", user="ann")
    assert connect().schedule("s", "p", every=HOUR) == aborted
    assert "stays as an operator has left it: aborted" in caplog.text
    live_through(2 * HOUR)
    assert connect().schedule("s", "p", every=2 * HOUR).status == "active"
    live_through(2 * HOUR)
    assert slots == hours(4)


def test_a_restart_keeps_an_operators_change_of_each_part_until_the_declaration_changes_that(engine, connect, slots):
    def declare(**given):
        found = connect().schedule("s", "p", **{"every": HOUR} | given)
        return found.every, found.variables

    declare()
    engine.reschedule("s", every=DAY)
    assert declare() == ("P1D", {})
    assert declare(variables={"n": 1}) == ("P1D", {"n": 1})
    engine.schedule("s", "p", every=DAY, variables={"n": 2}, force=True)
    assert declare(variables={"n": 1}) == ("P1D", {"n": 2})
    assert declare(variables={"n": 1}, every=2 * HOUR) == ("PT2H", {"n": 2})
    assert declare() == ("PT1H", {})


def test_the_scheduler_itself_ignores_a_repeated_declaration(engine, connect, slots):
    engine.schedule("s", "p", every=HOUR)
    engine.cancel(engine.reschedule("s", every=DAY).instance_id)
    found = connect().schedule("s", "p", every=HOUR)
    assert (found.status, found.every) == ("active", "P1D")


@pytest.mark.parametrize(("order", "expected"), [("abort_schedule", ()), ("reschedule", (3,))])
def test_a_new_version_keeps_an_order_unless_it_changes_the_timer(engine, live_through, order, expected):
    hourly = timed(after("R/PT1H", "timeCycle"))
    engine.deploy(hourly)
    getattr(engine, order)("p/tick", **({"cron": "0 3 * * *"} if expected else {}))
    for force in (False, True, True):
        live_through(HOUR)
        engine.deploy(hourly, force=force)
    live_through(HOUR)
    assert [each.variables["slot"] for each in engine.instances("p")] == hours(*expected)
    engine.deploy(timed(after("R/PT2H", "timeCycle")))
    assert engine.find_schedule("p/tick").next_slot == MONDAY + 6 * HOUR


@pytest.mark.parametrize("has_scheduler", [True, False])
def test_a_change_of_an_old_revision_is_refused_in_its_commit(engine, connect, slots, monkeypatch, has_scheduler):
    seen = engine.schedule("s", "p", **({"every": HOUR} if has_scheduler else {"at": MONDAY}))
    engine.run_until_idle()
    slow = connect()
    overtaken(slow, monkeypatch, lambda: engine.abort_schedule("s", user="ann"))
    with pytest.raises(Conflict, match="ann has changed the schedule 's' meanwhile"):
        slow.schedule("s", "p", every=DAY, if_revision=seen.revision)
    assert engine.find_schedule("s").status == "aborted"


def test_slots_leave_the_revision_alone_and_a_new_schedule_of_the_name_does_not(engine, slots, live_through):
    seen = engine.schedule("s", "p", every=HOUR)
    live_through(2 * HOUR)
    seen = engine.reschedule("s", every=DAY, if_revision=seen.revision)
    engine.delete_schedule("s")
    engine.schedule("s", "p", every=DAY, if_revision="")
    for revision in (seen.revision, ""):
        with pytest.raises(Conflict):
            engine.schedule("s", "p", every=HOUR, if_revision=revision)


def test_two_reschedules_at_once_both_count(engine, connect, slots, monkeypatch):
    engine.schedule("s", "p", every=HOUR)
    slow = connect()
    overtaken(slow, monkeypatch, lambda: engine.reschedule("s", end=MONDAY + 9 * DAY))
    found = slow.reschedule("s", every=DAY)
    assert (found.every, found.end) == ("P1D", MONDAY + 9 * DAY)


def test_reschedule_clears_a_start_or_an_end(engine, slots):
    engine.schedule("s", "p", cron="@daily", start=MONDAY + 3 * DAY, end=MONDAY + 4 * DAY)
    found = engine.reschedule("s", clear=["start"])
    assert (found.start, found.end, found.next_slot) == (None, MONDAY + 4 * DAY, MONDAY + DAY)
    for given, cause in (({"clear": ["cron"]}, "not 'cron'"), ({"clear": ["end"], "end": MONDAY}, "not both")):
        with pytest.raises(InvalidArgument, match=cause):
            engine.reschedule("s", **given)


def test_two_calls_to_run_now_each_get_their_own_run(engine, connect, slots, monkeypatch):
    engine.schedule("s", "p", every=HOUR, overlap="allow")
    slow, others = connect(), []
    publish = slow.publish

    def publish_and_be_overtaken(*arguments, **options):
        receipt = publish(*arguments, **options)
        others.append(engine.run_schedule_now("s", user="ann"))
        return receipt

    monkeypatch.setattr(slow, "publish", publish_and_be_overtaken)
    own = slow.run_schedule_now("s", user="ann")
    assert engine.schedule_runs("s") == [*others, own]


def test_run_now_that_an_abort_overtakes_is_not_said_to_be_queued(engine, connect, slots, monkeypatch):
    engine.schedule("s", "p", every=HOUR)
    slow = connect()
    overtaken(slow, monkeypatch, lambda: engine.abort_schedule("s"))
    assert slow.run_schedule_now("s").reason == "the schedule was aborted"


def test_an_order_that_the_scheduler_cannot_take_is_refused(engine, slots, monkeypatch):
    monkeypatch.setattr("wakeful.schedules.service.REQUEST_PAUSE", 0)
    engine.set_variables(engine.schedule("s", "p", every=HOUR).instance_id, {"record": "damaged"})
    engine.pause_schedule("s")
    with pytest.raises(NoReceiver, match=r"takes no orders now.*wakeful why"):
        engine.abort_schedule("s")
    assert list(engine.messages()) == []


@pytest.mark.parametrize("timing", [{"every": HOUR}, {"cron": "@hourly"}])
def test_reschedule_brings_back_a_schedule_that_a_wrong_clock_has_moved_ahead(engine, connect, slots, clock, timing):
    engine.schedule("s", "p", **timing)
    ahead = connect(clock=type(clock)(MONDAY + 900 * DAY))
    ahead.run_until_idle()
    clock.advance(MINUTE)
    assert [each.kind for each in engine.doctor() if "wakeful schedules reschedule s" in each.advice] == [
        "stopped-schedule"
    ]
    assert MONDAY < engine.reschedule("s").next_slot <= MONDAY + HOUR + MINUTE
    assert "stopped-schedule" not in [each.kind for each in engine.doctor()]
