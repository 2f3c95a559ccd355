"""`hold`, `release` and `holds`, and real workers that ride out an outage."""

import json
import subprocess
from pathlib import Path

from cli.support import databases, document, hinted, refusal, wakeful
from support import eventually

from wakeful import Engine


def test_hold_list_and_release():
    wakeful("deploy", "order.bpmn")
    wakeful("start", "order")
    result = wakeful("hold", "charge", "--reason", "their upgrade \x9b2J", "--user", "ada")
    assert "with 1 call waiting" in result.stdout
    assert "No running worker serves charge" in result.stderr
    (row,) = wakeful("holds").stdout.splitlines()[1:]
    assert row.split()[:2] + row.split()[4:] == ["charge", "held", "ada", "1", "0", "-", "their", "upgrade", r"\x9b2J"]
    (release,) = hinted(result)
    assert "from 5 a second" in wakeful(*release).stdout
    assert [(each["state"], each["rate"]) for each in document("holds")] == [("releasing", 5)]
    assert document("release", "charge", "--at-once") == {"service": "charge", "state": "released"}
    assert (document("holds"), wakeful("holds").stderr) == ([], "No service is held.\n")
    assert "'charge' is not held" in refusal("release", "charge")


def test_none_of_them_creates_a_database():
    for command in (["holds"], ["hold", "charge"], ["release", "charge"]):
        assert "no database" in refusal(*command)
    assert databases() == []


def let_probes_fail(engine):
    first = engine.holds()[0].next_probe
    eventually(lambda: (engine.holds()[0].next_probe - first).total_seconds() > 0.2)


def test_two_worker_processes_hold_a_dead_service_and_catch_up_by_themselves(url, spawn, monkeypatch):
    quick = {"failing_for": 0, "probe_every": 0.05, "max_probe_every": 0.1, "release_rate": 200, "double_every": 0.05}
    monkeypatch.setenv("WAKEFUL_HOLDS", json.dumps(quick))
    Path("outage").write_text("no route")
    with Engine(url) as engine:
        engine.deploy("order.bpmn")
        for _ in range(2):
            spawn("worker", "--app", "shop.py", "--db", url, stderr=subprocess.DEVNULL)
        eventually(lambda: len(engine.monitor.workers()) == 2)
        engine.start_many("order", [{}] * 30)
        eventually(engine.holds)
        let_probes_fail(engine)
        engine.start_many("order", [{}] * 300)
        let_probes_fail(engine)
        assert 20 <= engine.count(status="suspended") <= 30
        Path("outage").unlink()
        eventually(lambda: not engine.holds() and len(list(engine.tasks())) == 330)
