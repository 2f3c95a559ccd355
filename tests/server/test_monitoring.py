"""Health, readiness, metrics, and what is recorded of each request."""

import logging
import threading
from datetime import timedelta

import httpx
import pytest
from fastapi import FastAPI
from server.support import Client, on_sqlite
from support import calling, eventually, internals, sql, token_of
from telemetry.support import PARENT, SPAN_ID, TRACE_ID, current_headers, exporter, ids, read_metrics

from wakeful import Engine, Fault, Process
from wakeful.access import Role
from wakeful.server import create_app
from wakeful.server.auth import AuthRouter
from wakeful.server.monitoring import routes
from wakeful.server.request import AppRequest

__all__ = ["exporter"]


@pytest.fixture
def scrape(client_of):
    viewer = client_of("viewer")
    return lambda: read_metrics(viewer.get("/metrics").raise_for_status().text)


@pytest.fixture
def secret_route(app, engine):
    """A route with a credential in its path, in a router within a router. It starts an instance."""
    outer, inner = AuthRouter("/api/outer"), AuthRouter("/inner")

    @inner.get("/{secret}", Role.VIEWER, audited=False)
    @inner.post("/{secret}", Role.VIEWER, audited=False)
    def start(request: AppRequest, secret: str, by: int = 1) -> str:
        return request.engine.start("p", {"n": 1 // by})

    outer.include_router(inner)
    app.include_router(outer)
    engine.deploy(calling("look"))
    return "/api/outer/inner/{secret}"


def reason(response):
    assert response.status_code == 503
    return response.text


def test_with_no_database_the_server_is_alive_and_not_ready(tmp_path, caplog):
    with Engine(f"sqlite:///{tmp_path}/hidden/engine.db") as engine, Client(create_app(engine)) as client:
        assert client.get("/health").json() == {"status": "alive"}
        for _ in range(2):
            said = reason(client.get("/ready"))
            assert "the database does not answer" in said and "hidden" not in said
        assert caplog.text.count("hidden/engine.db") == 1
        (tmp_path / "hidden").mkdir()
        assert client.get("/ready").json() == {"status": "ready"}


def test_ready_needs_the_worker_if_there_is_one_and_ends_with_a_stop(app, engine, client_of):
    client = client_of()
    assert client.get("/ready").status_code == 200
    app.state.has_worker = True
    assert "the worker is not running" in reason(client.get("/ready"))
    with engine.running():
        assert client.get("/ready").status_code == 200
        app.state.stopping.set()
        assert "the server is stopping" in reason(client.get("/ready"))
        assert client.get("/health").status_code == 200


@on_sqlite
def test_a_database_that_hangs_holds_up_one_thread_and_no_answer(engine, client_of, monkeypatch):
    client = client_of()
    with internals(engine).store.database.reading(), monkeypatch.context() as patched:
        patched.setattr(routes, "PROBE_TIMEOUT", 0.02)
        for _ in range(3):
            assert "the database does not answer" in reason(client.get("/ready"))
        assert [thread.name for thread in threading.enumerate()].count("wakeful probe") == 1
    eventually(lambda: client.get("/ready").status_code == 200)


@on_sqlite
def test_a_real_server_with_its_worker_is_ready(engine, serve):
    assert httpx.get(f"{serve(engine)}/ready").json() == {"status": "ready"}


@on_sqlite
def test_metrics_need_a_login(client_of):
    assert client_of().get("/metrics").status_code == 401
    assert client_of("viewer").get("/metrics").headers["content-type"].startswith("text/plain; version=0.0.4")


def test_backlog_waits_and_instances(engine, clock, scrape):
    odd, sleeps = 'say "hi" \\ {é}', Process("sleeps")
    sleeps.sleep(timedelta(minutes=5))
    engine.deploy(calling("pay"), calling("mail", name=odd), sleeps, Process("unused"))
    first, second = engine.start_many("p", [{}, {}])
    clock.advance(timedelta(minutes=1))
    engine.start_many("p", [{}] * 3)
    engine.start("sleeps")
    engine.start(odd)
    clock.advance(timedelta(minutes=1))
    metrics = scrape()
    assert metrics["backlog"] == {("service:pay",): 5, ("service:mail",): 1, ("step",): 0}
    assert metrics["oldest_wait_seconds"] == {("service:pay",): 120, ("service:mail",): 60, ("step",): 0}
    assert metrics["oldest_instance_seconds"] == {("p",): 120, (odd,): 60, ("sleeps",): 60, ("unused",): 0}
    engine.cancel(first)
    engine.reply(token_of(engine, second))
    clock.advance(timedelta(minutes=5))
    metrics = scrape()
    assert (metrics["backlog"]["step",], metrics["oldest_wait_seconds"]["step",]) == (1, 60)
    assert metrics["oldest_instance_seconds"]["p",] == 360
    assert metrics["instances_running"] == {("p",): 3, (odd,): 1, ("sleeps",): 1, ("unused",): 0}
    ended = {labels: count for labels, count in metrics["instances_ended_total"].items() if count}
    assert ended == {("p", "completed"): 1, ("p", "cancelled"): 1}


def test_incidents_holds_and_workers(engine, scrape):
    engine.deploy(calling("pay"))
    tokens = [token_of(engine, id) for id in engine.start_many("p", [{}] * 3)]
    engine.fault(tokens[0], "DECLINED", "card 1")
    engine.fault(tokens[1], "DECLINED", "card 2")
    engine.fault(tokens[2], f"NO {tokens[2]}")
    engine.service("mail")(lambda call: None)
    engine.hold("mail")
    many, one = engine.causes()
    with engine.running():
        metrics = scrape()
    assert metrics["incidents"] == {(many.id, "DECLINED", "pay"): 2, (one.id, "NO ***", "pay"): 1, ("other", "", ""): 0}
    assert (metrics["held_services"], metrics["workers"]) == ({("mail", "held"): 1}, {(): 1})
    assert metrics["backlog"]["service:mail",] == 0
    assert scrape()["workers"] == {(): 0}


@on_sqlite
@pytest.mark.parametrize("is_async", [False, True])
def test_each_try_is_timed_once_by_its_outcome(engine, scrape, is_async):
    def pay(call):
        if call.key == "fault" or (call.key == "error" and call.attempt == 1):
            raise Fault("NO") if call.key == "fault" else OSError()
        return call.later() if call.key == "later" else None

    async def pay_async(call):
        return pay(call)

    engine.service("pay", backoff=0)(pay_async if is_async else pay)
    engine.deploy(calling("pay"))
    assert scrape()["step_seconds_count"] == {(): 0}
    engine.start_many("p", [{}] * 4, keys=["ok", "later", "fault", "error"])
    assert (scrape()["step_seconds_count"], scrape()["step_inputs_total"]) == ({(): 1}, {(): 4})
    engine.run_until_idle()
    metrics = scrape()
    tries = {outcome: count for (outcome, _), count in metrics["service_try_seconds_count"].items()}
    assert tries == {"ok": 2, "later": 1, "fault": 1, "error": 1}
    assert metrics["step_seconds_sum"][()] > 0 and metrics["service_try_seconds_sum"]["ok", "pay"] > 0


@on_sqlite
def test_a_try_that_hangs_counts_at_its_limit_and_not_again(engine, scrape):
    released, threads = threading.Event(), []

    @engine.service("pay", timeout=0.02, retries=0)
    def pay(call):
        threads.append(threading.current_thread())
        released.wait(30)

    engine.deploy(calling("pay"))
    scrape()
    engine.start("p")
    engine.run_until_idle()
    released.set()
    threads[0].join()
    assert scrape()["service_try_seconds_count"] == {("timeout", "pay"): 1}


@on_sqlite
def test_two_apps_have_their_own_timings_and_a_broken_database_leaves_them(engine, scrape, url, connect):
    other = connect()
    with Client(create_app(other)):
        scrape()
        other.deploy(calling("pay"))
        other.start("p")
    engine.start("p")
    assert (scrape()["step_inputs_total"], scrape()["instances_running"]) == ({(): 1}, {("p",): 2})
    sql(url, "DROP TABLE wakeful_holds")
    metrics = scrape()
    assert (metrics["database_up"], metrics["step_inputs_total"], "backlog" in metrics) == ({(): 0}, {(): 1}, False)


@on_sqlite
def test_each_request_is_logged_by_its_route(client, client_of, secret_route, caplog):
    anyone = client_of()
    with caplog.at_level(logging.DEBUG, "wakeful.access"):
        client.post("/api/outer/inner/hush?code=hush")
        client.get("/api/outer/inner/hush")
        anyone.get("/api/outer/inner/hush")
        anyone.get("/health")
        anyone.request("HUSH", "/api/hush")
        with pytest.raises(ZeroDivisionError):
            client.get("/api/outer/inner/hush?by=0")
    records = [each for each in caplog.records if each.name == "wakeful.access"]
    assert [(each.levelname, each.method, each.route, each.status, each.user) for each in records] == [
        ("INFO", "POST", secret_route, 200, "admin"),
        ("DEBUG", "GET", secret_route, 200, "admin"),
        ("INFO", "GET", secret_route, 401, None),
        ("DEBUG", "GET", "/health", 200, None),
        ("INFO", "_OTHER", None, 404, None),
        ("WARNING", "GET", secret_route, 500, "admin"),
    ]
    assert records[0].getMessage() == f"POST {secret_route} 200 {records[0].duration_ms} ms admin"
    assert "hush" not in repr([vars(each) for each in records]).lower()


@on_sqlite
def test_with_no_sdk_a_requests_context_reaches_the_service_unchanged(engine, client, secret_route):
    seen = []
    engine.service("look")(lambda call: seen.append(current_headers()))
    traced = [("traceparent", PARENT), ("tracestate", "a=1"), ("tracestate", "b=2")]
    for headers in (traced, [], [("traceparent", "nonsense")]):
        client.post("/api/outer/inner/x", headers=headers).raise_for_status()
        engine.run_until_idle()
    assert seen == [{"traceparent": PARENT, "tracestate": "a=1,b=2"}, {}, {}]


@on_sqlite
@pytest.mark.parametrize("is_mounted", [False, True])
def test_a_request_has_one_span_with_no_credential(app, engine, client, secret_route, exporter, is_mounted):
    outer = FastAPI()
    outer.mount("/flows", app)
    engine.service("look")(lambda call: None)
    with Client(outer if is_mounted else app, headers={**client.headers, "traceparent": PARENT}) as client:
        client.post(f"{'/flows' * is_mounted}/api/outer/inner/hush?code=hush").raise_for_status()
    engine.run_until_idle()
    spans = exporter.get_finished_spans()
    (request,) = (span for span in spans if span.kind.name == "SERVER")
    assert (request.name, ids(request.parent)) == (f"POST {'/flows' * is_mounted}{secret_route}", (TRACE_ID, SPAN_ID))
    assert request.attributes["http.response.status_code"] == 200
    assert (spans[-1].name, ids(spans[-1].parent)[0]) == ("look", TRACE_ID)
    assert "hush" not in "".join(span.to_json() for span in spans)
