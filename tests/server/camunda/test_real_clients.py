"""Camunda's own clients, unmodified, against `wakeful serve` in a process of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import warnings
from base64 import decodebytes
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from bpmn.drawing import begin, boundary, catch, on, process
from server.camunda.rest import external, typed
from server.support import PASSWORD
from support import eventually, waiting

from wakeful import Engine
from wakeful.access import Accounts

# The client is written for an older Pydantic.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from camunda.client.engine_client import EngineClient
    from camunda.external_task.external_task_worker import ExternalTaskWorker
    from camunda.process_definition.process_definition_client import ProcessDefinitionClient

CONFORMANCE = Path(__file__).parents[4] / "shared" / "conformance" / "real_client.py"
JS = Path(__file__).parent / "js"
INSTALL = "npm install --prefix tests/server/camunda/js --no-package-lock --ignore-scripts"
LOGIN = {"auth_basic": {"username": "admin", "password": PASSWORD}}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    url, log = f"sqlite:///{folder}/engine.db", folder / "log"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WAKEFUL_")}
    with Engine(url) as engine, log.open("w") as output:
        Accounts(engine).add_user("admin", "admin", PASSWORD)
        command = [sys.executable, "-m", "wakeful", "serve", "--port", "0", "--db", url]
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as server:
            try:
                found = eventually(lambda: re.search(r"serving on (\S+)\n", log.read_text()) or server.poll())
                assert server.poll() is None, log.read_text()
                yield SimpleNamespace(engine=engine, url=f"{found[1]}/engine-rest")
            finally:
                server.terminate()
    assert "Traceback" not in log.read_text()


@pytest.mark.skipif(not CONFORMANCE.exists(), reason="the conformance files are not beside this checkout")
def test_the_conformance_script_passes(served):
    run = subprocess.run([sys.executable, CONFORMANCE, served.url, "admin", PASSWORD], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_python_client(served):
    nodes = begin("hear", "ship"), catch("hear", on("message", "one")), external("ship")
    served.engine.deploy(process(*nodes, id="py", attributes='camunda:versionTag="2.1"'))
    client = EngineClient(served.url, LOGIN)
    variables = {"items": [{"n": 1}], "scan": {"type": "Bytes", "value": "AAE="}, "name": "ann"}
    starter = ProcessDefinitionClient(served.url, LOGIN)
    id = starter.start_process_by_version("py", "2", variables, business_key="k")["id"]
    assert [each["id"] for each in client.get_process_instance("py", ["name_eq_ann"])] == [id]
    assert decodebytes(client.get_process_instance_variable(id, "scan").encode()) == b"\0\1"
    (result,) = client.correlate_message("one", business_key="k", process_variables={"fast": True})
    assert result["execution"]["processInstanceId"] == id
    assert client.get_jobs(0, 10, with_failure=True, process_instance_id=id) == []

    def ship(task):
        assert (task.get_variable("items"), task.get_variable("fast")) == ([{"n": 1}], True)
        return task.complete({"parcel": {"weight": 1.5}})

    ExternalTaskWorker(1, served.url, LOGIN).fetch_and_execute("ship", ship)
    instance = served.engine.instance(id)
    assert (instance.status, instance.variables["parcel"]) == ("completed", {"weight": 1.5})


def test_the_javascript_client(request):
    if not request.config.getoption("--servers"):
        pytest.skip("it needs Node.js, and runs with --servers")
    if not (shutil.which("node") and (JS / "node_modules" / "camunda-external-task-client-js").is_dir()):
        pytest.fail(f"this test needs Node.js and Camunda's client: install Node.js, then run `{INSTALL}`")
    served = request.getfixturevalue("served")
    engine, client = served.engine, EngineClient(served.url, LOGIN)
    engine.deploy(process(begin("pay"), external("pay"), boundary("pay", on("error", "one"), "caught"), id="js"))
    order, note = {"items": [1, 2]}, {"type": "File", "value": "aGk=", "valueInfo": {"filename": "note.txt"}}
    paid = client.start_process("js", typed(note=note) | {"order": order}, business_key="paid")["id"]
    declined = engine.start("js", {"order": order}, key="declined")
    command = ["node", JS / "worker.js", served.url, "admin", PASSWORD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        eventually(lambda: worker.poll() or (waiting(engine, paid), waiting(engine, declined)) == ([], ["caught"]))
        output, _ = worker.communicate()
    assert worker.returncode == 0
    assert list(map(json.loads, output.splitlines())) == [
        ["paid", None, None, order],
        ["declined", None, None, order],
        ["paid", 2, "busy", order],
    ]
    assert engine.instance(declined).variables["reason"] == "limit"
    assert engine.instance(paid).variables == {
        "order": order,
        "note": b"hi",
        "receipt": {"items": 2, "paid": True},
        "at": datetime(2026, 1, 31, 9, tzinfo=UTC),
        "cents": 2**40,
        "text": "hi",
    }
