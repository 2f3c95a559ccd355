import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from cli.support import refusal, waiting_order, wakeful

from wakeful.cli import main


def test_help_loads_neither_the_engine_nor_its_libraries():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "wakeful", "--help"], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"wakeful._exports", "pydantic", "rich", "lxml", "lark", "msgspec"}


def test_version_and_the_bare_command():
    assert wakeful("--version").stdout == f"wakeful {version('wakeful')}\n"
    assert wakeful().stdout == wakeful("--help").stdout


def commands_under(group):
    for name, command in group.commands.items():
        yield from (f"{name} {each}" for each in commands_under(command)) if hasattr(command, "commands") else [name]


@pytest.mark.parametrize("command", sorted(commands_under(main)))
def test_every_command_takes_the_shared_options(command):
    text = wakeful(*command.split(), "--help").stdout
    assert "--db URL" in text
    assert "--app APP" in text
    assert ("--json" in text) == (command not in ("worker", "host", "serve"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lsit"], "lsit"),
        (["--nope"], "--nope"),
        (["show"], "Missing argument 'ID'"),
        (["list", "--status", "asleep"], "'asleep' is not one of"),
        (["list", "--limit", "-1"], "--limit"),
        (["list", "--db"], "requires an argument"),
    ],
)
def test_a_usage_error_is_one_line(arguments, cause):
    assert cause in refusal(*arguments, status=2)


@pytest.mark.parametrize(
    ("url", "cause"),
    [("orders.db", "bad database URL"), ("", "bad database URL"), ("sqlite:///shop.py", "not a database")],
)
def test_a_bad_database_is_one_line(url, cause):
    assert cause in refusal("list", "--db", url)


def test_a_bad_settings_file_is_one_line():
    Path("wakeful.toml").write_text("db = ")
    assert "wakeful.toml cannot be read" in refusal("list")


def test_a_closed_pipe_is_one_line(spawn):
    waiting_order()
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn("list", stdout=writer)
    os.close(writer)
    assert process.communicate()[1] == "wakeful: the output was closed before all of it was written\n"
    assert process.returncode == 141


def test_a_narrow_encoding_and_a_narrow_screen_lose_nothing(spawn):
    id = waiting_order("--key", "注文")
    process = spawn("list", env=os.environ | {"PYTHONIOENCODING": "latin-1", "COLUMNS": "10"})
    row = process.communicate()[0].splitlines()[1].split()
    assert (row[0], row[-2]) == (id, r"\u6ce8\u6587")
