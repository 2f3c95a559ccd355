"""Holds on a service behind RabbitMQ, whose failures come back as answers."""

from datetime import timedelta

from support import calling, eventually, kinds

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
