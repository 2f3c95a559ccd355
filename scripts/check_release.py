"""What is committed installs into empty environments outside the checkout, and works there.

    PYTHONS="python3.11 python3.15" .venv/bin/pytest scripts/check_release.py --servers

It needs a package index and some minutes, so it is not among the tests.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from servers import free_port

ROOT = Path(__file__).parent.parent
PYTHONS = os.environ.get("PYTHONS", "").split() or [sys.executable]
# Each is refused before it connects.
NEEDS_EXTRA = {
    "postgres": [f"list --db postgresql://127.0.0.1:{free_port()}/shop"],
    "amqp": [f"host --app services.py --amqp amqp://127.0.0.1:{free_port()}/"],
    "server": ["serve --port 0", "demo --serve --port 0", "users add ann --role admin --no-password"],
}

pytestmark = pytest.mark.timeout(900)


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


class Installation:
    """An environment with nothing but one requirement, and a folder with an app to use it on."""

    def __init__(self, python, requirement, folder):
        run(python, "-m", "venv", folder / "venv")
        programs = folder / "venv/bin"
        run(programs / "pip", "install", "--no-compile", requirement)
        self.folder = folder / "app"
        shutil.copytree(ROOT / "examples/cluster", self.folder, ignore=shutil.ignore_patterns("*.db*", "*.toml"))
        self.environment = {"PATH": str(programs), "HOME": str(folder), "LANG": "C.UTF-8"}

    def wakeful(self, command, status=0):
        return run("wakeful", *command.split(), status=status, cwd=self.folder, env=self.environment, timeout=300)

    @contextmanager
    def running(self, command):
        command = ["wakeful", *command.split()]
        with subprocess.Popen(command, cwd=self.folder, env=self.environment, stderr=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.terminate()
                log = process.communicate(timeout=60)[1]
        assert process.returncode == 0, log

    def names_the_missing_extras(self, but=None):
        for extra in NEEDS_EXTRA.keys() - {but}:
            for command in NEEDS_EXTRA[extra]:
                (line,) = self.wakeful(command, status=1).stderr.splitlines()
                assert f"extra [{extra}]" in line


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The wheel is built from the sdist, and that from a clone, so a file that either lacks is missed."""
    folder = tmp_path_factory.mktemp("release")
    clone = folder / "clone"
    run("git", "clone", ROOT, clone)
    run(sys.executable, "-m", "build", "--outdir", folder, clone)
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    return {"clone": clone, "wheel": wheel, "sdist": sdist, "git": f"git+{clone.as_uri()}"}


@pytest.fixture(params=PYTHONS)
def install(request, tmp_path):
    yield lambda requirement: Installation(request.param, requirement, tmp_path)
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)


def test_the_wheel_has_every_file_of_the_package_and_no_other(built):
    with zipfile.ZipFile(built["wheel"]) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == set(run("git", "ls-files", cwd=built["clone"] / "src").stdout.splitlines())
    assert {Path(name).suffix for name in packed} >= {".html", ".css", ".js", ".svg", ".sql", ".bpmn", ".typed"}


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_demo_runs(built, install, source):
    installed = install(built[source])
    assert json.loads(installed.wakeful("demo --json").stdout)["adds_up"] is True
    assert "<svg" in installed.wakeful("diagram order.bpmn").stdout
    installed.names_the_missing_extras()


def test_the_extra_postgres_works_alone(built, install, postgres_url):
    installed = install(f"{built['wheel']}[postgres]")
    shown = installed.wakeful(f"run order.bpmn --app services.py --db {postgres_url} --json")
    assert json.loads(shown.stdout)["status"] == "completed"
    installed.names_the_missing_extras(but="postgres")


def test_the_extra_amqp_works_alone(built, install, rabbitmq):
    installed = install(f"{built['wheel']}[amqp]")
    installed.names_the_missing_extras(but="amqp")
    shutil.copy(ROOT / "examples/cluster/wakeful.toml", installed.folder)
    installed.environment["WAKEFUL_AMQP"] = rabbitmq.url
    program = (
        "from wakeful import Engine\n"
        "with Engine() as engine, engine.running():\n"
        "    engine.service('depot.ship')(lambda call: None)\n"
        "    engine.deploy('order.bpmn')\n"
        "    print(engine.wait(engine.start('order'), 60).status)"
    )
    # Only the host has the first service, so the order ends only by way of the broker.
    with installed.running("host billing.charge"):
        assert run("python", "-c", program, cwd=installed.folder, env=installed.environment).stdout == "completed\n"


def test_the_extra_server_works_alone(built, install):
    installed, port = install(f"{built['wheel']}[server]"), free_port()
    installed.names_the_missing_extras(but="server")
    installed.wakeful("users add ann --role admin --no-password")
    login = {"Authorization": f"Bearer {installed.wakeful('users token ann').stdout.strip()}"}
    with (
        installed.running(f"serve order.bpmn --app services.py --port {port}") as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=login, timeout=60, trust_env=False) as web,
    ):
        assert any(b"serving on" in line for line in server.stderr)
        id = web.post("/api/instances", json={"process": "order"}).json()["id"]
        assert web.get(f"/api/instances/{id}?wait=30").json()["status"] == "completed"
        for path in ("/", f"/instances/{id}", "/static/console.css", "/api/docs", "/engine-rest/version", "/metrics"):
            assert web.get(path).status_code == 200, path
