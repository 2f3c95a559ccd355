"""What holds for the API as a whole."""

import re
from base64 import b64decode

import pytest
from fastapi import FastAPI
from server.api.helpers import everything, ok, operations, refused, resting
from server.support import Client, on_sqlite
from support import calling, token_of

from wakeful.server.logins import COOKIE, csrf_token

pytestmark = on_sqlite


def test_no_operation_ignores_a_parameter_or_a_field(client):
    for method, template, operation in operations():
        path = re.sub(r"\{\w+\}", "A" * 44, template)
        if "/api/" in path or "/callbacks/" in path:
            assert "no parameter 'bogus'" in client.request(method, f"{path}?bogus=1").text, path
        if "/api/" in path and method != "get" and operation["operationId"] != "deploy":
            said = "bogus: Extra inputs" if "requestBody" in operation else "takes no body"
            assert said in client.request(method, path, json={"bogus": 1}).text, path


def test_what_is_malformed_gets_the_usual_error_body(client):
    as_json = {"content-type": "application/json"}
    assert refused(client.get("/api/nothing")) == (404, "not-found")
    assert refused(client.put("/api/instances")) == (405, "method-not-allowed")
    assert refused(client.get("/api/instances?status=active&status=completed")) == (400, "bad-argument")
    assert refused(client.get("/api/instances?limit=1001")) == (400, "bad-argument")
    assert refused(client.get("/api/tasks?cursor=7")) == (400, "bad-argument")
    assert refused(client.post("/api/resumes", data={"ids": "x"})) == (415, "not-json")
    assert refused(client.post("/api/resumes", content="{", headers=as_json)) == (400, "bad-json")
    for body in ("null", "[]", "1.00000000000000000001", '{"simulate": "no"}', '{"simulate": 0}', '{"ids": "x"}'):
        assert refused(client.post("/api/resumes", content=body, headers=as_json)) == (400, "bad-argument")
    details = client.post("/api/instances/batch", json={"process": "p", "instances": [{"keys": 1}]}).json()["details"]
    assert [each["field"] for each in details] == ["instances.0.keys"]
    assert everything(client, "/api/resumes") == []


def test_a_cookie_needs_the_header(client_of, accounts):
    browser, session = client_of(), accounts.open_session("admin")
    browser.cookies.set(COOKIE, session)
    assert refused(browser.post("/api/definitions", data={"csrf": csrf_token(session)})) == (403, "bad-csrf-token")
    ok(browser.post("/api/resumes", headers={"X-CSRF-Token": csrf_token(session)}), 202)


def test_a_worker_cannot_do_an_operators_deed_by_another_way(client, client_of, engine):
    engine.deploy(resting("a"))
    scheduler, run = engine.schedule("nightly", "p", every=60).instance_id, engine.run_job("resume")
    worker, before = client_of("worker"), engine.count()
    for path in ("jobs/resume/run", "jobs/job:resume/run", f"instances/{scheduler}/signal", f"instances/{run}/signal"):
        assert refused(worker.post(f"/api/{path}")) == (403, "forbidden")
    for path, body in (
        ("instances", {"process": "job:resume"}),
        ("instances", {"process": "wakeful.scheduler", "wait_for_signal": True}),
        ("instances/batch", {"process": "job:resume", "instances": [{}]}),
        ("messages", {"name": "wakeful.schedule", "key": "nightly"}),
        ("broadcasts", {"name": "wakeful.schedule"}),
    ):
        assert refused(client.post(f"/api/{path}", json=body)) == (403, "reserved")
    scheduled = {"target": "wakeful.scheduler", "every": 60, "key": "nightly"}
    assert refused(client.put("/api/schedules/other", json=scheduled)) == (400, "bad-argument")
    assert engine.count() == before
    ok(client_of("operator").post("/api/jobs/resume/run"), 201)
    ok(client_of("operator").post(f"/api/instances/{run}/signal"), 204)


def test_a_viewer_is_shown_no_reply_token(client_of, engine):
    @engine.service("pay", retries=0)
    def pay(call):
        raise ValueError(f"the request was\n{call.reply_token}")

    engine.deploy(calling("pay"))
    id = engine.start("p")
    token = token_of(engine, id)
    engine.run_until_idle()
    quoting = {"url": f"https://example.org/callbacks/{token}", "by": {token: [f"\t{token}".encode()]}}
    engine.set_variables(id, quoting)
    engine.publish("m", variables=quoting)
    viewer, worker = client_of("viewer"), client_of("worker")
    paths = [f"/api/instances/{id}{rest}" for rest in ("", "/history", "/why")]
    paths += [f"/api/{what}" for what in ("incidents", "causes", "messages", "doctor")]
    assert [path for path in paths if token in str(ok(viewer.get(path)))] == []
    shown, whole = ok(viewer.get(paths[0])), ok(worker.get(paths[0]))
    assert (shown["waits"][0]["reply_token"], whole["waits"][0]["reply_token"]) == (None, token)
    assert shown["incidents"][0]["message"] == "the request was\n***"
    assert b64decode(shown["variables"]["by"]["***"][0]) == b"\t***"
    assert whole["variables"]["url"] == quoting["url"]


@pytest.mark.parametrize(("prefix", "server"), [("", "/"), ("/my engine", "/my%20engine")])
def test_addresses_have_the_prefix_that_it_is_mounted_under(app, client, engine, prefix, server):
    engine.deploy(resting("a"))
    (outer := FastAPI()).mount(prefix, app)
    with Client(outer, headers=client.headers) as mounted:
        assert ok(mounted.get(f"{prefix}/api/openapi.json"))["servers"] == [{"url": server}]
        started = mounted.post(f"{prefix}/api/instances", json={"process": "p"})
        assert ok(mounted.get(started.headers["location"]))["id"] == started.json()["id"]
        assert refused(mounted.get(f"{prefix}/api/instances/x")) == (404, "unknown-instance")


def test_a_viewer_can_page_past_a_name_that_looks_like_a_token(client_of, engine):
    engine.deploy(resting("a", name="C" * 44), resting("a", name="z"))
    viewer = client_of("viewer")
    cursor = ok(viewer.get("/api/definitions?limit=1"))["next"]
    assert [each["name"] for each in ok(viewer.get("/api/definitions", params={"cursor": cursor}))["items"]] == ["z"]
