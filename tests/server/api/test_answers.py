import json
import queue
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from server.api.helpers import last_entry, ok, refused
from server.support import Client, on_sqlite
from support import calling, eventually, kinds, token_of

from wakeful import Process
from wakeful.server import create_app
from wakeful.server.serving import Server, address_of, listen


@pytest.fixture
def call(engine):
    """Starts an instance, and gives its id with the token of its call."""
    process = Process("p")
    with process.call("pay", result="result").on_fault("DECLINED", message_variable="why"):
        process.end("declined")
    engine.deploy(process)
    engine.service("pay")(lambda call: call.later(ref=call.instance_id))

    def call():
        id = engine.start("p")
        return id, token_of(engine, id)

    return call


def test_a_callback_tells_applied_duplicate_stale_and_unknown_apart(client_of, engine, call):
    stranger, (id, token), (cancelled, late) = client_of(), call(), call()
    engine.cancel(cancelled)
    assert ok(stranger.post(f"/callbacks/{token}", json={"receipt": "R-1"})) == {"outcome": "applied"}
    assert ok(stranger.post(f"/callbacks/{token}", json={"receipt": "R-2"})) == {"outcome": "duplicate"}
    assert ok(stranger.post(f"/callbacks/{late}")) == {"outcome": "stale"}
    assert engine.instance(id).variables == {"result": {"receipt": "R-1"}}
    for forged in (token[:30] + late[30:], "A" * 44, f"{token}/", ""):
        response = stranger.post(f"/callbacks/{forged}")
        assert refused(response) == (404, "unknown-token")
        assert "sending it again will not help" in response.text


@on_sqlite
def test_a_callback_takes_the_forms_of_a_direct_answer(client_of, engine, call):
    stranger = client_of()
    fault = {"fault": {"code": "DECLINED", "message": "no funds"}, "body": {"x": "1.0"}, "types": {"/x": "decimal"}}
    for body, variables in (
        ("", {"result": None}),
        ("[1.00000000000000000001]", {"result": [Decimal("1.00000000000000000001")]}),
        ('{"fault": null, "body": 1}', {"result": {"fault": None, "body": 1}}),
        (json.dumps(fault), {"why": "no funds", "x": Decimal("1.0")}),
    ):
        id, token = call()
        assert ok(stranger.post(f"/callbacks/{token}", content=body)) == {"outcome": "applied"}
        assert (engine.instance(id).status, engine.instance(id).variables) == ("completed", variables)


@on_sqlite
def test_a_credential_that_a_callback_echoes_is_not_stored(connect, engine, call):
    route = {"url": "http://pay.invalid/", "headers": {"Authorization": "Bearer sk_4eC39HqLyjWD"}}
    id, token = call()
    with Client(create_app(connect(routes={"other": route}))) as stranger:
        ok(stranger.post(f"/callbacks/{token}", json={"sent": "Bearer sk_4eC39HqLyjWD"}))
    assert engine.instance(id).variables == {"result": {"sent": "Bearer ***"}}


@on_sqlite
def test_a_failure_that_is_called_back_parks_the_call(client_of, engine, call):
    (id, token), failure = call(), {"failure": {"code": "IOException", "message": "not charged"}}
    assert refused(client_of().post(f"/callbacks/{token}", json={"failure": "not charged"}))[0] == 400
    assert ok(client_of().post(f"/callbacks/{token}", json=failure)) == {"outcome": "applied"}
    assert [each.cause for each in engine.instance(id).incidents] == ["IOException: not charged"]


@on_sqlite
def test_a_bad_callback_changes_nothing(client_of, engine, call):
    stranger, (id, token), read = client_of(), call(), []
    before = kinds(engine, id)
    for body in ("{", b"\xff", '{"fault": "x"}', '{"fault": {"message": "x"}}', r'"\ud800"', "[" * 99 + "]" * 99):
        assert refused(stranger.post(f"/callbacks/{token}", content=body))[0] == 400
    assert refused(stranger.post(f"/callbacks/{token}?transition=x")) == (400, "bad-argument")
    assert refused(stranger.post(f"/callbacks/{token}", content=b" " * (2**24 + 1))) == (413, "too-large")
    assert refused(stranger.post("/callbacks/short", content=(read.append(it) or it for it in [b"1"])))[0] == 404
    assert (kinds(engine, id), read) == (before, [])


@on_sqlite
def test_a_worker_finds_a_token_and_answers(client, client_of, engine, call):
    worker, (id, token), (declined, other) = client_of("worker"), call(), call()
    engine.run_until_idle()
    assert ok(worker.get("/api/reply-token", params={"service": "pay", "ref": id})) == {"token": token}
    reply = {"token": token, "variables": "1.50", "types": {"": "decimal"}}
    assert refused(worker.post("/api/replies", json=reply | {"transition": "x"})) == (400, "unknown-transition")
    assert ok(worker.post("/api/replies", json=reply)) == {"outcome": "applied"}
    assert last_entry(client) == ("worker", "send-reply", id, "applied", "done")
    ok(worker.post("/api/faults", json={"token": other, "code": "DECLINED", "message": "no funds"}))
    assert engine.instance(id).variables == {"result": Decimal("1.50")}
    assert engine.instance(declined).variables == {"why": "no funds"}


@on_sqlite
def test_a_late_answer_is_audited_for_its_instance_though_another_call_runs(client, engine, call):
    id, _ = call()
    engine.run_until_idle()
    engine.cancel(id)

    @engine.service("pay")
    def pay(call):
        token = ok(client.get("/api/reply-token", params={"service": "pay", "ref": id}))
        client.post("/api/replies", json=token)
        return call.later()

    call()
    engine.run_until_idle()
    assert last_entry(client)[1:] == ("send-reply", id, "stale", "done")


@on_sqlite
def test_a_routed_service_accepts_and_then_calls_the_address_that_it_was_given(connect):
    requests = queue.SimpleQueue()

    class Accepting(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(202)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Accepting) as service, listen("127.0.0.1", 0) as listener:
        routes = {"pay": {"url": f"http://127.0.0.1:{service.server_port}/"}}
        engine = connect(routes=routes, callback_url=f"{address_of(listener)}/callbacks?gateway=g")
        engine.deploy(calling("pay"))
        id, server, service.timeout = engine.start("p"), Server(engine, listener), 30
        (serving := threading.Thread(target=server.work)).start()
        try:
            service.handle_request()
            eventually(lambda: "deferred" in kinds(engine, id))
            answer = httpx.post(requests.get_nowait()["reply_to"], json={"receipt": "R-1"}, trust_env=False)
        finally:
            server.stop()
            serving.join()
    assert ok(answer) == {"outcome": "applied"}
    assert (engine.instance(id).status, engine.instance(id).variables) == ("completed", {"receipt": "R-1"})
