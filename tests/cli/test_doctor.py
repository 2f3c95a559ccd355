from pathlib import Path

from cli.support import databases, document, hinted, refusal, suspended_order, waiting_order, wakeful
from servers import free_port
from support import sql

from wakeful import Engine

DB = "sqlite:///wakeful.db"


def ready_order():
    wakeful("deploy", "order.bpmn")
    return document("start", "order")["id"]


def test_doctor_creates_no_database_and_is_quiet_about_a_healthy_one():
    assert ("there is no database" in refusal("doctor"), databases()) == (True, [])
    waiting_order()
    assert wakeful("doctor").stdout == "Nothing is wrong among 1 live instance.\n"
    assert document("doctor") == {"healthy": True, "examined": 1, "omitted": 0, "causes": [], "findings": []}


def test_doctor_shows_each_cause_and_exits_with_3():
    failed, ready = suspended_order("no route\x1b[2J"), [ready_order() for _ in range(7)]
    text = wakeful("doctor", "--app", "shop.py", status=3).stdout
    assert ("No live worker serves the service charge (7," in text, "and 2 more" in text) == (True, True)
    assert (f"{failed}  charge  ConnectionError: no route\\x1b[2J" in text, "\x1b" in text) == (True, False)
    assert ready[-1] in wakeful("doctor", "--limit", "50", status=3).stdout
    report = document("doctor", "--limit", "2", status=3)
    assert [(each["kind"], each["instance_id"]) for each in report["findings"]] == [
        ("incident", failed),
        ("unserved", ready[0]),
    ]
    assert (report["omitted"], [each["count"] for each in report["causes"]]) == (6, [1, 7])
    advised = report["causes"][0]["advice"].split("`")[1].split()[1:]
    assert document(*advised)["selected"] == [failed]


def test_doctor_repairs_only_when_asked_as_why_suggests():
    id = waiting_order()
    sql(DB, "DELETE FROM wakeful_tasks")
    assert "stranded" in wakeful("doctor", status=3).stdout
    why = wakeful("why", id)
    assert "It is stranded: its task is missing" in why.stdout
    assert "repaired" in wakeful(*hinted(why)[0]).stdout
    assert len(document("tasks")) == 1


def test_why_says_that_a_call_is_unserved_or_held():
    id = ready_order()
    assert "no live worker serves the service charge" in wakeful("why", id).stdout
    wakeful("hold", "charge")
    assert [each["state"] for each in document("why", id)["explanations"]] == ["held"]
    assert hinted(wakeful("why", id)) == [["release", "charge"]]


def test_a_test_alert_that_fails_exits_with_3_and_shows_no_secret():
    assert "names no destination" in refusal("doctor", "--test-alert")
    Path("wakeful.toml").write_text(f'[watchdog]\nalerts = ["json://ann:hunter2@127.0.0.1:{free_port()}"]')
    output = wakeful("doctor", "--test-alert", status=3).output
    assert (output.startswith("destination 1 (json)"), "hunter2" in output, databases()) == (True, False, [])


def test_a_repaired_call_that_no_worker_serves_is_still_trouble():
    ready_order()
    sql(DB, "DELETE FROM wakeful_work")
    kinds = [each["kind"] for each in document("doctor", "--repair", status=3)["causes"]]
    assert kinds == ["repaired", "unserved"]


def test_why_gives_the_command_for_a_lost_answer():
    Path("wakeful.toml").write_text("[watchdog.services]\ncharge = 0.001\n")
    Path("later.py").write_text(
        "from wakeful import Registry\nregistry = Registry()\nregistry.service('charge')(lambda call: call.later())\n"
    )
    id = document("run", "order.bpmn", "--app", "later.py")["id"]
    assert "Run a worker" not in wakeful("show", id).stdout
    (command,) = hinted(wakeful("why", id))
    wakeful(*command)
    assert "charge" not in [wait["element"] for wait in document("show", id)["waits"]]


def test_a_run_that_waits_for_its_turn_is_healthy_and_needs_no_further_resume():
    wakeful("deploy", "order.bpmn")
    with Engine(DB) as engine:
        engine.schedule("s", "order", every="P1D")
        for charge in (lambda call: 1 / 0, lambda call: None):
            engine.service("charge", retries=0)(charge)
            engine.run_schedule_now("s")
            engine.run_until_idle()
        (id,) = engine.resume(simulate=False).pending
    text = wakeful("why", id).stdout
    assert ("waits for its turn" in text, "mended" in text, document("doctor")["healthy"]) == (True, False, True)
