"""Requests and callbacks, with plain pika at the other end."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pika
import pytest
from servers import free_port
from support import calling, esb, eventually, internals, jpdl, kinds, own_connection, sql, state, to, token_of, waiting

from wakeful import Engine, Process, ServiceHost


@pytest.fixture
def engine(connect, queues):
    engine = connect(routes={"S.pay": f"queue:{queues.declare('pay')}"}, lock_timeout=0.2, **queues.settings)
    engine.deploy(calling("S.pay"))
    return engine


def ask(engine, queues):
    id = engine.start("p", {"total": 5})
    return id, queues.take("pay")["correlation_id"]


def test_a_request_leaves_durably_and_its_reply_is_applied_once(engine, queues):
    engine.service("S.pay")(lambda call: pytest.fail("the route wins"))
    id = engine.start("p", {"total": 5}, key="A-1")
    engine.run_until_idle()
    properties, data = queues.take_raw("pay")
    token, callbacks = token_of(engine, id), queues["callbacks"]
    assert properties.message_id.startswith(f"{id}-2-")
    assert json.loads(data) == {
        "message_id": properties.message_id,
        "service": "S.pay",
        "body": {"total": 5},
        "correlation_id": token,
        "reply_to": callbacks,
        "fault_to": callbacks,
        "context": {"instance_id": id, "process": "p", "key": "A-1", "element": "S.pay", "visit": 2, "token": 1},
    }
    assert (properties.delivery_mode, properties.correlation_id, properties.reply_to) == (2, token, callbacks)
    # No worker has run in the background yet, and the queue for the answer is there all the same.
    queues.channel.basic_publish("", callbacks, json.dumps({"correlation_id": token, "body": {"n": 1}}), mandatory=True)
    with engine.running():
        assert engine.wait(id, 30).variables == {"total": 5, "n": 1}
        queues.put("callbacks", {"body": {"n": 2}}, correlation_id=token)
        eventually(lambda: kinds(engine, id)[-1] == "duplicate")
    assert (queues.size("callbacks"), queues.size("dead"), engine.instance(id).variables["n"]) == (0, 0, 1)


def test_a_fault_is_caught_and_a_failure_is_resumed_with_the_same_message(engine, queues):
    process = Process("p")
    with process.call("S.pay").on_fault("DECLINED"):
        process.wait("declined")
    engine.deploy(process)
    with engine.running():
        (declined, first), (failed, second) = ask(engine, queues), ask(engine, queues)
        queues.put("callbacks", {"correlation_id": first, "fault": {"code": "DECLINED"}})
        queues.put("callbacks", {"correlation_id": second, "failure": {"code": "IOException", "message": "disk"}})
        eventually(lambda: waiting(engine, declined) == ["declined"])
        assert engine.wait(failed, 30).incidents[0].cause == "IOException: disk"
        assert engine.resume(simulate=False).pending == [failed]
        assert queues.take("pay")["correlation_id"] == second


def test_a_callback_is_acknowledged_only_after_its_commit(engine, url, queues, caplog):
    id = engine.start("p")
    engine.run_until_idle()
    queues.put("callbacks", {"correlation_id": token_of(engine, id), "body": None})
    hasty = Engine(url, lock_timeout=0.05, grace=0, **queues.settings)
    with closing(own_connection(url)) as db:
        db.execute("BEGIN IMMEDIATE")
        with hasty, hasty.running():
            eventually(lambda: "waits for the database" in caplog.text)
    eventually(lambda: queues.size("callbacks") == 1)
    with engine.running():
        assert engine.wait(id, 30).status == "completed"


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"\xff{", "not valid JSON"),
        ({"body": {}}, "no correlation_id"),
        ({"correlation_id": "A" * 44, "body": {}}, "no call has"),
        ({"correlation_id": 7, "body": {}}, "no call has"),
    ],
)
def test_what_cannot_be_read_is_dead_lettered_whole_and_the_next_is_served(engine, queues, message, reason):
    with engine.running():
        id, token = ask(engine, queues)
        queues.put("callbacks", message)
        queues.put("callbacks", {"correlation_id": token, "body": {}})
        assert engine.wait(id, 30).status == "completed"
        properties, data = queues.take_raw("dead")
    assert reason in properties.headers["x-wakeful-reason"]
    assert (properties.headers["x-wakeful-queue"], properties.delivery_mode) == (queues["callbacks"], 2)
    assert data == (message if isinstance(message, bytes) else json.dumps(message).encode())


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"receipt": "r-1"}, "no body"),
        ({"body": [1]}, "must be a mapping"),
        ({"body": {}, "transition": "x"}, "no transition"),
        ({"fault": "DECLINED"}, "$.fault"),
        ({"body": None, "Failure": {"code": "IOException"}}, "did you mean 'failure'"),
        ({"body": {"on": "soon"}, "types": {"/on": "date"}}, "not of the type"),
        (b"\xff{", "not valid JSON"),
    ],
)
def test_an_unusable_answer_to_a_real_call_also_opens_an_incident(engine, queues, answer, reason):
    with engine.running():
        id, token = ask(engine, queues)
        queues.put("callbacks", answer, correlation_id=token)
        assert reason in queues.dead_reason()
    assert reason in engine.instance(id).incidents[0].message


@pytest.mark.parametrize("trouble", ["no queue", "no exchange", "full", "no broker"])
def test_an_undeliverable_request_reaches_the_models_exception_handler(connect, queues, trouble):
    route, settings = {"queue": queues["missing"], "retries": 1, "backoff": 0}, queues.settings
    if trouble == "no exchange":
        route["exchange"] = queues["missing"]
    if trouble == "full":
        route["queue"] = queues.declare("full", **{"x-max-length": 0, "x-overflow": "reject-publish"})
    if trouble == "no broker":
        settings["amqp"], route["timeout"] = f"amqp://ann:secret@127.0.0.1:{free_port()}/", 0.2
    engine = connect(routes={"S.pay": route}, **settings)
    engine.handler("h")(lambda ctx: ctx.variables.update(why=ctx.error.message) or "down")
    rescue = '<exception-handler exception-class="MessageDeliverException"><action class="h"/></exception-handler>'
    engine.deploy(jpdl(f'<node name="a">{esb("S.pay")}{rescue}{to("end")}{to("down")}</node>{state("down")}'))
    id = engine.start("p")
    engine.run_until_idle()
    said = {"no queue": "no queue has", "no exchange": "no exchange", "full": "may be full", "no broker": "ann:***@"}
    assert (waiting(engine, id), said[trouble] in engine.instance(id).variables["why"]) == (["down"], True)


def test_a_route_can_declare_its_queue_or_go_through_an_exchange(connect, queues):
    queues.channel.queue_bind(queues.declare("bound"), "amq.topic", f"{queues.prefix}.#")
    routes = {"a": {"queue": queues["new"], "declare": True}, "b": {"queue": queues["key"], "exchange": "amq.topic"}}
    engine, process = connect(routes=routes, **queues.settings), Process("p")
    for name in routes:
        process.notify(name)
    engine.deploy(process)
    engine.start("p")
    engine.run_until_idle()
    assert [sorted(queues.take(name)) for name in ("new", "bound")] == [
        ["body", "context", "message_id", "service"]
    ] * 2


def test_a_quorum_queue_is_used_as_it_is_and_a_deleted_queue_is_made_again(engine, queues):
    queues.declare("callbacks", **{"x-queue-type": "quorum"})
    with engine.running():
        for _ in range(2):
            id, token = ask(engine, queues)
            eventually(lambda: has_consumer(queues, "callbacks"))
            queues.channel.basic_publish("", queues["callbacks"], json.dumps({"correlation_id": token, "body": {}}))
            assert engine.wait(id, 30).status == "completed"
            queues.channel.queue_delete(queues["callbacks"])


def has_consumer(queues, name):
    try:
        with queues.connection.channel() as channel:
            return channel.queue_declare(queues[name], passive=True).method.consumer_count
    except pika.exceptions.ChannelClosedByBroker:
        return False


def test_the_example_service_in_plain_pika(connect, queues):
    engine = connect(routes={"billing.charge": {"queue": queues["charge"], "declare": True}}, **queues.settings)
    engine.deploy(calling("billing.charge"))
    example = Path(__file__).parents[2] / "examples/pika_service/charge.py"
    with subprocess.Popen([sys.executable, example, queues.url, queues["charge"]]) as service, engine.running():
        try:
            paid, declined = (engine.wait(engine.start("p", {"total": total}), 30) for total in (5, 5_000))
        finally:
            service.terminate()
    assert ("receipt" in paid.variables, declined.incidents[0].code) == (True, "DECLINED")


def test_both_ends_ride_out_a_restart_of_the_broker_and_no_try_is_spent(connect, own_rabbitmq):
    engine = connect(amqp=own_rabbitmq.url, routes={"pay": {"queue": "pay", "retries": 0, "declare": True}})
    engine.deploy(calling("pay"))
    with ServiceHost(own_rabbitmq.url) as host, engine.running():
        host.service("pay")(lambda call: None)
        queued = engine.start("p")
        eventually(lambda: "deferred" in kinds(engine, queued))
        own_rabbitmq.stop()
        held_up = engine.start("p")
        with host.running():
            own_rabbitmq.start()
            assert [engine.wait(id, 60).status for id in (queued, held_up)] == ["completed"] * 2


@pytest.mark.parametrize("body", [b"NaN", b'"K\xf8benhavn"'])
def test_the_call_is_found_in_an_answer_that_is_not_quite_json(engine, queues, body):
    with engine.running():
        id, token = ask(engine, queues)
        queues.put("callbacks", b'{"correlation_id": "%s", "body": {"x": %s}}' % (token.encode(), body))
        assert "not valid JSON" in engine.wait(id, 30).incidents[0].message


def test_a_reference_beside_null_fields_is_no_reply(engine, url, queues):
    with engine.running():
        id, token = ask(engine, queues)
        queues.put("callbacks", {"correlation_id": token, "ref": 123, "body": None, "fault": None})
        eventually(lambda: sql(url, "SELECT 1 FROM wakeful_references"))
    assert (engine.instance(id).status, engine.reply_token("S.pay", "123")) == ("active", token)


@pytest.mark.parametrize(
    "odd",
    [{"timestamp": 1_800_000_000 * 10**9}, {"message_id": b"\xff\xfe"}, {"headers": {b"n\xe5me": 1}}, {}],
    ids=["nanoseconds", "binary id", "latin-1 header", "binary routing key"],
)
def test_an_answer_with_amqp_fields_that_cannot_be_decoded_is_applied(engine, queues, odd):
    key = queues.prefix.encode() + (b"" if odd else b"\xff")
    queues.channel.exchange_declare(queues["all"], "fanout")
    queues.channel.queue_bind(queues.declare("callbacks"), queues["all"])
    with engine.running():
        id, token = ask(engine, queues)
        properties = pika.BasicProperties(content_type="application/json", correlation_id=token, app_id="x", **odd)
        queues.channel.basic_publish(queues["all"], key, '{"body": {"n": 1}}', properties)
        assert engine.wait(id, 30).variables["n"] == 1


def test_a_dead_letter_keeps_its_properties_but_neither_expires_nor_goes_elsewhere(engine, queues):
    headers = {"traceparent": "00-1", "CC": [queues.declare("copies")]}
    queues.put("callbacks", b"?", headers=headers, type="t", expiration="600000", user_id="guest")
    queues.put("callbacks", b"!", headers={"long": "x" * 100_000}, type="t")
    queues.declare("dead")
    with engine.running():
        letters = {data: properties for properties, data in (queues.take_raw("dead") for _ in range(2))}
    assert [(each.type, each.expiration) for each in letters.values()] == [("t", None)] * 2
    assert (letters[b"?"].headers["traceparent"], "long" in letters[b"!"].headers) == ("00-1", False)
    assert queues.size("copies") == 1


def test_dead_letters_are_counted_without_making_their_queue(connect, engine, queues):
    assert (internals(connect()).router.dead_letters(), internals(engine).router.dead_letters()) == ({}, {})
    queues.put("dead", b"?")
    assert internals(engine).router.dead_letters() == {queues["dead"]: 1}
    with pytest.raises(ConnectionError, match="cannot connect"):
        internals(connect(amqp=f"amqp://127.0.0.1:{free_port()}/")).router.dead_letters()


@pytest.mark.parametrize(
    ("mistake", "cause"), [(lambda url: url.replace(":guest", ":hunter2"), "password"), ("{}nowhere".format, "virtual")]
)
def test_a_broker_that_refuses_is_not_reported_as_away(connect, queues, caplog, mistake, cause):
    with connect(amqp=mistake(queues.url)).running():
        (said,) = eventually(lambda: [each for each in caplog.records if each.name == "wakeful"])
    assert (said.levelname, cause in said.getMessage(), "hunter2" in caplog.text) == ("ERROR", True, False)
