from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from bpmn.drawing import after, node, path, process, tasks
from support import only_on, sql, waiting

from wakeful import Fault, InvalidArgument, Process, ScheduleAborted, UnknownProcess, UnknownSchedule
from wakeful.schedules.record import Timing

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
MONDAY = datetime(2030, 1, 7, tzinfo=UTC)
SCHEDULER = "wakeful.scheduler"


def hours(*numbers):
    return [MONDAY + n * HOUR for n in numbers]


def outcomes(engine, name="s"):
    """Oldest first, with each slot in hours."""
    return [((run.slot - MONDAY) / HOUR, run.outcome) for run in reversed(engine.schedule_runs(name, 1_000))]


@pytest.fixture
def slow(engine):
    """Gives the live runs of a process that waits for a signal."""
    model = Process("slow")
    model.wait("go")
    engine.deploy(model)
    return lambda: list(engine.instances("slow", "active"))


def test_each_slot_starts_a_root_that_knows_its_slot(engine, slots, live_through):
    found = engine.schedule("s", "p", cron="0 * * * *", variables={"limit": Decimal("1.50")}, key="k", user="ann")
    assert (found.status, found.next_slot, found.upcoming) == ("active", MONDAY + HOUR, hours(1, 2, 3, 4, 5))
    live_through(3 * HOUR)
    assert slots == hours(1, 2, 3)
    assert outcomes(engine) == [(1, "completed"), (2, "completed"), (3, "completed")]
    first = next(engine.instances("p"))
    assert (first.variables, first.key) == ({"limit": Decimal("1.50"), "slot": MONDAY + HOUR, "schedule": "s"}, "k")
    assert all(each.parent_id is None and not each.children for each in engine.instances())
    (found,) = engine.schedules()
    assert (found.changed_by, found.last_slot, engine.count(SCHEDULER, "active")) == ("ann", MONDAY + 3 * HOUR, 1)


@pytest.mark.parametrize("start", ["2030-03-29", "2030-10-25"])
def test_a_daily_job_runs_once_on_a_clock_change_day(engine, slots, clock, live_through, start):
    clock.advance(datetime.fromisoformat(start).replace(tzinfo=UTC) - HOUR * 3 - clock.now())
    engine.schedule("s", "p", cron="30 2 * * *", timezone="Europe/Berlin")
    live_through(4 * DAY)
    first = int(start[-2:])
    days = [slot.astimezone(ZoneInfo("Europe/Berlin")).day for slot in slots]
    assert days == [(first + n - 1) % 31 + 1 for n in range(4)]


@pytest.mark.parametrize(
    ("timing", "expected"),
    [
        ({"every": HOUR, "end": MONDAY + 3 * HOUR}, (1, 2, 3)),
        ({"every": "2 hours", "start": MONDAY, "end": "2030-01-07T05:00"}, (0, 2, 4)),
        ({"every": 7_200, "start": MONDAY - 25 * HOUR, "end": MONDAY + 4 * HOUR}, (1, 3)),
        ({"cron": "@hourly", "start": MONDAY + 2 * HOUR, "end": MONDAY + 3 * HOUR}, (2, 3)),
        ({"at": "2030-01-07T03:00", "timezone": "Europe/Berlin"}, (2,)),
        ({"at": MONDAY - HOUR}, (-1,)),
    ],
)
def test_it_finishes_after_its_last_slot_and_declaring_it_again_repeats_none(
    engine, slots, live_through, timing, expected
):
    for _ in range(2):
        engine.schedule("s", "p", **timing)
        live_through(DAY)
    assert (slots, engine.find_schedule("s").status, engine.count(status="active")) == (hours(*expected), "finished", 0)


@pytest.mark.parametrize(
    ("policy", "downtime", "run"),
    [
        ({"missed": "skip"}, 4.5, ()),
        ({"missed": "skip"}, 4.01, (4,)),
        ({"missed": "skip", "window": "40 minutes"}, 4.5, (4,)),
        ({}, 4.5, (4,)),
        ({"window": 10 * MINUTE}, 4.5, ()),
        ({"missed": "all"}, 4.5, (1, 2, 3, 4)),
        ({"missed": "all", "overlap": "allow", "window": 2 * HOUR}, 4.5, (3, 4)),
    ],
)
def test_missed_slots_follow_the_policy_and_are_recorded(engine, slots, come_back_after, policy, downtime, run):
    engine.schedule("s", "p", every=HOUR, **policy)
    come_back_after(downtime * HOUR)
    assert sorted(slots) == hours(*run)
    assert outcomes(engine) == [(n, "completed" if n in run else "skipped") for n in (1, 2, 3, 4)]
    assert engine.find_schedule("s").next_slot == MONDAY + 5 * HOUR


