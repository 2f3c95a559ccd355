"""What the fast path costs, counted in SQLite's own COMMIT statements."""

from unittest.mock import Mock

import pytest
from support import calling, eventually, internals, threadless_worker

SERVICES = ("reserve", "charge", "ship")


@pytest.fixture(params=[SERVICES, ("same",) * 3], ids=["three services", "one service"])
def engine(request, connect, statements):
    engine = connect()
    for name in set(request.param):
        engine.service(name)(lambda call: {"x": call.variables["x"] + 1})
    engine.deploy(calling(*request.param))
    return engine


def test_a_lone_instance_takes_four_commits(engine, statements):
    with engine.running():
        statements.clear()
        assert engine.wait(engine.start("p", {"x": 0}), 30).variables == {"x": 3}
    assert statements.count("COMMIT") == 4


@pytest.mark.parametrize("worker", ["running", "until idle"])
def test_in_bulk_an_instance_takes_under_a_tenth_of_a_commit(engine, statements, worker):
    statements.clear()
    if worker == "running":
        with engine.running():
            engine.start_many("p", [{"x": 0}] * 2_000)
            engine.run_until_idle()
    else:
        engine.start_many("p", [{"x": 0}] * 2_000)
        engine.run_until_idle()
    assert engine.count(status="completed") == 2_000
    assert 0 < statements.count("COMMIT") < 200


def test_an_idle_worker_commits_nothing(engine, statements):
    with engine.running():
        statements.clear()
        eventually(lambda: len(statements) > 10)
    assert "COMMIT" not in statements


def test_a_worker_that_finds_nothing_looks_half_as_often_until_it_does(connect, monkeypatch):
    def looks_in(seconds):
        survey.reset_mock()
        for _ in range(seconds):
            now[0] += 1
            worker.tick()
        return survey.call_count

    engine, now = connect(poll=1), [0.0]
    engine.service("pay")(lambda call: None)
    engine.deploy(calling("pay"))
    monkeypatch.setattr(internals(engine).environment, "monotonic", lambda: now[0])
    survey = Mock(wraps=internals(engine).store.work.poll)
    monkeypatch.setattr(internals(engine).store.work, "poll", survey)
    worker = threadless_worker(engine)
    assert [looks_in(40), looks_in(20)] == [40, 10]
    id = connect().start("p")
    looks_in(2)
    assert (engine.instance(id).status, looks_in(20)) == ("completed", 20)
