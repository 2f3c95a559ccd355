import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from engine.models import after, boundary, calls, catch, chain, for_each, message, process, signal, throw
from support import eventually, internals, kinds, own_connection, sql, waiting

from wakeful import AmbiguousMessage, InvalidArgument, ModelError, NoReceiver, UnreadableState

WAITS_FOR_A = process(catch("a", message("A")), "a")
LATER_WAITS_FOR_A = process('<userTask id="first"/>' + catch("a", message("A")), "first", "a")
NOTE = '<extensionElements><camunda:executionListener event="end" class="note"/></extensionElements>'
TAKES_EITHER_FOR_EVER = process(
    '<userTask id="first"/><eventBasedGateway id="choice"/>'
    + catch("a", NOTE + message("A"))
    + catch("b", NOTE + message("B"))
    + chain("choice", "a", "choice")
    + chain("choice", "b", "choice"),
    "first",
    "choice",
)


def note(ctx):
    ctx.variables["seen"] = [*ctx.variables.get("seen", []), ctx.variables["n"]]


def statuses(engine):
    return [each.status for each in engine.messages()]


def test_a_message_goes_to_the_wait_with_its_name_and_key(engine):
    engine.deploy(WAITS_FOR_A)
    one, two = engine.start("p", key=17), engine.start("p", key="18")
    (wait,) = engine.instance(one).waits
    assert (wait.kind, [(each.name, each.key) for each in wait.subscriptions]) == ("message", [("A", "17")])
    receipt = engine.publish("A", key="17", variables={"x": 1})
    assert (receipt.instance_id, receipt.duplicate) == (one, False)
    assert (engine.instance(one).status, engine.instance(one).variables) == ("completed", {"x": 1})
    assert waiting(engine, two) == ["a"]
    assert "message" in kinds(engine, one)


def test_no_key_is_no_wildcard(engine):
    engine.deploy(WAITS_FOR_A)
    keyed = engine.start("p", key="k")
    with pytest.raises(NoReceiver, match="'A' with no key"):
        engine.publish("A", ttl=0)
    keyless = engine.start("p")
    with pytest.raises(NoReceiver, match="the key 'other'"):
        engine.publish("A", key="other", ttl=0)
    assert engine.publish("A", ttl=0).instance_id == keyless
    assert waiting(engine, keyed) == ["a"]
    assert statuses(engine) == []


@pytest.mark.parametrize("arguments", [{"key": ""}, {"key": True}, {"key": ["k"]}, {"ttl": -1}, {"ttl": "1d"}])
def test_bad_arguments_are_refused(engine, arguments):
    with pytest.raises(InvalidArgument):
        engine.publish("A", **arguments)


def test_several_matches_are_refused(engine):
    engine.deploy(WAITS_FOR_A)
    ids = [engine.start("p", key="k") for _ in range(2)]
    with pytest.raises(AmbiguousMessage, match=ids[0]):
        engine.publish("A", key="k")
    assert [waiting(engine, id) for id in ids] == [["a"], ["a"]]
    assert statuses(engine) == []


def test_an_early_message_is_kept_for_one_wait(engine):
    engine.deploy(WAITS_FOR_A)
    assert engine.publish("A", key="k", variables={"x": 1}).instance_id is None
    (kept,) = engine.messages("A", "k")
    assert (kept.status, kept.key, kept.variables) == ("buffered", "k", {"x": 1})
    assert list(engine.messages("B")) == list(engine.messages(key="other")) == []
    first, second = engine.start("p", key="k"), engine.start("p", key="k")
    assert engine.instance(first).variables == {"x": 1}
    assert (waiting(engine, first), waiting(engine, second), statuses(engine)) == ([], ["a"], [])


def test_instances_of_one_commit_share_the_buffered_messages_out(engine):
    engine.deploy(WAITS_FOR_A)
    for n in range(30):
        engine.publish("A", variables={"n": n})
    ids = engine.start_many("p", [None] * 40)
    assert [engine.instance(id).variables.get("n") for id in ids] == [*range(30), *[None] * 10]


def test_an_expired_message_is_never_delivered_but_can_be_seen(engine, clock):
    engine.deploy(WAITS_FOR_A)
    engine.publish("A", key="k", ttl=timedelta(minutes=1))
    clock.advance(timedelta(minutes=1))
    assert waiting(engine, engine.start("p", key="k")) == ["a"]
    assert statuses(engine) == ["expired"]
    clock.advance(timedelta(days=14))
    engine.run_until_idle()
    assert statuses(engine) == []


