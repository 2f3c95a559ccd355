import signal
from pathlib import Path

import pytest
from cli.support import databases, document, read_until, refusal, wakeful

HELD = """import sys
from wakeful import Registry

registry = Registry()

@registry.service("charge")
def charge(call):
    print("charging", file=sys.stderr, flush=True)
    return {"receipt": sys.stdin.readline().strip()}
"""


@pytest.fixture
def order():
    Path("held.py").write_text(HELD)
    wakeful("deploy", "order.bpmn")
    return document("start", "order")["id"]


def test_until_idle_says_what_it_serves_and_does_what_is_due(order):
    result = wakeful("worker", "--app", "shop.py", "--until-idle")
    assert result.stdout == ""
    assert "services: charge" in result.stderr
    assert document("show", order)["variables"] == {"receipt": "r-1"}


def test_a_worker_without_an_app_says_so():
    assert "only fires timers" in wakeful("worker", "order.bpmn", "--until-idle").stderr
    assert document("start", "order")["version"] == 1


def test_an_incident_is_logged_on_one_line(order):
    Path("outage").write_text("down\n\x1b[2J")
    log = wakeful("worker", "--app", "shop.py", "--until-idle").stderr
    assert rf"instance {order} has an incident at 'charge': ConnectionError: down\n\x1b[2J" in log


def test_a_worker_that_cannot_start_says_only_why():
    assert "setting lease = 'soon'" in refusal("worker", "--lease", "soon")
    assert "does not exist" in refusal("worker", "--db", "sqlite:///no/folder.db")
    assert databases() == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stopped_worker_finishes_the_call_that_it_holds(order, spawn, stop):
    worker = spawn("worker", "--app", "held.py")
    read_until(worker, "charging")
    worker.send_signal(stop)
    assert worker.communicate("r-2\n")[1].endswith("stopped\n")
    assert worker.returncode == 0
    assert document("show", order)["variables"] == {"receipt": "r-2"}


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--until-idle"], 143)])
def test_a_call_that_outlasts_the_grace_is_handed_back(order, spawn, flags, status):
    worker = spawn("worker", "--app", "held.py", "--grace", "0", *flags)
    read_until(worker, "charging")
    worker.terminate()
    assert worker.wait() == status
    wakeful("worker", "--app", "shop.py", "--until-idle")
    assert document("show", order)["variables"] == {"receipt": "r-1"}


def test_ctrl_c_in_a_run_names_the_stored_instance(spawn, monkeypatch):
    Path("held.py").write_text(HELD)
    monkeypatch.setenv("WAKEFUL_GRACE", "0")
    run = spawn("run", "order.bpmn", "--app", "held.py")
    read_until(run, "charging")
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130
    (line,) = run.stderr
    assert line.startswith(f"wakeful: interrupted; instance {document('list')[0]['id']} is stored")
