"""The default ttl outlasts the trouble of an instance, and a message that does expire is seen and can be repeated."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from support import only_on, own_connection, sql

from wakeful import GiveUp, Process, Retry
from wakeful.runtime.base import message_expiry
from wakeful.store.queries import messages as stored_messages

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture(params=["plain", "in a transaction"])
def publish(request, engine, url):
    def publish(**options):
        options = {"key": "A-1", "variables": {"amount": 250}, "idempotency_key": "event"} | options
        if request.param == "plain":
            return engine.publish("paid", **options)
        with closing(own_connection(url)) as db:
            receipt = engine.publish("paid", connection=db, **options)
            db.commit()
        return receipt

    return publish


@pytest.fixture
def down(engine):
    down = [True]

    def reserve(_):
        if down:
            raise GiveUp("down")

    engine.service("reserve")(reserve)
    engine.handler("check")(reserve)
    return down


def order(first=lambda process: process.call("reserve"), key=None):
    process = Process("order")
    first(process)
    process.receive("paid", key=key, id="first")
    process.receive("paid", key=key, id="second")
    return process


def waiting(engine, id):
    engine.run_until_idle()
    return [wait.element for wait in engine.instance(id).waits]


def statuses(engine):
    return [message.status for message in engine.messages()]


def expired(engine):
    return [(each.instance_id, each.message) for each in engine.doctor() if each.kind == "expired"]


@pytest.mark.parametrize("trouble", ["call", "handler", "child", "hold", "hold of a child"])
def test_the_default_ttl_outlasts_a_long_suspension_or_hold(engine, clock, publish, down, trouble):
    inner = Process("inner")
    inner.call("reserve")
    firsts = {"handler": lambda p: p.run("check"), "child": lambda p: p.call_process("inner")}
    firsts["hold of a child"], is_held = firsts["child"], trouble.startswith("hold")
    engine.deploy(inner, order(firsts[trouble]) if trouble in firsts else order())
    if is_held:
        engine.hold("reserve")
    id = engine.start("order", key="A-1")
    engine.run_until_idle()
    publish()
    for _ in range(2):
        clock.advance(20 * DAY)
        engine.run_until_idle()
        engine.publish("sweeps", ttl=1_000 * HOUR)
    assert (statuses(engine)[0], expired(engine), publish().duplicate) == ("buffered", [], True)
    down.clear()
    engine.release("reserve", at_once=True) if is_held else engine.resume(simulate=False)
    assert (waiting(engine, id), engine.instance(id).variables["amount"]) == (["second"], 250)
    assert (publish().duplicate, waiting(engine, id)) == (True, ["second"])


def test_it_does_so_for_a_called_instance_whose_key_is_an_expression(engine, clock, down):
    outer = Process("outer")
    outer.call("reserve")
    outer.call_process("order", send={"number": "${number}"})
    engine.deploy(order(lambda p: None, key="${number}"), outer)
    id = engine.start("outer", {"number": "A-1"})
    engine.run_until_idle()
    engine.publish("paid", key="A-1")
    clock.advance(30 * DAY)
    engine.run_until_idle()
    assert statuses(engine) == ["buffered"]
    down.clear()
    engine.resume(simulate=False)
    assert waiting(engine, *engine.instance(id).children) == ["second"]


@only_on("sqlite")
@pytest.mark.parametrize(
    ("ttl", "before", "after", "outlasts"),
    [(None, 11, 12, True), (None, 12, 12, False), (None, 25, 0, False), (DAY, 0, 0, False)],
)
def test_the_day_runs_before_and_after_the_suspension_and_a_given_ttl_all_along(
    engine, clock, down, ttl, before, after, outlasts
):
    engine.deploy(order(lambda p: (p.wait("before"), p.call("reserve"), p.wait("after"))))
    id = engine.start("order", key="A-1")
    engine.publish("paid", key="A-1", ttl=ttl)
    clock.advance(before * HOUR)
    engine.signal(id)
    for _ in range(2):
        engine.run_until_idle()
        clock.advance(2 * DAY)
        engine.resume(simulate=False)
    down.clear()
    engine.resume(simulate=False)
    clock.advance(after * HOUR)
    assert statuses(engine) == ["buffered" if outlasts else "expired"]
    engine.signal(id)
    assert waiting(engine, id) == ["second" if outlasts else "first"]


@pytest.mark.parametrize("ttl", [None, HOUR])
def test_an_expired_message_is_shown_and_takes_effect_once_when_it_is_sent_again(engine, clock, publish, ttl):
    engine.deploy(order(lambda p: None))
    publish(ttl=ttl)
    engine.run_until_idle()
    assert publish().duplicate
    clock.advance(DAY)
    id = engine.start("order", key="A-1")
    ((named, text),), (why,) = expired(engine), engine.why(id)
    assert (named, "with the key A-1 came at 2030-01-01 00:00:00Z, and expired" in text) == (id, True)
    assert text.removeprefix("the ") in why.situation
    assert not publish(variables={"amount": 251}).duplicate
    publish()
    assert (waiting(engine, id), engine.instance(id).variables) == (["second"], {"amount": 251})
    assert (statuses(engine), engine.doctor(), publish().duplicate) == ([], [], True)


def test_repeats_and_a_resume_that_race_give_one_effect(connect, engine, clock, down):
    engine.deploy(order(key="${number}"))
    ids = engine.start_many("order", [{"number": number} for number in range(12)])
    engine.run_until_idle()

    def repeat(sender):
        for number in range(12):
            sender.publish("paid", key=number, idempotency_key="event")

    repeat(engine)
    clock.advance(2 * DAY)
    down.clear()
    with ThreadPoolExecutor(3) as pool:
        repeats = pool.map(repeat, (engine, connect(), connect()))
        engine.resume(simulate=False)
        list(repeats)
    assert ([waiting(engine, id) for id in ids], statuses(engine)) == ([["second"]] * 12, [])


def test_a_message_that_is_forgotten_leaves_its_key_free_and_another_with_its_content_is_no_repeat(engine, clock):
    engine.deploy(order(lambda p: None))
    engine.publish("paid", key="A-1", idempotency_key="lost")
    clock.advance(DAY)
    id = engine.start("order", key="A-1")
    engine.publish("paid", key="A-1", idempotency_key="other")
    assert (engine.publish("paid", key="A-1", idempotency_key="other").duplicate, statuses(engine)) == (
        True,
        ["expired"],
    )
    engine.cancel(id)
    assert engine.doctor() == []
    clock.advance(14 * DAY)
    engine.run_until_idle()
    assert sql(engine.settings.db, "SELECT id FROM wakeful_messages") == []
    assert not engine.publish("paid", key="A-1", idempotency_key="lost").duplicate


@only_on("sqlite")
@pytest.mark.parametrize("remedy", ["skip", "cancel"])
def test_the_default_ttl_outlasts_a_called_instance_that_is_given_up(engine, clock, down, remedy):
    inner = Process("inner")
    inner.call("reserve")
    engine.deploy(inner, order(lambda p: p.call_process("inner", id="sub")))
    id = engine.start("order", key="A-1")
    engine.run_until_idle()
    engine.publish("paid", key="A-1")
    clock.advance(2 * DAY)
    if remedy == "cancel":
        engine.cancel(*engine.instance(id).children)
    engine.skip(id, "sub")
    assert waiting(engine, id) == ["second"]


@pytest.mark.parametrize("key", [None, "${number}"])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_message_is_not_called_expired_while_it_is_kept_for_a_hold_below_that_has_ended(
    engine, clock, down, depth, key
):
    inner, middle = Process("inner"), Process("middle")
    inner.call("reserve")
    inner.wait("pause")
    middle.call_process("inner")
    engine.deploy(inner, middle, order(lambda p: p.call_process(["inner", "middle"][depth - 1]), key=key))
    engine.hold("reserve")
    id = engine.start("order", {"number": "A-1"}, key="business" if key else "A-1")
    engine.run_until_idle()
    engine.publish("paid", key="A-1")
    clock.advance(2 * DAY)
    down.clear()
    engine.release("reserve", at_once=True)
    engine.run_until_idle()
    assert (statuses(engine), expired(engine)) == (["buffered"], [])
    engine.signal(next(engine.instances(process="inner")).id)
    assert waiting(engine, id) == ["second"]


def test_nor_while_the_held_call_below_is_put_off_again_and_again(engine, clock):
    def reserve(_):
        if down:
            raise Retry(after=DAY)

    down, inner = [True], Process("inner")
    inner.call("reserve")
    engine.service("reserve", retries=5)(reserve)
    engine.deploy(inner, order(lambda p: p.call_process("inner")))
    id = engine.start("order", key="A-1")
    engine.publish("paid", key="A-1")
    for _ in range(3):
        engine.run_until_idle()
        assert statuses(engine) == ["buffered"]
        clock.advance(DAY)
    down.clear()
    assert waiting(engine, id) == ["second"]


def test_nor_if_its_instance_is_one_of_more_than_are_read(engine, clock, down, monkeypatch):
    monkeypatch.setattr(stored_messages, "MESSAGE_BATCH", 2)
    inner = Process("inner")
    inner.call("reserve")
    engine.deploy(inner, order(lambda p: (p.wait("before"), p.call_process("inner")), key="${number}"))
    engine.hold("reserve")
    engine.signal([engine.start("order", {"number": n}) for n in range(5)][-1])
    engine.run_until_idle()
    engine.publish("paid", key=4)
    clock.advance(2 * DAY)
    assert statuses(engine) == ["buffered"]


def test_doctor_finds_a_lost_message_behind_many_that_are_kept(engine, clock, down, monkeypatch):
    monkeypatch.setattr(stored_messages, "MESSAGE_BATCH", 2)
    engine.deploy(order())
    engine.publish("paid", key="nobody's")
    for key in range(5):
        engine.start("order", key=key)
        engine.publish("paid", key=key)
    engine.run_until_idle()
    clock.advance(2 * DAY)
    assert ["nobody's" in text for _, text in expired(engine)] == [True]


@pytest.mark.parametrize("trouble", ["suspended", "held", "resumed"])
@pytest.mark.parametrize(("variables", "other"), [({"number": "A-1"}, "expired"), ({}, "buffered")])
def test_a_message_that_is_kept_for_a_key_expression_is_not_called_expired(
    engine, clock, down, trouble, variables, other
):
    """Another key is ruled out only if the variables settle the expression already."""
    engine.deploy(order(lambda p: (p.call("reserve"), p.wait("pause")), key="${number}"))
    if trouble == "held":
        engine.hold("reserve")
    id = engine.start("order", variables, key="business")
    engine.run_until_idle()
    for name, key in (("paid", "A-1"), ("paid", "A-2"), ("unknown", "A-1")):
        engine.publish(name, key=key, idempotency_key="event")
    clock.advance(2 * DAY)

    def mend():
        down.clear()
        engine.release("reserve", at_once=True) if trouble == "held" else engine.resume(simulate=False)
        engine.run_until_idle()

    if trouble == "resumed":
        mend()
    assert (statuses(engine), len(expired(engine))) == (["buffered", other, "expired"], 1 + (other == "expired"))
    assert engine.publish("paid", key="A-1", idempotency_key="event").duplicate == bool(variables)
    if trouble != "resumed":
        mend()
    engine.signal(id, variables={"number": "A-1"})
    assert waiting(engine, id) == ["second"]


def test_among_more_instances_than_are_read_a_suspended_one_keeps_its_message(engine, clock, down, monkeypatch):
    monkeypatch.setattr(message_expiry, "MESSAGE_BATCH", 2)
    monkeypatch.setattr(stored_messages, "MESSAGE_BATCH", 2)
    engine.deploy(order(key="${number}"))
    engine.start_many("order", [{"number": number} for number in range(6)])
    engine.run_until_idle()
    for number in range(6):
        engine.publish("paid", key=number)
    clock.advance(2 * DAY)
    assert (statuses(engine), expired(engine)) == (["buffered"] * 6, [])


def test_discarding_ends_the_finding_and_spares_what_may_still_be_delivered(engine, clock, down, publish):
    engine.deploy(order())
    engine.start("order", key="parked")
    for key in ("parked", "A-1", "A-2", "A-3"):
        publish(key=key)
    engine.run_until_idle()
    clock.advance(2 * DAY)
    publish(key="A-3")
    assert (engine.discard_messages("other"), engine.discard_messages("paid", "A-2")) == (0, 1)
    assert engine.discard_messages("paid") == 1
    engine.run_until_idle()
    assert ([each.key for each in engine.messages()], expired(engine)) == (["parked", "A-3"], [])
    assert not publish().duplicate


@pytest.mark.parametrize(("trouble", "outlasts"), [(None, False), ("before", True), ("after", True)])
def test_the_day_runs_while_a_service_has_the_call_to_answer_later(engine, clock, trouble, outlasts):
    tokens = []
    engine.service("reserve")(lambda call: tokens.append(call.reply_token) or call.later())
    engine.deploy(order())
    if trouble == "before":
        engine.hold("reserve")
    id = engine.start("order", key="A-1")
    engine.run_until_idle()
    engine.publish("paid", key="A-1")
    if trouble == "after":
        engine.fault(tokens[-1], "Unhandled")
    clock.advance(2 * DAY)
    assert statuses(engine) == ["buffered" if outlasts else "expired"]
    engine.release("reserve", at_once=True) if trouble == "before" else engine.resume(simulate=False)
    engine.run_until_idle()
    engine.reply(tokens[-1])
    assert waiting(engine, id) == ["second" if outlasts else "first"]


@only_on("sqlite")
def test_a_branch_takes_a_message_that_is_kept_while_another_is_still_parked(engine, clock, down):
    model = Process("order")
    with model.parallel():
        with model.branch():
            model.call("reserve")
        with model.branch():
            model.wait("pause")
            model.receive("paid")
    engine.deploy(model)
    id = engine.start("order", key="A-1")
    engine.run_until_idle()
    engine.publish("paid", key="A-1")
    clock.advance(2 * DAY)
    engine.signal(id, "pause")
    assert (waiting(engine, id), statuses(engine)) == (["reserve", "parallel.join"], [])


@only_on("sqlite")
@pytest.mark.parametrize("later", ["started", "detached"])
def test_a_later_instance_with_the_key_does_not_get_what_was_kept_for_another(engine, clock, down, later):
    first = Process("first")
    first.call("reserve")
    first.run("launch")
    engine.handler("launch")(lambda ctx: ctx.start("order", key="A-1") and None)
    engine.deploy(first, order())
    id = engine.start("first", key="A-1")
    engine.run_until_idle()
    engine.publish("paid", key="A-1")
    clock.advance(2 * DAY)
    if later == "started":
        engine.cancel(id)
        engine.start("order", key="A-1")
        engine.run_until_idle()
        clock.advance(2 * DAY)
    down.clear()
    engine.resume(simulate=False)
    engine.run_until_idle()
    (second,) = engine.instances("order")
    assert (waiting(engine, second.id), [each for each, _ in expired(engine)]) == (["first"], [second.id])


@only_on("sqlite")
def test_messages_behind_a_parked_singleton_start_it_in_turn_without_what_was_kept_for_that(engine, clock, down):
    model = Process("order", singleton=True)
    model.start_on("placed")
    model.call("reserve")
    model.receive("paid", id="first")
    engine.deploy(model)
    id = engine.publish("placed", key="A-1").instance_id
    engine.run_until_idle()
    for name in ("paid", "placed", "placed"):
        engine.publish(name, key="A-1")
        clock.advance(2 * DAY)
    down.clear()
    for _ in range(2):
        engine.cancel(id)
        engine.run_until_idle()
        (id,) = [each.id for each in engine.instances(status="active")]
        assert waiting(engine, id) == ["first"]
    assert [(each.name, each.status) for each in engine.messages()] == [("paid", "expired")]
