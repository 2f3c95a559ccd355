"""Holds on a service behind RabbitMQ, whose failures come back as answers."""

from datetime import timedelta

from support import calling, eventually, internals, kinds

from wakeful import Process, ServiceHost

FAILURE = {"failure": {"code": "IOException", "message": "the disk is full"}}


def test_failure_answers_set_a_hold_off_and_only_a_reply_ends_it(connect, queues, clock):
    routes = {"pay": f"queue:{queues.declare('pay')}"}
    engine = connect(routes=routes, holds={"failures": 3, "failing_for": 0}, **queues.settings)
    engine.deploy(calling("pay"))

    def answer(count, message):
        requests = [queues.take("pay") for _ in range(count)]
        for request in requests:
            queues.put("callbacks", {"correlation_id": request["correlation_id"]} | message)
        return [request["context"]["instance_id"] for request in requests]

    with engine.running():
        # One by one, so that a request is delivered between each failure and the next.
        for _ in range(3):
            id = engine.start("p")
            answer(1, FAILURE)
            assert engine.wait(id, 30).status == "suspended"
        eventually(engine.holds)
        waiting = engine.start("p")
        clock.advance(timedelta(seconds=5))
        probed = answer(2, FAILURE)
        eventually(lambda: all("held" in kinds(engine, id) for id in probed))
        assert (waiting in probed, engine.instance(waiting).status) == (True, "active")
        assert [hold.state for hold in engine.holds()] == ["held"]
        clock.advance(timedelta(seconds=10))
        answer(1, {"body": {}})
        answer(3, {"body": {}})
        eventually(lambda: engine.count(status="completed") == 4 and not engine.holds())
    assert queues.size("pay") == 0


def test_one_way_calls_that_fail_in_a_row_in_a_host_set_a_hold_off_and_a_success_ends_it(connect, queues, clock):
    settings = queues.settings | {"routes": {"mail": f"queue:{queues.declare('mail')}"}}
    engine, process, sent = connect(holds={"failures": 3, "failing_for": 0}, **settings), Process("p"), []
    process.notify("mail")
    engine.deploy(process)

    def fail(count):
        for id in engine.start_many("p", [{"is_bad": True}] * count):
            eventually(lambda id=id: engine.instance(id).incidents)

    def is_over_a_second_later():
        clock.advance(timedelta(seconds=1))
        return len(sent) == 7 and not engine.holds()

    with engine.running():
        with ServiceHost(**settings) as host:
            host.service("mail", retries=0)(lambda call: 1 / 0 if call.variables else sent.append(call.instance_id))
            with host.running():
                fail(2)
                engine.start("p")
                eventually(lambda: sent and not internals(engine).store.breakers.all())
                fail(2)
                assert engine.holds() == []
                fail(1)
                eventually(engine.holds)
        engine.start("p")
        with ServiceHost(**settings) as mended:
            mended.service("mail")(lambda call: sent.append(call.instance_id))
            with mended.running():
                eventually(is_over_a_second_later)
    assert (len(set(sent)), queues.size("dead")) == (7, 0)