@pytest.mark.parametrize("overlap", ["skip", "queue", "allow"])
def test_all_catches_up_on_more_slots_than_a_queue_holds(engine, slots, come_back_after, overlap):
    engine.schedule("s", "p", every=HOUR, missed="all", overlap=overlap)
    come_back_after(230 * HOUR)
    assert (sorted(slots) if overlap == "allow" else slots) == hours(*range(1, 231))


def test_a_long_row_of_missed_slots_takes_few_entries(engine, slots, come_back_after):
    engine.schedule("s", "p", cron="* * * * *")
    come_back_after(5_000 * MINUTE)
    last, *skipped = engine.schedule_runs("s")
    assert (slots, last.outcome, len(skipped)) == ([MONDAY + 5_000 * MINUTE], "completed", 3)
    assert (sum(each.count for each in skipped), skipped[0].until) == (4_999, MONDAY + 4_999 * MINUTE)


@pytest.mark.parametrize(
    ("overlap", "during", "later"),
    [
        ("skip", [(1, "running"), (2, "skipped"), (3, "skipped")], []),
        ("queue", [(1, "running")], hours(2, 3)),
        ("allow", [(1, "running"), (2, "running"), (3, "running")], []),
    ],
)
def test_slots_during_a_long_run_follow_the_policy(engine, slow, live_through, overlap, during, later):
    engine.schedule("s", "slow", every=HOUR, overlap=overlap)
    live_through(3 * HOUR)
    assert (outcomes(engine), engine.find_schedule("s").queued) == (during, later)
    for each in slow():
        engine.signal(each.id)
    for slot in later:
        (run,) = slow()
        assert run.variables["slot"] == slot
        engine.cancel(run.id)
    assert slow() == []


@pytest.mark.parametrize("overlap", ["skip", "queue", "allow"])
@pytest.mark.parametrize("fails_in", ["service", "handler", "child"])
def test_a_failing_target_never_stops_its_schedule(engine, live_through, overlap, fails_in):
    engine.service("bad", retries=0)(lambda call: 1 / 0)
    engine.handler("worse")(lambda ctx: 1 / 0)
    model, child = Process("p"), Process("child")
    child.call("bad")
    {"service": model.call, "handler": model.run, "child": model.call_process}[fails_in](
        {"service": "bad", "handler": "worse", "child": "child"}[fails_in]
    )
    engine.deploy(model, child)
    engine.schedule("s", model, every=HOUR, overlap=overlap)
    live_through(3 * HOUR)
    assert (outcomes(engine), engine.find_schedule("s").status) == ([(n, "suspended") for n in (1, 2, 3)], "active")


def test_a_queue_moves_on_when_the_run_before_it_suspends(engine, live_through):
    engine.service("bad", retries=0)(lambda call: 1 / 0)
    model = Process("p")
    model.sleep("90 minutes")
    model.call("bad")
    engine.deploy(model)
    engine.schedule("s", "p", every=HOUR, overlap="queue")
    live_through(2 * HOUR + 32 * MINUTE)
    assert outcomes(engine) == [(1, "suspended"), (2, "running")]


def test_a_target_that_cannot_start_or_is_a_running_singleton_is_recorded(engine, live_through):
    model = Process("p", singleton=True)
    model.wait("go")
    engine.deploy(model)
    id = engine.start("p")
    engine.schedule("s", "p", every=HOUR)
    live_through(HOUR)
    engine.deploy(
        process(
            *(
                node("startEvent", name, f'<signalEventDefinition signalRef="signal-{name}"/>')
                for name in ("one", "two")
            )
        )
    )
    live_through(HOUR)
    failed, skipped = engine.schedule_runs("s")
    assert (skipped.outcome, skipped.reason) == ("skipped", f"its target is a singleton, and {id} was running")
    assert (failed.outcome, "each of its start events" in failed.reason) == ("not-started", True)
    assert engine.find_schedule("s").next_slot == MONDAY + 3 * HOUR


