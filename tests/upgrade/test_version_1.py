"""A database that version 1 has left behind opens, and all in it goes on."""

from contextlib import closing
from datetime import timedelta

import pytest
from server.camunda.rest import Rest, typed
from server.support import PASSWORD, Client
from support import own_connection, sql
from upgrade.dumps import digest, dump, kind_of, restore
from upgrade.population import ITEMS, VALUES

from wakeful import StoreError
from wakeful.core.data.tokens import WaitKind
from wakeful.server import create_app

KINDS = ["signal", "task", "message", "call", "timer", "join", "child"]
KINDS += ["broadcast", "condition", "event", "handler", "incident"]


@pytest.fixture
def old(url):
    return restore(url, 1)


def test_every_instance_is_where_it_was_and_finishes(old, engine, url, clock):
    ids = old["ids"]
    assert old["migrations"] == digest(kind_of(url), 1), "migration 1 has changed; see upgrade/dumps.py"
    assert set(KINDS) == set(WaitKind), "a new kind of wait needs an instance in the dump of a new version"
    assert [kind for kind in KINDS if kind not in {wait.kind for wait in engine.instance(ids[kind]).waits}] == []
    assert sql(url, "SELECT count(*) FROM wakeful_parts WHERE instance_id = ?", ids["loop"])[0][0] > 1
    assert engine.start("signal", key="signal", idempotency_key="signal") == ids["signal"]
    assert engine.job_report(old["resume"]).failed_again == [ids["parked"]]
    assert [(hold.service, hold.held_by) for hold in engine.holds()] == [("ship", "ada")]

    answer_with_the_old_tokens(engine, old)
    sent = bind_the_code(engine)
    engine.run_until_idle()
    assert sent == [ids["one-way"]]
    end_the_waits(engine, ids)
    for _ in range(2):
        engine.run_until_idle()
        clock.advance(timedelta(minutes=30))
    engine.run_until_idle()

    assert sent == [ids["one-way"], ids["held"]]
    assert [name for name, id in ids.items() if engine.instance(id).status != "completed"] == []
    variables = {name: engine.instance(id).variables for name, id in ids.items()}
    assert repr(variables["call"]) == repr(VALUES | {"price": 3})
    assert variables["loop"]["doubles"] == [2 * item for item in ITEMS[:-1]] + ["by its token"]
    assert (variables["stored input"], variables["child"]["price"]) == ({"stored": True}, 3)
    assert engine.instance(engine.start("message", key="early")).variables == {"sum": 5}
    assert engine.count("scheduled", "completed") == 1
    assert [event.kind for event in engine.history(ids["parked"])].count("resumed") == 2
    assert engine.doctor() == []


def test_a_buffered_message_that_expires_can_be_sent_again_under_its_key(old, engine, url, clock):
    sql(url, "INSERT INTO wakeful_receipts VALUES (?, 'mailbox early', '')", "publish\npaid\nearly\nevent")
    (message,) = engine.messages(key="early")
    clock.advance(message.expires_at - clock.now())
    id = engine.start("message", key="early")
    repeats = [engine.publish("paid", key="early", variables={"sum": n}, idempotency_key="event") for n in (6, 5, 5)]
    assert ([each.duplicate for each in repeats], engine.instance(id).variables) == ([True, False, True], {"sum": 5})


def answer_with_the_old_tokens(engine, old):
    tokens = old["reply_tokens"]
    assert engine.reply_token("quote", "ref-call") == tokens["call"]
    assert [engine.reply(tokens[name], {"price": 3}) for name in ("call", "called")] == ["applied"] * 2
    assert engine.reply(tokens["call"]) == "duplicate"
    assert engine.reply(old["loop_token"], "by its token") == "applied"
    with Client(create_app(engine), headers={"Authorization": f"Bearer {old['api_token']}"}) as client:
        locked = {"id": old["external_task"]}
        Rest(client).report(locked, "complete", 400, worker="another")
        Rest(client).report(locked, "complete", variables=typed(paid=True))
        assert client.get("/engine-rest/process-instance", auth=("ada", PASSWORD)).status_code == 200

    @engine.service("flaky")
    def mended(call):
        assert call.reply_token == tokens["parked"]


def bind_the_code(engine):
    sent = []
    for name in ("mail", "ship"):
        engine.service(name)(lambda call: sent.append(call.instance_id))
    engine.service("double")(lambda call: 2 * call.variables["item"])
    engine.handler("absent")(lambda ctx: None)
    return sent


def end_the_waits(engine, ids):
    engine.signal(ids["signal"])
    engine.signal(ids["join"], "slow")
    (task,) = engine.tasks(group="finance")
    engine.complete(task.id)
    engine.publish("paid", key="message", ttl=0)
    engine.publish("two", key="event", ttl=0)
    engine.broadcast("one")
    engine.set_variables(ids["condition"], {"ready": True})
    engine.set_variables(ids["incident"], {"parts": 2})
    engine.release("ship", at_once=True)
    assert sorted(engine.resume(simulate=False).recovered) == sorted([ids["incident"], ids["parked"]])


def test_a_database_of_a_newer_version_is_refused_untouched(old, engine, url, path):
    def content():
        return path.read_bytes() if kind_of(url) == "sqlite" else dump(url)

    sql(url, "INSERT INTO wakeful_schema VALUES (99)")
    before = content()
    with closing(own_connection(url)) as own:
        for use in (
            engine.count,
            engine.run_until_idle,
            lambda: engine.signal(old["ids"]["signal"]),
            lambda: engine.cancel(old["ids"]["signal"], connection=own),
            lambda: engine.publish("m", key="k", connection=own),
            lambda: engine.broadcast("b", connection=own),
        ):
            with pytest.raises(StoreError, match="schema 99, which needs a newer Wakeful"):
                use()
            own.commit()
    engine.close()
    assert content() == before
