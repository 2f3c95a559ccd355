"""A routed service that takes its requests and answers none."""

from datetime import timedelta

import pytest
from bus.test_http import server  # noqa: F401 - a fixture
from support import eventually, internals, kinds

from wakeful import Process


@pytest.mark.parametrize("transport", ["queue", "http"])
def test_it_is_held_and_probed_until_it_answers(connect, clock, request, transport):
    if transport == "queue":
        queues = request.getfixturevalue("queues")
        settings = {"routes": {"pay": f"queue:{queues.declare('pay')}"}, **queues.settings}

        def take():
            return queues.take("pay")["correlation_id"]

        def answer(token):
            queues.put("callbacks", {"correlation_id": token, "body": {}})
    else:
        endpoint = request.getfixturevalue("server")
        endpoint.answers, settings = [(202, b"")], {"routes": {"pay": endpoint.url}, "callback_url": "http://127.0.0.1"}

        def take():
            return eventually(lambda: endpoint.requests and endpoint.requests.pop(0))[1]["correlation_id"]

        def answer(token):
            engine.reply(token)

    engine, process = connect(holds={"failures": 3}, **settings), Process("p")
    with process.call("pay").on_timeout("10 minutes"):
        process.end("gave-up")
    engine.deploy(process)
    with engine.running():
        for id in engine.start_many("p", [{}] * 3):
            take()
            eventually(lambda id=id: "deferred" in kinds(engine, id))
        clock.advance(timedelta(minutes=10))
        eventually(lambda: internals(engine).supervisor.current_worker.breakers.tripped)
        assert "NoAnswer" in engine.holds()[0].reason
        engine.start_many("p", [{}] * 4)
        clock.advance(timedelta(seconds=5))
        probes = [take(), take()]
        assert [(hold.state, hold.waiting) for hold in engine.holds()] == [("held", 2)]
        answer(probes[0])
        for token in (take(), take(), probes[1]):
            answer(token)
        eventually(lambda: engine.count(status="completed") == 7 and not engine.holds())
