"""Several databases whose workers read one callback queue."""

import json
import shutil
import time
from contextlib import ExitStack
from datetime import timedelta

import pika
import pytest
from servers import ClusterNode, RabbitMQ
from support import calling, eventually, internals, kinds, sql, token_of
from watchdog.watching import alerts_in

from wakeful import Engine, Process, ServiceHost
from wakeful.bus.amqp.base import copy_lock

NOBODYS = {"correlation_id": "A" * 44, "body": {}}


@pytest.fixture
def settings(queues):
    return queues.settings | {"routes": {"pay": f"queue:{queues.declare('pay')}"}}


@pytest.fixture
def database(tmp_path, settings, clock):
    with ExitStack() as stack:

        def database(name, **more):
            url = name if "://" in name else f"sqlite:///{tmp_path}/{name}.db"
            engine = stack.enter_context(Engine(url, clock=clock, **settings | more))
            engine.deploy(calling("pay"))
            return engine

        yield database


def inbox(engine):
    return internals(engine).router._database_queue().queue


def state(queues, name):
    """None if there is no such queue."""
    try:
        with queues.connection.channel() as channel:
            return channel.queue_declare(name, passive=True).method
    except pika.exceptions.ChannelClosedByBroker:
        return None


def until_reading(queues, *engines):
    for engine in engines:
        eventually(lambda engine=engine: (found := state(queues, inbox(engine))) and found.consumer_count)


def ask(engine):
    id = engine.start("p")
    engine.run_until_idle()
    return id, {"correlation_id": token_of(engine, id), "body": {}}


