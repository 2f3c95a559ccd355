import os
import pty
from pathlib import Path

import pytest
from cli.support import NO_SUCH_ID, databases, document, hinted, refusal, suspended_order, wakeful

from wakeful import Engine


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ids_come_from_a_file_as_editors_save_it(encoding):
    first, _, last = suspended_order(), suspended_order(), suspended_order()
    Path("ids.csv").write_text(f'"{last.upper()}",\r\n\r\n{first}\r\n{last}', encoding=encoding, newline="")
    assert document("resume", "--file", "ids.csv")["would_resume"] == [last, first]
    assert document("resume", first, "--file", "-", input=last)["would_resume"] == [first, last]


def test_an_empty_file_or_filter_selects_nothing():
    id = suspended_order()
    Path("empty").touch()
    for nothing in (["--file", "empty"], ["--service", ""], ["--cause="], ["--older-than", "2h"]):
        assert document("resume", *nothing, "--no-simulate", "--app", "shop.py")["selected"] == []
    assert suspended_ids() == document("resume", "--newer-than", "PT2H", "--process", "order")["selected"] == [id]
    assert "No such file" in refusal("resume", "--file", "nope", status=8)
    assert "no length of time" in refusal("resume", "--older-than", "soon", status=8)


def test_incidents_shows_each_cause_and_leads_to_its_resume():
    ids = [suspended_order(f"no route to 10.0.0.{n}") for n in (1, 22)]
    other = suspended_order("\x1b[2Jodd")
    shown = wakeful("incidents", "--app", "shop.py", "--traceback")
    assert "3 incidents with 2 causes" in shown.stdout
    assert "ConnectionError: no route to #\n  count    2 incidents in 2 instances\n  service  charge" in shown.stdout
    assert ("\x1b" in shown.stdout, "raise ConnectionError" in shown.stdout) == (False, True)
    assert [(each["count"], each["sample_instance_id"]) for each in document("incidents")] == [(2, ids[1]), (1, other)]
    (preview,) = hinted(shown)
    (run,) = hinted(wakeful(*preview))
    assert "2 recovered" in wakeful(*run).stdout
    assert wakeful("incidents", "--cause", "route").stdout == "No open incident matches.\n"


def test_jobs_lists_and_shows_logs_and_cancels():
    assert ("there is no database" in refusal("jobs"), databases()) == (True, [])
    id = suspended_order()
    with Engine() as engine:
        job = engine.resume(simulate=False, wait=False, user="scheduler").job_id
    assert f"{job}  " in wakeful("jobs").stdout
    assert ["jobs", job, "--cancel"] in hinted(wakeful("jobs", job))
    shown = wakeful("jobs", job, "--cancel", "--user", "operator").stdout
    assert all(text in shown for text in ("run by        scheduler", "cancelled by  operator", f"{id}  the job was"))
    assert (document("jobs", job)["codes"], document("jobs")[0]["timeout"]) == ({id: 3}, 600)
    assert "there is no job" in refusal("jobs", "nope")
    assert "Say which job" in refusal("jobs", "--cancel", status=2)


def test_with_no_code_anywhere_it_says_so_at_once():
    suspended_order()
    assert "Warning: no live worker has the code for 'charge'" in wakeful("resume").stdout
    assert "no live worker" not in wakeful("resume", "--app", "shop.py").output
    assert "no live worker has the code for 'charge'" in wakeful("resume", "--no-simulate", status=4).stderr


def test_a_misspelt_process_is_named():
    suspended_order()
    assert "no process named 'ordr' is deployed" in wakeful("resume", "--process", "ordr").stdout
