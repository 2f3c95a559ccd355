"""What a role may not do by one route, it may not do by another."""

from base64 import b64encode

import pytest
from server.camunda.rest import Rest, one_task
from server.support import Client, on_sqlite
from support import calling

from wakeful import Engine, Process
from wakeful.server import create_app

pytestmark = on_sqlite


@pytest.fixture
def failed(engine):
    engine.service("pay", retries=0)(lambda call: 1 / 0)
    engine.deploy(calling("pay"))
    id = engine.start("p")
    engine.run_until_idle()
    return engine.instance(id)


def test_an_operator_cannot_deploy_by_way_of_a_schedule(engine, client_of, failed):
    operator = client_of("operator")
    plan = {"target": "p", "service": "wakeful.deploy", "variables": {"model": one_task("smuggled")}}
    assert "engine's own" in operator.put("/api/schedules/s", json=plan).json()["message"]
    engine.schedule("s", "p", every=60, variables=plan["variables"])
    assert operator.patch("/api/schedules/s", json={"service": "wakeful.deploy"}).status_code == 400
    form = {"name": "s", "target": "p", "kind": "service", "service": "wakeful.deploy"}
    assert operator.post("/schedule/edit", data=form).status_code == 400


def test_a_worker_cannot_resume_by_starting_the_job(engine, client_of):
    engine.run_job("resume")
    worker, before = client_of("worker"), engine.count()
    attempts = [
        worker.post("/api/jobs/resume/run"),
        worker.post("/api/instances", json={"process": "job:resume"}),
        worker.post("/process/start", params={"name": "job:resume"}),
        worker.post("/engine-rest/process-definition/key/job:resume/start"),
        worker.post("/engine-rest/process-definition/job:resume:1/start"),
    ]
    assert [each.status_code for each in attempts] == [403, 403, 400, 404, 404]
    assert engine.count() == before


def test_a_worker_cannot_repair_by_a_signal(engine, client_of, failed):
    caller, waiting = Process("caller"), Process("waiting")
    caller.call_process("waiting", id="call")
    waiting.wait("here")
    engine.deploy(caller, waiting)
    worker, above = client_of("worker"), engine.instance(engine.start("caller"))

    def signal(id, **body):
        return worker.post(f"/api/instances/{id}/signal", json=body).status_code

    assert signal(failed.id) == signal(failed.id, at="pay") == signal(failed.id, wait=failed.waits[0].id) == 403
    assert signal(above.id, at="call") == 403
    assert signal(above.children[0]) == 204
    assert client_of("operator").post(f"/api/instances/{failed.id}/signal").status_code == 204


def test_a_workers_failure_does_not_undo_an_operators_halt(engine, client, client_of):
    engine.deploy(one_task())
    worker = Rest(client_of("worker"))
    id = worker.start()
    task = worker.take()
    Rest(client).put(f"/external-task/{task['id']}/retries", retries=0)
    worker.report(task, "failure", retries=5)
    assert (worker.fetch(), engine.instance(id).status) == ([], "suspended")


def test_a_viewer_finds_no_reply_token_anywhere(engine, client_of, failed):
    token = failed.waits[0].reply_token
    id = engine.start("p", {"text": f"id_{token}_x", "raw": token.encode(), "list": [token]}, key=token)
    camunda = f"/engine-rest/process-instance/{id}/variables"
    paths = [f"/instances/{id}", f"/api/instances/{id}", camunda, f"{camunda}/raw", f"{camunda}/raw/data"]
    lists = ["/instances", "/api/instances", "/engine-rest/process-instance", "/engine-rest/external-task"]
    guesses = [f"variables=text_like_id%25{token[:30]}%25", f"businessKeyLike={token[:30]}%25"]
    for name, sees in (("worker", True), ("viewer", False)):
        client = client_of(name)
        for path in (*paths, *lists):
            text = client.get(path).raise_for_status().text
            assert (token in text or b64encode(token.encode()).decode() in text) == sees, path
        assert [bool(client.get(f"/engine-rest/process-instance?{each}").json()) for each in guesses] == [sees] * 2


def test_a_viewer_finds_no_reply_token_in_any_result_that_holds_values(engine, client_of, failed):
    token = failed.waits[0].reply_token
    values = {"items": [{"raw": token.encode(), token: token}]}
    looping = Process("loop")
    with looping.for_each("item", "items", parallel=True):
        looping.user_task("approve")
    engine.deploy(looping)

    @engine.job("echo")
    def echo(text: str):
        return {"raw": text.encode()}

    id, run = engine.start("loop", values), engine.run_job("echo", {"text": token})
    engine.publish("unheard", variables=values)
    engine.schedule("daily", "loop", every="P1D", variables=values)
    engine.run_until_idle()
    (task,) = engine.tasks()
    paths = [f"/instances/{id}", "/tasks", f"/tasks/{task.id}", f"/job-runs/{run}"]
    paths += [f"/api{path}" for path in (*paths, "/messages", "/schedules", "/schedules/daily")]
    for name, sees in (("worker", True), ("viewer", False)):
        client = client_of(name)
        for path in (*paths, "/schedule?name=daily"):
            text = client.get(path).raise_for_status().text
            # A list shows only the beginning of a value.
            assert (b64encode(token.encode()).decode()[:20] in text) == sees, path
            assert sees or token not in text, path


def test_an_ordinary_word_of_a_tokens_length_is_left_alone(engine, client_of, failed):
    key = "Customer-2030-01-31-invoice-0000000000012345"
    assert len(key) == len(failed.waits[0].reply_token)
    assert client_of("viewer").get(f"/api/instances/{engine.start('p', key=key)}").json()["key"] == key


def test_a_stranger_does_not_learn_where_the_database_is(failed, tmp_path, caplog):
    (tmp_path / "db.internal").touch()
    with Engine(f"sqlite:///{tmp_path}/db.internal/wakeful.db") as away, Client(create_app(away)) as stranger:
        stranger.cookies.set("wakeful_session", "x")
        for answer in (
            stranger.post(f"/callbacks/{failed.waits[0].reply_token}"),
            stranger.get("/"),
            stranger.get("/api/me"),
        ):
            assert (answer.status_code, "db.internal" in answer.text) == (503, False)
    assert "db.internal" in caplog.text
