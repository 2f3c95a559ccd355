"""A service that takes calls and gives no answer."""

import asyncio
from datetime import timedelta

import pytest
from holds.outages import states, step
from support import calling, eventually, internals, only_on, token_of

from wakeful import Process


def timed(name="p", timeout="10 minutes", child=None):
    process = Process(name)
    with (process.call_process(child) if child else process.call("pay")).on_timeout(timeout):
        process.end("gave-up")
    return process


def taking(engine):
    """Binds `pay`, and gives the tokens of the calls that it has taken."""
    tokens = []
    engine.service("pay")(lambda call: tokens.append(call.reply_token) or call.later())
    return tokens


def live(engine, minutes, each=5):
    """Gives the states in which the service has been."""
    seen = set()
    for _ in range(minutes):
        engine.start_many("p", [{}] * each)
        step(engine)
        step(engine, 60)
        seen.update(states(engine))
    return seen


@pytest.mark.parametrize("is_inside", [False, True])
def test_calls_that_all_time_out_set_a_hold_off_and_an_answer_to_any_program_ends_it(connect, is_inside):
    engine, web = connect(), connect()
    tokens = taking(engine)
    engine.deploy(calling("pay", name="inner"), timed(child="inner" if is_inside else None))
    assert (live(engine, 12), live(engine, 1)) == (set(), {"held"})
    assert "NoAnswer: the call timed out" in engine.holds()[0].reason
    tokens.clear()
    assert live(engine, 5) == {"held"}
    assert 0 < len(tokens) <= 2 * 6
    web.reply(tokens.pop())
    step(engine)
    assert states(engine) == ["releasing"]
    for _ in range(10):
        while tokens:
            web.reply(tokens.pop())
        step(engine, 2)
    assert engine.holds() == []


@pytest.mark.parametrize(("known", "hours"), [("replies", 1), ("replies later", 1), ("its time", 2), ("nothing", 1)])
def test_overdue_calls_set_it_off_and_a_release_by_hand_is_not_undone_by_them(connect, known, hours):
    engine = connect(watchdog={"services": {"pay": "PT2H"}} if known == "its time" else {})
    tokens = taking(engine)
    engine.deploy(calling("pay"))
    if known.startswith("replies"):
        id = engine.start("p")
        if known == "replies later":
            step(engine)
        engine.reply(tokens.pop() if tokens else token_of(engine, id))
        step(engine, 60)
    live(engine, 1, each=20)
    step(engine, hours * 3_600 - 5 * 60)
    assert states(engine) == []
    step(engine, 5 * 60)
    assert "overdue" in engine.holds()[0].reason
    engine.release("pay")
    step(engine, 3_600)
    assert states(engine) == []


def test_a_batch_that_answers_on_working_nights_is_held_only_until_its_first_answer(engine):
    tokens = taking(engine)
    engine.deploy(calling("pay"))
    for day in range(8):
        live(engine, 1, each=21)
        step(engine, 86_400 - 60)
        assert states(engine) == ([] if day else ["held"])
        while tokens and day not in (4, 5):
            engine.reply(tokens.pop())
        for _ in range(3):
            step(engine, 2)
    assert engine.count(status="completed") == 8 * 21


def test_one_slow_answer_is_forgotten_in_time(engine):
    tokens, calls = taking(engine), internals(engine).store.answers
    engine.deploy(calling("pay"))
    longest = []
    for pause, taken in ((0, 3_570), (86_400, 0), (86_400, 0)):
        step(engine, pause)
        engine.start("p")
        step(engine)
        step(engine, taken)
        engine.reply(tokens.pop())
        longest.append(calls.longest_answer("pay") // timedelta(minutes=1))
    assert longest == [60, 60, 1]


@only_on("sqlite")
@pytest.mark.parametrize(
    ("process", "watchdog"),
    [
        (timed(timeout="3 days"), {}),
        (calling("pay"), {"services": {"pay": "P3D"}}),
        (calling("pay"), {"ignore": "overdue"}),
    ],
    ids=["timeout", "expected", "ignored"],
)
def test_a_service_that_may_take_days_is_not_held(connect, process, watchdog):
    engine = connect(watchdog=watchdog)
    taking(engine)
    engine.deploy(process)
    live(engine, 2, each=20)
    step(engine, 2 * 86_400)
    assert states(engine) == []


@pytest.mark.parametrize("how", ["reply", "fault"])
def test_timeouts_are_no_silence_while_other_calls_are_answered(connect, how):
    engine, web = connect(), connect()
    tokens = taking(engine)
    engine.deploy(timed(timeout="3 minutes"))
    for _ in range(5):
        assert live(engine, 1, each=30) == set()
        assert (web.reply(tokens[-1]) if how == "reply" else web.fault(tokens[-1], "DECLINED")) == "applied"


@only_on("sqlite")
def test_an_answer_that_comes_too_late_is_no_silence(engine):
    tokens = taking(engine)
    engine.deploy(timed(timeout="2 minutes"))
    live(engine, 2, each=15)
    assert engine.reply(tokens[0]) == "stale"
    step(engine, 60)
    assert (engine.count(status="completed"), states(engine)) == (30, [])


@only_on("sqlite")
def test_calls_that_never_left_or_were_cancelled_are_no_silence(engine):
    engine.deploy(timed(timeout="1 minute"))
    assert live(engine, 2, each=25) == set()
    taking(engine)
    ids = engine.start_many("p", [{}] * 25)
    step(engine)
    step(engine, 30)
    for id in ids:
        engine.cancel(id)
    step(engine, 60)
    assert states(engine) == []


@only_on("sqlite")
def test_tries_that_hang_until_their_step_times_out_set_it_off(engine, clock):
    begun = []

    @engine.service("pay")
    async def pay(call):
        begun.append(call)
        await asyncio.sleep(60)

    engine.deploy(timed())
    with engine.running():
        engine.start_many("p", [{}] * 20)
        eventually(lambda: len(begun) == 20)
        clock.advance(timedelta(minutes=10))
        eventually(lambda: states(engine) == ["held"])


def test_a_busy_service_has_its_answers_noted_only_now_and_then(connect, statements, clock):
    engine = connect()
    engine.service("pay")(lambda call: None)
    engine.deploy(calling("pay", "pay", "pay"))
    statements.clear()
    for _ in range(2):
        engine.start("p")
        step(engine, 1)
    noted = [text for text in statements if "INTO wakeful_answers" in text or '"answers":' in text]
    assert (len(noted), internals(engine).store.answers.answered_at("pay")) == (2, clock.now())