def test_a_repeat_takes_effect_once_even_after_the_first_was_consumed(engine):
    engine.deploy(WAITS_FOR_A)
    first = engine.start("p", key="k")
    assert not engine.publish("A", key="k", idempotency_key="m1", ttl=0).duplicate
    second = engine.start("p", key="k")
    again = engine.publish("A", key="k", idempotency_key="m1", ttl=0)
    assert (again.instance_id, again.duplicate, waiting(engine, second)) == (first, True, ["a"])
    buffered = [engine.publish("B", idempotency_key="m1") for _ in range(2)]
    assert [(each.instance_id, each.duplicate) for each in buffered] == [(None, False), (None, True)]
    assert statuses(engine) == ["buffered"]


def test_buffered_messages_keep_their_order_across_names(engine):
    engine.handler("note")(note)
    engine.deploy(TAKES_EITHER_FOR_EVER)
    id = engine.start("p", key="k")
    for n, name in enumerate("BABBAAB"):
        engine.publish(name, key="k", variables={"n": n})
    engine.signal(id)
    assert engine.instance(id).variables["seen"] == list(range(7))


def test_a_long_backlog_is_taken_in_several_steps_and_none_overtakes_it(engine):
    engine.handler("note")(note)
    engine.deploy(TAKES_EITHER_FOR_EVER)
    id = engine.start("p", key="k")
    for n in range(250):
        engine.publish("AB"[n % 3 % 2], key="k", variables={"n": n})
    engine.signal(id)
    assert len(engine.instance(id).variables["seen"]) < 250
    engine.publish("A", key="k", variables={"n": 250})
    engine.run_until_idle()
    assert engine.instance(id).variables["seen"] == list(range(251))


def test_a_boundary_event_that_does_not_interrupt_takes_every_buffered_message(engine):
    body = '<userTask id="work"/><userTask id="extra"/>' + boundary("b", "work", message("A"), False)
    engine.deploy(process(body + chain("b", "extra"), "work"))
    for _ in range(3):
        engine.publish("A", key="k")
    id = engine.start("p", key="k")
    engine.publish("A", key="k", ttl=0)
    assert waiting(engine, id) == ["work", *["extra"] * 4]


def test_a_message_that_starts_an_instance_is_not_also_its_next(engine):
    engine.deploy(process(catch("a", message("A")), "a", start=message("A")))
    id = engine.publish("A", key="k", variables={"x": 1}).instance_id
    instance = engine.instance(id)
    assert (instance.key, instance.variables, waiting(engine, id)) == ("k", {"x": 1}, ["a"])
    assert engine.publish("A", key="k").instance_id == id
    assert engine.publish("A", key="k").instance_id != id


def test_only_the_latest_version_is_started_and_a_message_starts_one_process(engine):
    engine.deploy(process("", start=message("A")))
    with pytest.raises(ModelError, match="would start 'p' and 'q'"):
        engine.deploy(process("", name="q", start=message("A")))
    engine.deploy(process("", start=message("B")), process("", name="q", start=message("A")))
    started = [engine.instance(engine.publish(name).instance_id) for name in "AB"]
    assert [(each.process, each.version) for each in started] == [("q", 1), ("p", 2)]


def test_ended_waits_leave_no_subscription(engine, url):
    engine.deploy(process('<userTask id="work"/>' + boundary("b", "work", message("A")), "work"))
    engine.signal(engine.start("p"))
    engine.cancel(engine.start("p"))
    assert sql(url, "SELECT * FROM wakeful_subscriptions") == []


def test_a_message_and_its_wait_that_race_in_two_programs_meet(connect):
    one, other = connect(), connect()
    one.deploy(LATER_WAITS_FOR_A)
    ids = one.start_many("p", [None] * 150, keys=range(150))
    together = threading.Barrier(2)

    def in_step(act):
        for key, id in enumerate(ids):
            together.wait(30)
            act(key, id)

    with ThreadPoolExecutor(2) as pool:
        subscribing = pool.submit(in_step, lambda key, id: one.signal(id))
        publishing = pool.submit(in_step, lambda key, id: other.publish("A", key=key))
        subscribing.result(), publishing.result()
    assert (one.count(status="completed"), statuses(one)) == (150, [])


