"""A run that re-invokes itself goes on in its successors."""

import pytest
from schedules.test_schedules import HOUR, MINUTE, outcomes

from wakeful import Process


@pytest.fixture(autouse=True)
def rounds(engine):
    """The process `p` takes five rounds of twenty minutes."""
    model = Process("p")
    model.sleep("20 minutes")
    with model.when("round < 5"):
        model.reinvoke(send={"round": "round + 1"})
    engine.deploy(model)


@pytest.mark.parametrize(("overlap", "second"), [("skip", "skipped"), ("queue", "completed")])
def test_a_slot_sees_the_successor_of_an_earlier_run(engine, live_through, overlap, second):
    engine.schedule("s", "p", every=HOUR, overlap=overlap, variables={"round": 1})
    for _ in range(19):
        live_through(10 * MINUTE)
        assert engine.count("p", "active") <= 1
    assert outcomes(engine)[:2] == [(1, "completed"), (2, second)]
    assert engine.count("p", "active") == 1


def test_a_long_row_of_successors_is_read_in_parts(engine, live_through, monkeypatch):
    monkeypatch.setattr("wakeful.schedules.slots.SUCCESSOR_BATCH", 1)
    engine.schedule("s", "p", every=HOUR, variables={"round": 1})
    live_through(3 * HOUR)
    assert outcomes(engine) == [(1, "completed"), (2, "skipped"), (3, "running")]


def test_an_abort_cancels_the_successor(engine, live_through):
    engine.schedule("s", "p", every=HOUR, variables={"round": 1})
    live_through(HOUR + 45 * MINUTE)
    engine.abort_schedule("s", cancel_runs=True)
    assert [each.status for each in engine.instances("p")] == ["completed", "completed", "cancelled"]


def test_a_queued_slot_is_skipped_for_a_singleton_that_somebody_else_has_started(engine, live_through):
    model = Process("one", singleton=True)
    model.wait("go")
    engine.deploy(model)
    engine.start("one")
    engine.schedule("s", "one", every=HOUR, overlap="queue")
    live_through(HOUR)
    assert outcomes(engine) == [(1, "skipped")]