def test_declaring_it_again_keeps_its_pause_and_its_next_slot(engine, connect, slots, clock, live_through):
    engine.schedule("s", "p", every=HOUR)
    clock.advance(20 * MINUTE)
    paused = engine.pause_schedule("s")
    assert connect().schedule("s", "p", every="PT60M") == paused
    changed = engine.schedule("s", "p", every=HOUR, variables={"n": 1})
    assert (changed.status, changed.next_slot, changed.variables) == ("paused", MONDAY + HOUR, {"n": 1})
    live_through(2 * HOUR)
    assert engine.unpause_schedule("s").next_slot == MONDAY + 3 * HOUR
    live_through(HOUR)
    assert (slots, outcomes(engine)) == (hours(3), [(1, "skipped"), (2, "skipped"), (3, "completed")])


def test_programs_that_declare_and_work_at_once_start_each_slot_once(engine, connect, slots, clock):
    engines = [connect() for _ in range(3)]

    def work(each):
        each.schedule("s", "p", cron="0 * * * *", overlap="allow", missed="all", variables={"by": engines.index(each)})
        each.run_until_idle()

    with ThreadPoolExecutor(3) as threads:
        for _ in range(20):
            list(threads.map(work, engines))
            clock.advance(HOUR)
    engine.run_until_idle()
    assert (sorted(slots), engine.count(SCHEDULER, "active")) == (hours(*range(1, 21)), 1)


def test_reschedule_keeps_what_is_not_given(engine, slots, live_through):
    engine.schedule("s", "p", cron="0 9 * * *", timezone="Europe/Berlin")
    assert engine.reschedule("s", cron="0 3 * * *").next_slot == MONDAY + 2 * HOUR
    live_through(3 * HOUR)
    assert engine.reschedule("s", timezone="America/New_York").next_slot == MONDAY + 8 * HOUR
    assert engine.reschedule("s", at=MONDAY + 2 * HOUR).status == "finished"
    live_through(DAY)
    assert slots == hours(2)


def test_run_now_works_during_a_pause_and_keeps_to_the_overlap_policy(engine, slow, live_through):
    engine.schedule("s", "slow", every=HOUR)
    engine.pause_schedule("s")
    started, skipped = engine.run_schedule_now("s", user="ann"), engine.run_schedule_now("s")
    assert (started.instance_id, started.asked_by, skipped.outcome) == (slow()[0].id, "ann", "skipped")
    engine.schedule("s", "slow", every=HOUR, overlap="queue")
    assert engine.run_schedule_now("s") is None
    engine.signal(started.instance_id)
    live_through(MINUTE)
    assert (len(slow()), engine.find_schedule("s").next_slot) == (1, MONDAY + HOUR)


def test_a_queue_that_began_under_another_policy_is_not_left_asleep(engine, slow, live_through):
    engine.schedule("s", "slow", every=HOUR)
    live_through(HOUR)
    engine.schedule("s", "slow", every=HOUR, overlap="queue")
    live_through(HOUR)
    engine.signal(slow()[0].id)
    live_through(MINUTE)
    assert outcomes(engine) == [(1, "completed"), (2, "running")]


@pytest.mark.parametrize("cancels", [False, True])
def test_abort_ends_it_while_it_works(engine, slow, url, live_through, cancels):
    engine.schedule("s", "slow", every=HOUR, overlap="queue")
    live_through(2 * HOUR)
    assert engine.abort_schedule("s", cancel_runs=cancels).status == "aborted"
    live_through(DAY)
    assert outcomes(engine) == [(1, "cancelled" if cancels else "running"), (2, "skipped")]
    assert (engine.count(SCHEDULER, "active"), engine.next_due()) == (0, None)
    for order in (engine.pause_schedule, engine.unpause_schedule, engine.run_schedule_now):
        with pytest.raises(ScheduleAborted):
            order("s")
    assert engine.schedule("s", "slow", every=HOUR, overlap="queue", force=True).next_slot == MONDAY + 27 * HOUR
    engine.delete_schedule("s", cancel_runs=True)
    assert (slow(), list(engine.schedules()), sql(url, "SELECT * FROM wakeful_slots")) == ([], [], [])
    with pytest.raises(UnknownSchedule):
        engine.find_schedule("s")