@pytest.mark.parametrize("interloper", ["message", "wait"])
def test_what_comes_between_a_look_and_its_commit_is_noticed(connect, monkeypatch, interloper):
    one, other = connect(), connect()
    one.deploy(LATER_WAITS_FOR_A)
    id = one.start("p", key="k")
    acts = {"message": lambda engine: engine.publish("A", key="k"), "wait": lambda engine: engine.signal(id)}
    store, pending = internals(one).store, [acts.pop(interloper)]
    commit = store.commit

    def commit_after_the_other(*arguments):
        while pending:
            pending.pop()(other)
        return commit(*arguments)

    monkeypatch.setattr(store, "commit", commit_after_the_other)
    acts.popitem()[1](one)
    assert (one.instance(id).status, statuses(one)) == ("completed", [])


def test_threads_that_share_a_commit_lose_no_message(engine):
    engine.deploy(LATER_WAITS_FOR_A)
    ids = engine.start_many("p", [None] * 200, keys=range(200))
    with ThreadPoolExecutor(8) as pool:
        futures = [
            future
            for key, id in enumerate(ids)
            for future in (pool.submit(engine.signal, id), pool.submit(engine.publish, "A", key=key))
        ]
        [future.result() for future in futures]
    assert (engine.count(status="completed"), statuses(engine)) == (200, [])


def test_many_senders_reach_one_instance_each_in_its_order(connect):
    engines = [connect(), connect()]
    for engine in engines:
        engine.handler("note")(note)
    engine.deploy(TAKES_EITHER_FOR_EVER)
    id = engine.start("p", key="k")
    engine.signal(id)

    def send(sender):
        for n in range(15):
            engines[sender % 2].publish("AB"[n % 2], key="k", variables={"n": [sender, n]}, ttl=0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(4)))
    seen = engine.instance(id).variables["seen"]
    assert [[n for each, n in seen if each == sender] for sender in range(4)] == [list(range(15))] * 4


