"""Log lines in both formats, and reply tokens in anyone's handler."""

import json
import logging
import os
import subprocess
import sys
from datetime import datetime

import httpx
import pytest
from bus.test_http import server
from cli.support import ORDER, wakeful
from support import calling, eventually, only_on, token_of
from telemetry.support import TRACE_ID, within
from uvicorn.logging import AccessFormatter

from wakeful import GiveUp, ServiceHost
from wakeful.cli.output.logs import log, logging_to_stderr

__all__ = ["server"]

APP = """import logging
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from wakeful import Registry

trace.set_tracer_provider(TracerProvider())
registry = Registry()

@registry.service("charge", retries=0)
def charge(call):
    try:
        raise ConnectionError(f"nobody at /callbacks/{call.reply_token}")
    except ConnectionError:
        logging.getLogger("shop").exception("cannot charge\\n%s", call.reply_token)
        raise
"""

pytestmark = only_on("sqlite")


@pytest.fixture
def token(engine):
    engine.deploy(calling("pay"))
    return token_of(engine, engine.start("p"))


def test_a_worker_writes_json_with_what_is_known_of_each_line(connect, url, tmp_path):
    engine = connect(clock=None)
    (tmp_path / "shop.py").write_text(APP)
    engine.deploy(ORDER.encode())
    with within():
        id = engine.start("order")
    command = [sys.executable, "-m", "wakeful", "worker", "--until-idle", "--db", url, "--app", "shop.py"]
    environment = os.environ | {"WAKEFUL_LOG_FORMAT": "json"}
    written = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stderr
    lines = list(map(json.loads, written.splitlines()))
    first, own, incident = lines[0], *lines[3:5]
    assert all(datetime.fromisoformat(line.pop("time")).tzname() == "UTC" for line in lines)
    assert first == {"level": "INFO", "logger": "wakeful", "message": "services: charge"}
    place = {"instance_id": id, "element": "charge", "service": "charge", "trace_id": TRACE_ID}
    assert own.pop("exception").endswith("ConnectionError: nobody at /callbacks/***")
    assert own == {"level": "ERROR", "logger": "shop", "message": "cannot charge\n***"} | place
    said = f"instance {id} has an incident at 'charge': ConnectionError: nobody at /callbacks/***"
    assert incident == {"level": "WARNING", "logger": "wakeful", "message": said} | place


def test_the_flag_wins_over_the_setting_and_a_bad_setting_is_refused(url, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    worker = ("worker", "--until-idle", "--db", url)
    assert json.loads(wakeful(*worker, "--log-format", "json").stderr.splitlines()[-1])["level"] == "INFO"
    monkeypatch.setenv("WAKEFUL_LOG_FORMAT", "json")
    assert wakeful(*worker, "--log-format", "text").stderr.endswith("Z INFO    stopped: nothing more is due\n")
    monkeypatch.setenv("WAKEFUL_LOG_FORMAT", "xml")
    assert "setting log_format = 'xml'" in wakeful(*worker, status=1).stderr


@pytest.mark.parametrize("format", ["text", "json"])
@pytest.mark.parametrize("logger", ["wakeful", "wakeful.unfiltered"])
def test_both_formats_mask_a_message_and_its_traceback(token, capsys, format, logger):
    with logging_to_stderr(logging.INFO, format):
        logging.getLogger(logger).error("no \x1b[2J%r", [token], exc_info=ValueError(f"bad {token}"))
    written = capsys.readouterr().err
    assert "['***']" in written and "ValueError: bad ***" in written
    assert token not in written and "\x1b" not in written


def test_an_applications_handler_gets_no_token_from_an_incident(engine, token, caplog):
    engine.fault(token, "LOST", f"no {token} here")
    assert "LOST: no *** here" in caplog.text
    assert token not in repr(vars(caplog.records[0]))


@pytest.mark.parametrize("escape", ["%2F", "\\n", "\\x1f"])
def test_nor_one_that_follows_an_escape(token, caplog, escape):
    log.error("callbacks%s%s", escape, token)
    assert caplog.messages == [f"callbacks{escape}***"]


def test_a_record_with_no_token_keeps_its_exception_and_arguments(engine, caplog):
    error = ValueError("plain")
    log.error("%s", error, exc_info=error)
    assert (caplog.records[0].args, caplog.records[0].exc_info[1]) == ((error,), error)


def test_nor_from_the_http_libraries(token, server, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("uvicorn.access"), "propagate", True)  # A server that has run turns it off.
    server.answers = [(200, {}, ("Location", f"/payments/{token}"))]
    with caplog.at_level(logging.DEBUG):
        httpx.post(f"http://127.0.0.1:{server.server_port}/callbacks/{token}", json={})
        line = ("127.0.0.1:1", "POST", f"/callbacks/{token}", "1.1", 200)
        logging.getLogger("uvicorn.access").info('%s - "%s %s HTTP/%s" %d', *line)
    assert token not in caplog.text and "/payments/***" in caplog.text and '/callbacks/*** "HTTP' in caplog.text
    formatter = AccessFormatter("%(request_line)s", use_colors=False)
    # Pytest also listens on loggers that do not propagate, and then has the one record twice.
    (record,) = {each for each in caplog.records if each.name == "uvicorn.access"}
    assert formatter.format(record) == "POST /callbacks/*** HTTP/1.1"


def test_nor_from_a_service_host_or_its_dead_letters(queues, token, caplog):
    def pay(call):
        raise (OSError if call.attempt == 1 else GiveUp)(f"refused {call.variables['token']}")

    with caplog.at_level(logging.DEBUG), ServiceHost(**queues.settings) as host:
        host.service(queues["pay"], backoff=0)(pay)
        queues.put("pay", {"message_id": "m", "body": {"token": token}}, correlation_id=token)
        with host.running():
            assert queues.dead_reason() == "GiveUp: refused ***"
            eventually(lambda: "Basic.Ack" in caplog.text)
    assert "failed: OSError: refused ***" in caplog.text and "GiveUp: refused ***" in caplog.text
    assert token not in caplog.text
