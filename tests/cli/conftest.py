import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from cli.support import APP, ORDER, Spawn


@pytest.fixture(autouse=True)
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """The current folder holds a model and an app, and the environment sets nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in list(os.environ):
        if name.startswith("WAKEFUL_") or name in ("NO_COLOR", "FORCE_COLOR"):
            monkeypatch.delenv(name)
    Path("order.bpmn").write_text(ORDER)
    Path("shop.py").write_text(APP)


@pytest.fixture
def spawn() -> Iterator[Spawn]:
    """Starts the real command. What is still running at the end is killed."""
    started: list[subprocess.Popen[str]] = []

    def start(*arguments: str, **options: object) -> subprocess.Popen[str]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([sys.executable, "-m", "wakeful", *arguments], text=True, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