def test_racing_start_messages_of_one_key_start_one_instance(connect):
    engines = [connect(), connect()]
    body = '<userTask id="work"/>' + boundary("b", "work", message("A"), False)
    engines[0].deploy(process(body, "work", start=message("A")))
    with ThreadPoolExecutor(4) as pool:
        receipts = list(pool.map(lambda n: engines[n % 2].publish("A", key=n // 4), range(80)))
    assert len({receipt.instance_id for receipt in receipts}) == engines[0].count() == 20


def test_a_message_joins_the_callers_transaction(engine, url):
    engine.deploy(WAITS_FOR_A)
    id = engine.start("p", key="k")
    with closing(own_connection(url)) as db:
        engine.publish("A", key="k", variables={"x": "lost"}, idempotency_key=1, connection=db)
        db.rollback()
        receipts = [engine.publish("A", key="k", variables={"x": 1}, idempotency_key=1, connection=db) for _ in "12"]
        with pytest.raises(NoReceiver):
            engine.publish("B", ttl=0, connection=db)
        db.commit()
    assert [(each.instance_id, each.duplicate) for each in receipts] == [(None, False), (None, True)]
    assert statuses(engine) == ["pending"]
    engine.run_until_idle()
    assert (engine.instance(id).variables, statuses(engine)) == ({"x": 1}, [])
    assert sql(url, "SELECT * FROM wakeful_work") == []


def test_a_start_and_its_message_in_one_transaction_meet(engine, url):
    engine.deploy(WAITS_FOR_A)
    with engine.running(), closing(own_connection(url)) as db:
        id = engine.start("p", key="k", connection=db)
        engine.publish("A", key="k", connection=db)
        db.commit()
        eventually(lambda: engine.instance(id).status == "completed")


def test_a_later_message_does_not_overtake_those_of_a_transaction(engine, url):
    engine.handler("note")(note)
    engine.deploy(TAKES_EITHER_FOR_EVER)
    id = engine.start("p", key="k")
    engine.signal(id)
    with closing(own_connection(url)) as db:
        for n, name in enumerate("BAB"):
            engine.publish(name, key="k", variables={"n": n}, connection=db)
        db.commit()
    engine.publish("A", key="k", variables={"n": 3})
    assert engine.instance(id).variables["seen"] == [0, 1, 2, 3]


def test_a_transactions_message_that_cannot_be_delivered_is_kept_with_the_reason(engine, url, clock):
    engine.deploy(WAITS_FOR_A)
    with closing(own_connection(url)) as db:
        engine.publish("A", key="twice", connection=db)
        engine.publish("A", key="late", ttl=60, connection=db)
        db.commit()
    engine.start_many("p", [None, None], keys=["twice"] * 2)
    clock.advance(timedelta(minutes=2))
    late = engine.start("p", key="late")
    engine.run_until_idle()
    refused, expired = engine.messages()
    assert (refused.status, expired.status, waiting(engine, late)) == ("refused", "expired", ["a"])
    assert "several waits" in refused.reason


def test_a_broadcast_reaches_all_who_listen_now_and_starts_processes(engine):
    engine.deploy(process(catch("s", signal("S")), "s"), process("", name="q", start=signal("S")))
    ids = engine.start_many("p", [None] * 600)
    engine.broadcast("S", {"x": 1}, idempotency_key="once")
    late = engine.start("p")
    engine.broadcast("S", {"x": 2}, idempotency_key="once")
    engine.broadcast("T")
    assert engine.count("p", "completed") == len(ids)
    assert [each.variables for each in engine.instances("q")] == [engine.instance(ids[-1]).variables] == [{"x": 1}]
    assert (waiting(engine, late), statuses(engine)) == (["s"], [])


def test_signals_that_are_thrown_in_turn_are_heard_in_turn(engine):
    engine.deploy(process(catch("s", signal("S")) + catch("t", signal("T")), "s", "t"))
    engine.deploy(process(throw("s", signal("S")) + throw("t", signal("T")), "s", "t", name="q"))
    id = engine.start("p")
    engine.start("q")
    assert engine.instance(id).status == "completed"


@pytest.mark.parametrize(("order", "status"), [(("call", "s"), "completed"), (("s", "call"), "active")])
def test_a_signal_reaches_an_instance_that_was_called_before_it_and_no_later_one(engine, order, status):
    engine.deploy(process(catch("s", signal("S")), "s", name="child"))
    branches = "".join(chain("fork", each) for each in order)
    engine.deploy(
        process('<parallelGateway id="fork"/>' + calls("call", "child") + throw("s", signal("S")) + branches, "fork")
    )
    assert engine.instance(engine.start("p")).status == status


def test_a_broadcast_joins_the_callers_transaction(engine, url):
    engine.deploy(process(catch("s", signal("S")), "s"))
    id = engine.start("p")
    with closing(own_connection(url)) as db:
        engine.broadcast("S", {"x": 0}, connection=db)
        db.rollback()
        engine.broadcast("S", {"x": 1}, connection=db)
        db.commit()
    engine.run_until_idle()
    assert engine.instance(id).variables == {"x": 1}


def test_conditions_start_instances_and_end_waits(engine):
    def when(text):
        return f"<conditionalEventDefinition><condition>{text}</condition></conditionalEventDefinition>"

    engine.deploy(process(catch("c", when("${paid}")), "c", start=when("${total > 10}")))
    assert engine.evaluate({"total": 5}) == engine.evaluate({}) == []
    (id,) = engine.evaluate({"total": 50}, key="k")
    engine.set_variables(id, {"paid": False})
    assert waiting(engine, id) == ["c"]
    engine.set_variables(id, {"paid": True})
    assert (engine.instance(id).status, engine.count()) == ("completed", 1)


def test_messages_from_asyncio(engine):
    async def main():
        await engine.aio.publish("A", key="k")
        return [each.key async for each in engine.aio.messages()]

    assert asyncio.run(main()) == ["k"]


@pytest.mark.parametrize("earlier", [0, 2])
def test_a_committed_message_beats_the_timeout_of_its_open_wait_however_late_the_worker(engine, url, clock, earlier):
    body = '<receiveTask id="r" messageRef="A"/><userTask id="paid"/>' + boundary("late", "r", after("PT1H"))
    engine.deploy(process(body, "r", "paid"))
    id = engine.start("p", key="k")
    with closing(own_connection(url)) as db:
        for name in "B" * earlier + "A":
            engine.publish(name, key="k", ttl=60, connection=db)
        db.commit()
    clock.advance(timedelta(hours=2))
    engine.run_until_idle()
    assert (waiting(engine, id), statuses(engine)) == (["paid"], ["expired"] * earlier)


def test_a_transactions_messages_are_each_delivered_once_and_in_order(engine, url):
    engine.handler("note")(note)
    engine.deploy(process('<userTask id="work"/>' + boundary("b", "work", NOTE + message("A"), False), "work"))
    id = engine.start("p", key="k")
    with closing(own_connection(url)) as db:
        for n in range(120):
            engine.publish("A", key="k", variables={"n": n}, connection=db)
        db.commit()
    engine.run_until_idle()
    assert (engine.instance(id).variables["seen"], statuses(engine)) == (list(range(120)), [])


def test_a_message_reaches_an_instance_that_is_still_busy(engine):
    body = f'<task id="work">{for_each()}</task><userTask id="stopped"/>' + boundary("b", "work", message("A"))
    engine.deploy(process(body + chain("b", "stopped"), "work"))
    id = engine.start("p", {"items": [0] * 5_000}, key="k")
    assert engine.publish("A", key="k", ttl=0).instance_id == id
    assert waiting(engine, id) == ["stopped"]


def test_a_signal_follows_what_was_stored_before_it(engine, url):
    listens = catch("t", signal("T"))
    engine.deploy(
        process('<userTask id="first"/>' + listens, "first", "t"),
        process(listens, "t", name="plain"),
        process(listens, "t", name="signalled", start=signal("S")),
    )
    id = engine.start("p")
    with closing(own_connection(url)) as db:
        engine.signal(id, connection=db)
        engine.start("plain", connection=db)
        engine.broadcast("S", connection=db)
        engine.broadcast("T", connection=db)
        db.commit()
    engine.run_until_idle()
    assert engine.count(status="completed") == 3


def test_a_child_does_not_hear_the_signals_that_were_thrown_before_its_call(engine):
    engine.deploy(process(catch("t", signal("T")), "t", name="child"))
    engine.deploy(process(throw("s", signal("S")) + throw("t", signal("T")) + calls("call", "child"), "s", "t", "call"))
    assert engine.instance(engine.start("p")).status == "active"


def test_a_process_that_throws_its_own_start_signal_is_parked(engine, monkeypatch):
    monkeypatch.setattr("wakeful.core.kernel.step.MAX_DEPTH", 20)
    engine.deploy(process(throw("s", signal("S")), "s", start=signal("S")))
    engine.broadcast("S")
    engine.run_until_idle()
    assert (engine.count(status="completed"), engine.count(status="suspended")) == (20, 1)


def test_a_condition_frees_a_parked_token(engine):
    when = "<conditionalEventDefinition><condition>${stop}</condition></conditionalEventDefinition>"
    engine.deploy(process(calls("call", "nowhere") + boundary("b", "call", when), "call"))
    id = engine.start("p")
    assert engine.instance(id).status == "suspended"
    engine.set_variables(id, {"stop": True})
    assert (engine.instance(id).status, engine.instance(id).incidents) == ("completed", [])


def test_a_damaged_message_holds_up_no_other(engine, url):
    engine.deploy(WAITS_FOR_A)
    engine.publish("A", key="buffered")
    id = engine.start("p", key="k")
    with closing(own_connection(url)) as db:
        engine.publish("A", key="k", connection=db)
        db.commit()
    sql(url, "UPDATE wakeful_messages SET body = ?", b"\xc1")
    engine.run_until_idle()
    assert "cannot be read" in next(engine.messages(key="k")).reason
    assert engine.publish("A", key="k").instance_id == id
    with pytest.raises(UnreadableState):
        engine.start("p", key="buffered")


@pytest.mark.parametrize("name", ["token", "node"])
@pytest.mark.parametrize("condition", ["${NAME == 1}", "${NAME != null}", "${not empty NAME}"])
def test_a_condition_waits_for_a_variable_with_the_name_of_an_object_of_jpdl(engine, name, condition):
    text = condition.replace("NAME", name)
    when = f"<conditionalEventDefinition><condition>{text}</condition></conditionalEventDefinition>"
    engine.deploy(process(catch("c", when), "c"))
    id = engine.start("p")
    assert (engine.instance(id).status, waiting(engine, id)) == ("active", ["c"])
    engine.set_variables(id, {name: 1})
    assert engine.instance(id).status == "completed"