def test_a_cancelled_scheduler_shows_and_is_replaced_by_declaring(engine, slots, live_through):
    engine.cancel(engine.schedule("s", "p", every=HOUR).instance_id)
    live_through(2 * HOUR)
    assert (engine.find_schedule("s").status, slots) == ("stopped", [])
    engine.schedule("s", "p", every=HOUR)
    live_through(HOUR)
    assert slots == hours(2, 3)


def test_a_service_works_out_the_dates(engine, slots, live_through):
    dates, asked = hours(2, 5), []

    @engine.service("calendar")
    def calendar(call):
        asked.append(call.variables)
        return next((date for date in sorted(dates) if date > call.variables["after"]), None)

    engine.schedule("s", "p", service="calendar", variables={"shop": 1})
    live_through(3 * HOUR)
    assert asked[0] == {"shop": 1, "schedule": "s", "after": MONDAY, "timezone": "UTC"}
    dates += hours(4)
    engine.reschedule("s")
    live_through(DAY)
    assert (slots, engine.find_schedule("s").status) == (hours(2, 4, 5), "finished")
    dates += hours(30)
    engine.reschedule("s")
    live_through(DAY)
    assert slots[3:] == hours(30)


@pytest.mark.parametrize(("missed", "run"), [("all", (1, 2, 3)), ("once", (3,)), ("skip", ())])
def test_missed_dates_of_a_service(engine, slots, come_back_after, missed, run):
    engine.service("calendar")(lambda call: {"next": (call.variables["after"] + HOUR).isoformat()})
    engine.schedule("s", "p", service="calendar", missed=missed)
    engine.run_until_idle()
    come_back_after(3.5 * HOUR)
    assert outcomes(engine) == [(n, "completed" if n in run else "skipped") for n in (1, 2, 3)]
    come_back_after(2.501 * HOUR)
    assert slots == hours(*run, *((4, 5, 6) if missed == "all" else (6,)))


@pytest.mark.parametrize("answer", [ConnectionError("down"), Fault("NoContract"), "soon", {"date": MONDAY + DAY}, 5])
def test_a_failing_date_service_is_an_incident_and_is_asked_again(engine, slots, live_through, answer):
    answers = [answer, MONDAY + HOUR, None]

    @engine.service("calendar", retries=0)
    def calendar(call):
        if isinstance(given := answers.pop(0), Exception):
            raise given
        return given

    engine.schedule("s", "p", service="calendar")
    live_through(MINUTE)
    assert engine.find_schedule("s").status == "suspended"
    live_through(HOUR)
    assert slots == hours(1)


def test_an_order_takes_effect_while_the_service_is_being_asked(engine, slots):
    engine.service("calendar")(lambda call: call.later())
    engine.schedule("s", "p", service="calendar")
    engine.run_until_idle()
    asking = engine.instance(engine.find_schedule("s").instance_id)
    token = next(wait.reply_token for wait in asking.waits if wait.service)
    assert engine.reschedule("s", every=HOUR).next_slot == MONDAY + HOUR
    assert engine.reply(token, {"next": MONDAY}) == "stale"


def test_a_waiting_or_paused_schedule_is_no_problem_for_the_watchdog(engine, slots, come_back_after):
    engine.schedule("s", "p", cron="@yearly")
    engine.schedule("paused", "p", cron="@daily")
    engine.pause_schedule("paused")
    come_back_after(60 * DAY)
    assert list(engine.doctor()) == []


@only_on("sqlite")
def test_what_is_stored_stays_bounded(engine, slots, url, live_through, monkeypatch):
    monkeypatch.setattr("wakeful.store.queries.schedules.SLOTS_KEPT", 50)
    engine.schedule("s", "p", every=HOUR)
    live_through(100 * HOUR)
    assert (len(slots), sql(url, "SELECT count(*) FROM wakeful_slots")) == (100, [(50,)])
    assert engine.count(SCHEDULER) <= 26


