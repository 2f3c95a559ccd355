import os
import pty
from pathlib import Path

import pytest
from cli.support import NO_SUCH_ID, databases, document, hinted, refusal, suspended_order, wakeful


def suspended_ids():
    return [each["id"] for each in document("list", "--status", "suspended")]


def test_a_preview_changes_nothing_and_its_hint_runs_exactly_it():
    first = suspended_order()
    preview = wakeful("resume", "--app", "shop.py")
    assert f"{first}  ConnectionError: no route" in preview.stdout
    second = suspended_order()
    assert suspended_ids() == [first, second]
    (command,) = hinted(preview)
    assert "1 recovered" in wakeful(*command).stdout
    assert suspended_ids() == [second]


@pytest.mark.parametrize("ids", [[""], [" ", ","]])
def test_an_empty_id_selects_nothing(ids):
    id = suspended_order()
    assert document("resume", *ids, "--no-simulate", "--app", "shop.py")["selected"] == []
    assert suspended_ids() == [id]


def test_the_exit_status_is_the_return_code():
    id = suspended_order()
    assert document("resume", NO_SUCH_ID, status=1)["skipped"] == [NO_SUCH_ID]
    Path("outage").write_text("still down")
    report = document("resume", "--no-simulate", "--app", "shop.py", status=2)
    assert (report["failed_again"], report["return_code"]) == ([id], 2)
    assert "waits for a worker that has its code" in wakeful("resume", "--no-simulate", status=4).stdout


def test_a_refusal_cannot_pass_for_a_return_code():
    assert "there is no database" in refusal("resume", status=8)
    assert databases() == []
    id = suspended_order()
    assert "there is no job 'nope'" in refusal("resume", "--job", "nope", status=8)
    assert "job must be one line" in refusal("resume", "--job", "", "--no-simulate", status=8)
    assert "not both" in refusal("resume", id, "--job", "x", status=8)
    assert "--nope" in refusal("resume", "--nope", status=8)


def test_only_a_terminal_gets_a_progress_bar(spawn):
    suspended_order()
    assert wakeful("resume").stderr == ""
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as drawn, os.fdopen(terminal, "wb"):
        process = spawn(
            "resume", "--no-simulate", "--app", "shop.py", stderr=terminal, env=os.environ | {"TERM": "xterm"}
        )
        assert "1 recovered" in process.communicate()[0]
        assert b"Resuming" in drawn.read(65_536)
