import os
from pathlib import Path

import pytest
from cli.support import APP, BROKEN, DOUBTFUL, ORDER, databases, document, jpdl, refusal, wakeful


def test_check_lists_what_a_model_needs_and_touches_no_database():
    Path("audit.xml").write_text(jpdl("audit", '<node name="a"><action class="Audit"/><transition to="end"/></node>'))
    lines = [line.split() for line in wakeful("check", "order.bpmn", "audit.xml").stdout.splitlines()]
    assert lines == [["order", "order.bpmn"], ["service", "charge"], ["audit", "audit.xml"], ["handler", "Audit"]]
    assert databases() == []


def test_check_marks_what_the_app_does_not_bind():
    Path("other.bpmn").write_text(ORDER.replace('"order"', '"other"').replace('"charge"', '"ship"'))
    arguments = "check", "order.bpmn", "other.bpmn", "--app", "shop.py"
    assert [each["unbound"]["services"] for each in document(*arguments)["processes"]] == [[], ["ship"]]
    assert [line.split()[1] for line in wakeful(*arguments).stdout.splitlines() if "unbound" in line] == ["ship"]


def test_check_keeps_an_app_that_deploys_away_from_the_database():
    Path("eager.py").write_text("from wakeful import Engine\nengine = Engine()\nengine.deploy('order.bpmn')\n")
    assert document("check", "order.bpmn", "--app", "eager.py")["deployable"]
    assert databases() == []


def test_check_reports_the_findings_of_every_argument():
    Path("broken.bpmn").write_text(BROKEN)
    Path("doubtful.bpmn").write_text(DOUBTFUL)
    report = document("check", "broken.bpmn", "missing.bpmn", "doubtful.bpmn", status=1)
    assert not report["deployable"]
    assert [(each["severity"], each["file"], each["line"]) for each in report["findings"]] == [
        ("error", "broken.bpmn", 8),
        ("error", "missing.bpmn", 0),
        ("warning", "doubtful.bpmn", 13),
    ]
    assert refusal("check", "broken.bpmn").startswith("broken.bpmn:8: error: ")


@pytest.mark.parametrize("command", ["deploy", "run", "worker"])
@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("broken.bpmn", "broken.bpmn:8: error: "),
        ("missing.bpmn", "missing.bpmn: error: no such file"),
        ("copy.bpmn", "copy.bpmn:2: error: order: a process of this name is also defined at order.bpmn:2"),
    ],
)
def test_one_bad_model_leaves_no_database(command, model, cause):
    Path("broken.bpmn").write_text(BROKEN)
    Path("copy.bpmn").write_text(ORDER)
    assert cause in refusal(command, "order.bpmn", model)
    assert databases() == []


def test_a_pipe_is_refused_as_a_model():
    os.mkfifo("pipe.bpmn")
    assert "a pipe cannot be deployed" in refusal("deploy", "pipe.bpmn")
    assert databases() == []


def test_deploy_adds_a_version_only_for_new_content_or_by_force():
    runs = [document("deploy", "order.bpmn", *flags)[0] for flags in ([], [], ["--force"])]
    assert [(each["version"], each["added"]) for each in runs] == [(1, True), (1, False), (2, True)]
    assert "already stored" in wakeful("deploy", "order.bpmn").stdout


@pytest.mark.parametrize("command", [["deploy"], ["run"], ["worker", "--until-idle"]])
def test_a_warning_is_shown_once_even_if_the_app_sets_up_logging(command, spawn):
    Path("doubtful.bpmn").write_text(DOUBTFUL)
    Path("shop.py").write_text(APP + "import logging\nlogging.basicConfig()\n")
    process = spawn(*command, "doubtful.bpmn", "--app", "shop.py")
    assert "".join(process.communicate()).count("no path leads here") == 1
    assert process.returncode == 0