def test_answers_wait_for_their_own_database_while_others_read_the_queue(database, settings, queues):
    engine, b, c = map(database, "abc")
    one_way = Process("q")
    one_way.notify("pay")
    engine.deploy(one_way)
    paid, failed, told = engine.start("p", {"n": 1}), engine.start("p", {"n": 0}), engine.start("q", {"n": 0})
    engine.run_until_idle()
    with ServiceHost(**settings) as host:
        host.service("pay", retries=0)(lambda call: {"n": 1 // call.variables["n"]})
        with b.running(), c.running(), host.running():
            queues.put("callbacks", {"correlation_id": token_of(engine, paid), "ref": "R-1"})
            eventually(lambda: state(queues, inbox(engine)).message_count == 4)
            with engine.running():
                assert (engine.wait(paid, 30).status, engine.wait(failed, 30).status) == ("completed", "suspended")
                assert eventually(lambda: engine.instance(told).incidents)[0].code == "ZeroDivisionError"
    assert queues.size("dead") == 0


def test_each_answer_is_applied_once_and_one_of_nobodys_is_dead_lettered_once(database, queues, postgres_url):
    engines = a, b, c = database("a"), database("b"), database(postgres_url)
    asked = [(engine, *ask(engine)) for engine in engines for _ in range(6)]
    with a.running(), b.running(), c.running():
        until_reading(queues, *engines)
        for message in [NOBODYS, *(answer for _, _, answer in asked)]:
            queues.put("callbacks", message)
        assert "no call has" in queues.dead_reason()
        assert {engine.wait(id, 30).status for engine, id, _ in asked} == {"completed"}
    assert [id for engine, id, _ in asked if "duplicate" in kinds(engine, id)] == []
    assert queues.size("dead") == 0


def test_a_database_that_is_gone_keeps_no_answer_from_another_nor_from_the_dead_letters(database, queues, clock):
    a, gone, b = database("a"), database("gone"), database("b")
    (_, lost), (id, answer) = ask(gone), ask(b)

    def is_completed_a_minute_later():
        clock.advance(timedelta(minutes=1))
        return b.instance(id).status == "completed"

    with a.running():
        queues.put("callbacks", lost)
        queues.put("callbacks", lost, headers={"x-wakeful-since": int(time.time() // 60) - 24 * 60})
        assert "has waited a day" in queues.dead_reason()
        queues.channel.basic_publish("", inbox(gone), json.dumps(answer))
        with b.running():
            eventually(is_completed_a_minute_later)
            eventually(lambda: state(queues, inbox(gone)).message_count == 1)
    assert queues.size("dead") == 0


def test_the_queue_of_a_database_that_has_long_been_gone_is_deleted(database, queues):
    gone = queues.declare("callbacks.0123abcd")
    queues.put("callbacks.databases", b"0123abcd", headers={"x-wakeful-since": 1})
    with database("a").running():
        queues.put("callbacks", NOBODYS)
        assert "no call has" in queues.dead_reason()
    assert state(queues, gone) is None
    # A database may be listed twice until the directory is next read.
    count = eventually(lambda: queues.size("callbacks.databases"))
    listed = {queues.take_raw("callbacks.databases")[1] for _ in range(count)}
    assert len(listed) == 1 and b"0123abcd" not in listed


def test_a_copy_of_a_database_passes_on_the_answers_of_its_original(database, queues, tmp_path):
    database("original").close()
    shutil.copy(tmp_path / "original.db", tmp_path / "copy.db")
    original, copy = database("original"), database("copy")
    id, answer = ask(original)
    with copy.running():
        queues.put("callbacks", answer)
        eventually(lambda: state(queues, inbox(original)).message_count)
        with original.running():
            assert original.wait(id, 30).status == "completed"


def start(queues, key):
    queues.put("commands", {"message_id": key, "service": "wakeful.start", "body": {"process": "p", "key": key}})


def refusals(caplog, queue):
    return [each.message for each in caplog.records if each.levelname == "ERROR" and f"{queue}' is not" in each.message]


def test_commands_wait_for_the_database_that_first_took_them(database, queues, caplog):
    first, second = database("first"), database("second")
    with first.running():
        start(queues, "A-1")
        eventually(first.count)
    with second.running():
        start(queues, "A-2")
        (refusal,) = eventually(lambda: refusals(caplog, "commands"))
        assert (queues.size("commands"), f"delete the queue {queues['commands.lock']!r}" in refusal) == (1, True)
        with first.running():
            eventually(lambda: first.count() == 2)
        queues.channel.queue_delete(queues["commands.lock"])
        start(queues, "B-1")
        eventually(second.count)
    assert ([each.key for each in second.instances()], first.count(), queues.size("dead")) == (["B-1"], 2, 0)


def test_a_copy_takes_neither_answers_nor_commands_until_its_original_is_gone(database, queues, tmp_path, caplog):
    original = database("original")
    asked, (later, late_answer) = [ask(original) for _ in range(6)], ask(original)
    sql(f"sqlite:///{tmp_path}/original.db", f"VACUUM INTO '{tmp_path}/copy.db'")
    copy = database("copy")
    with ExitStack() as stack:
        stack.enter_context(original.running())
        eventually(lambda: (found := state(queues, queues["commands"])) and found.consumer_count)
        with copy.running():
            eventually(lambda: refusals(caplog, "callbacks") and refusals(caplog, "commands"))
            for _, answer in asked:
                queues.put("callbacks", answer)
            assert {original.wait(id, 30).status for id, _ in asked} == {"completed"}
            assert copy.count(status="active") == 7
            stack.close()
            secret = sql(f"sqlite:///{tmp_path}/copy.db", "SELECT secret FROM wakeful_identity")[0][0].encode()
            queues.channel.queue_delete(copy_lock(queues.prefix, secret, "").name)  # As the broker does after a minute.
            queues.put("callbacks", late_answer)
            start(queues, "restored")
            assert copy.wait(later, 30).status == "completed"
            eventually(lambda: copy.count() == 8)


def test_the_workers_of_one_database_share_its_locks(database, queues, postgres_url, caplog):
    with database(postgres_url).running(), database(postgres_url).running():
        eventually(lambda: (found := state(queues, queues["callbacks"])) and found.consumer_count == 2)
    assert refusals(caplog, "callbacks") == []


def unread(engine):
    """What `doctor` says of it, once the workers have had a turn to report."""
    engine.clock.advance(timedelta(seconds=5))
    return [each.message for each in engine.doctor() if each.kind == "unread-queue"]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_commands_that_are_locked_by_a_database_that_is_gone_are_an_alert(database, queues, request, caplog, kind):
    with database("deleted").running() as deleted:
        start(queues, "A-1")
        eventually(deleted.count)
    name = request.getfixturevalue("postgres_url") if kind == "postgres" else "new"
    worker, operator = database(name, watchdog={"patience": 0}), database(name)
    with worker.running():
        start(queues, "B-1")
        (problem,) = eventually(lambda: unread(operator))
        assert f"delete the queue {queues['commands.lock']!r}" in problem
        eventually(lambda: unread(operator) and problem in "".join(alerts_in(caplog)))
        queues.channel.queue_delete(queues["commands.lock"])
        eventually(lambda: not unread(operator) and "cleared: A worker cannot read" in "".join(alerts_in(caplog)))
        eventually(worker.count)


def test_a_restricted_user_needs_no_lock_and_what_it_may_not_read_is_reported(database, queues, rabbitmq):
    user, queue_names = queues.prefix, rf"^(amq\.default|{queues.prefix}\.(pay|callbacks|commands|dead))$"
    rabbitmq.control("add_user", user, "s3cret-word")
    rabbitmq.control("set_permissions", user, queue_names, queue_names, "callbacks$")
    engine = database("restricted", amqp=queues.url.replace("guest:guest", f"{user}:s3cret-word"))
    id, answer = ask(engine)
    with engine.running():
        queues.put("callbacks", answer)
        assert engine.wait(id, 30).status == "completed"
        (problem,) = eventually(lambda: unread(engine))
        assert (problem.startswith(queues["commands"]), "ACCESS_REFUSED" in problem) == (True, True)
    with database("refused", amqp=queues.url.replace("guest:guest", f"{user}:wrong-word")).running() as refused:
        problem, *_ = eventually(lambda: unread(refused))
        assert ("refuses the user name or the password" in problem, "wrong-word" in problem) == (True, False)


def test_a_node_of_the_cluster_that_is_down_stops_nothing_for_having_the_locks(connect, servers):
    with RabbitMQ() as first, ClusterNode(first) as second, first.connect() as connection:
        channel = connection.channel()

        def consumers(queue):
            return channel.queue_declare(queue, durable=True).method.consumer_count

        for queue in ("wakeful.commands", "wakeful.callbacks", "wakeful.dead", "pay"):
            consumers(queue)
        with connect(amqp=second.url).running():
            eventually(lambda: consumers("wakeful.commands"))
        second.control("stop_app")
        engine = connect(amqp=first.url, routes={"pay": "queue:pay"})
        engine.deploy(calling("pay"))
        with engine.running():
            command = {"message_id": "1", "service": "wakeful.start", "body": {"process": "p"}}
            channel.basic_publish("", "wakeful.commands", json.dumps(command))
            request = json.loads(eventually(lambda: channel.basic_get("pay", auto_ack=True)[2]))
            answer = {"correlation_id": request["correlation_id"], "body": {}}
            channel.basic_publish("", request["reply_to"], json.dumps(answer))
            assert engine.wait(request["context"]["instance_id"], 30).status == "completed"
            second.control("start_app")
            eventually(lambda: channel.queue_declare("wakeful.commands.lock", passive=True).method.consumer_count)
