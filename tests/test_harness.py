from datetime import timedelta

import pytest
from support import calling

from wakeful import InvalidArgument, NotWaiting, Process, Registry
from wakeful.testing import Harness


def test_skip_stops_at_each_timer_on_the_way():
    process = Process("p")
    for _ in range(3):
        process.sleep(timedelta(hours=1))
    with Harness(process) as harness:
        run = harness.start(process)
        harness.skip(hours=2, minutes=59)
        assert run.waiting_at == ["sleep-3"]
        harness.skip(timedelta(minutes=1))
        assert run.path == ["start", "sleep", "sleep-2", "sleep-3", "end"]
        assert run.passed("sleep", "end")
        assert not run.passed("end", "sleep")


def test_a_stub_keeps_the_retries_of_the_real_service_and_leaves_the_app_alone():
    app = Registry()

    @app.service("pay", retries=1)
    def pay(call):
        raise AssertionError("the real one ran")

    with Harness(calling("pay"), app=app) as harness:
        calls = harness.stub(pay, ConnectionError)
        run = harness.start("p")
        harness.skip(hours=1)
        assert (len(calls), app.services["pay"].function) == (2, pay)
        assert repr(run) == "<suspended run: start > pay, incident at pay: ConnectionError>"
        with pytest.raises(InvalidArgument):
            harness.stub(print)
        with pytest.raises(NotWaiting):
            run.reply("elsewhere")


def test_it_never_uses_the_configured_database(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_DB", f"sqlite:///{tmp_path}/production.db")
    with Harness(calling()) as harness:
        assert harness.start("p").status == "completed"
    assert list(tmp_path.iterdir()) == []
