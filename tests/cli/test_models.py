import os
from pathlib import Path

import pytest
from cli.support import APP, BROKEN, DOUBTFUL, ORDER, databases, document, refusal, wakeful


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