@only_on("sqlite")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "give one of cron, every, at and service$"),
        ({"cron": "@daily", "every": HOUR}, "not cron and every"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "* * *"}, "five fields"),
        ({"cron": "every day"}, "five fields"),
        ({"cron": "@often"}, "the macros are"),
        ({"cron": "0 0 30 2 *"}, "day"),
        ({"cron": "@daily", "timezone": "Mars/Olympus"}, "'Mars/Olympus' is not a time zone"),
        ({"cron": "@daily", "timezone": "../../etc/passwd"}, "is not a time zone"),
        ({"cron": "@daily", "timezone": 2}, "must be a name"),
        ({"every": 0}, "at least 0.1 s"),
        ({"every": "-P1D"}, "at least 0.1 s"),
        ({"every": "often"}, "not a duration"),
        ({"every": float("nan")}, "every"),
        ({"every": "2 business days"}, "business time"),
        ({"at": "tomorrow"}, "at must be a date"),
        ({"at": MONDAY, "start": MONDAY + DAY}, "outside start and end"),
        ({"every": HOUR, "start": MONDAY, "end": MONDAY - DAY}, "lies before start"),
        ({"every": HOUR, "overlap": "never"}, "overlap must be one of 'skip', 'queue', 'allow'"),
        ({"every": HOUR, "missed": None}, "missed must be one of"),
        ({"every": HOUR, "window": 0}, "window must be more than zero"),
        ({"every": HOUR, "variables": {"slot": 1}}, "gets the variable 'slot'"),
        ({"every": HOUR, "variables": {"big": "x" * 2_000_000}}, "at most 1,000,000 bytes"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(engine, slots, arguments, cause):
    with pytest.raises(InvalidArgument, match=cause):
        engine.schedule("s", "p", **arguments)
    with pytest.raises(UnknownProcess, match="no job of that name"):
        engine.schedule("s", "nonesuch", every=HOUR)
    assert (list(engine.schedules()), engine.count()) == ([], 0)


def timed(definition, start="tick"):
    return process(node("startEvent", start, definition), path(start, "t"), tasks("t"))


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        (after("R3/PT1H", "timeCycle"), (1, 2, 3)),
        (after("R/2030-01-07T03:00:00Z/PT2H", "timeCycle"), (3, 5)),
        (after("0 0 2,4 * * ?", "timeCycle"), (2, 4)),
        (after("2030-01-07T05:00:00+01:00", "timeDate"), (4,)),
        (after("${'PT2H'}"), (2,)),
        (after("R0/PT1H", "timeCycle"), ()),
    ],
)
def test_a_timer_start_event_fires(engine, live_through, definition, expected):
    for _ in range(6):
        engine.deploy(timed(definition))
        live_through(HOUR)
    assert [each.variables["slot"] for each in engine.instances("p")] == hours(*expected)
    assert all(waiting(engine, each.id) == ["t"] for each in engine.instances("p"))


@pytest.mark.parametrize("first", ["2030-03-01T02:00+05:30", "2030-01-30T23:00-03:30", "2030-03-01T00:30+01:00"])
def test_a_monthly_timer_start_event_keeps_its_day_at_its_offset(engine, first):
    start = datetime.fromisoformat(first)
    engine.deploy(timed(after(f"R/{first}/P1M", "timeCycle")))
    engine.run_until_idle()
    (found,) = engine.schedules()
    assert found.timezone == first[-6:]
    slots = Timing(every=found.every, timezone=found.timezone, start=start).slots(found.next_slot, start)
    assert list(islice(slots, 3))[2] == start.replace(month=start.month + 2)


def test_a_redeployment_replaces_the_schedule_of_a_timer_start_event(engine, live_through):
    hourly = timed(after("R/PT1H", "timeCycle"))
    engine.deploy(hourly)
    live_through(HOUR)
    for _ in range(2):
        engine.deploy(timed(after("R/PT3H", "timeCycle"), start="tock"))
    (found,) = engine.schedules()
    assert (found.name, found.start_event, found.next_slot) == ("p/tock", "tock", MONDAY + 4 * HOUR)
    with pytest.raises(InvalidArgument, match="change its model"):
        engine.schedule("p/tock", "p", every=HOUR)
    live_through(3 * HOUR)
    engine.deploy(timed(""))
    live_through(DAY)
    assert ([each.version for each in engine.instances("p")], list(engine.schedules())) == ([1, 2], [])


def test_a_new_end_does_not_shift_an_interval(engine, slots, live_through):
    engine.schedule("s", "p", every=DAY)
    live_through(20 * HOUR)
    assert engine.reschedule("s", end="2135-01-01").next_slot == MONDAY + DAY
    assert engine.reschedule("s", every=2 * DAY).next_slot == MONDAY + 20 * HOUR + 2 * DAY
