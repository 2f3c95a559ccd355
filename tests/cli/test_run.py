from pathlib import Path

import pytest
from cli.support import ORDER, databases, document, hinted, jpdl, refusal, wakeful


def test_run_shows_the_trail_and_a_hint_that_works():
    result = wakeful("run", "order.bpmn", "--app", "shop.py", "--db", "sqlite:///my orders.db")
    trail = [line.split()[-1] for line in result.stdout.splitlines() if " entered " in line]
    assert trail == ["placed", "charge", "approve"]
    assert "approve waits for a task" in result.stdout
    complete, worker = hinted(result)
    assert document(*complete)["status"] == "completed"
    assert worker == ["worker", "--db", "sqlite:///my orders.db", "--app", "shop.py"]


def test_run_names_the_service_that_nothing_binds():
    result = wakeful("run", "order.bpmn")
    assert "charge waits for the service charge" in result.stdout
    assert "Run a worker whose app binds charge" in result.stdout


def test_a_suspended_run_gives_the_cause_and_the_way_to_resume():
    Path("outage").write_text("no route")
    result = wakeful("run", "order.bpmn", "--app", "shop.py", status=3)
    assert "ConnectionError: no route" in result.stdout
    assert result.stderr == ""
    Path("outage").unlink()
    (resume,) = hinted(result)
    assert len(document(*resume)["recovered"]) == 1


def test_run_starts_the_process_of_the_first_model_unless_told_otherwise():
    Path("quick.xml").write_text(jpdl("quick", '<node name="a"><transition to="end"/></node>'))
    assert document("run", "order.bpmn", "quick.xml")["process"] == "order"
    ran = document("run", "order.bpmn", "quick.xml", "--process", "quick", "--key", "007")
    assert (ran["process"], ran["status"], ran["key"]) == ("quick", "completed", "007")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["."], "choose with --process from: order, other"),
        (["order.bpmn", "--process", "nope"], "no process 'nope'"),
        (["order.bpmn", "--key", ""], "--key must be one line"),
        (["order.bpmn", "--var", "x={"], "--var x is not valid JSON"),
        (["order.bpmn", "--app", "nope.py"], "nope.py does not exist"),
    ],
)
def test_a_refused_run_leaves_no_database(arguments, cause):
    Path("other.bpmn").write_text(ORDER.replace('"order"', '"other"'))
    assert cause in refusal("run", *arguments)
    assert databases() == []
