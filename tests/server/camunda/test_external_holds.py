"""A service that fails at its external workers."""

import pytest
from holds.outages import states, step
from support import calling, only_on


@pytest.fixture(autouse=True)
def deployed(engine):
    engine.deploy(calling("pay"))


def fail(rest, tasks):
    for task in tasks:
        rest.report(task, "failure", errorMessage="down", retries=0)


def recover(engine, rest, count):
    for _ in range(20):
        step(engine, 60)
        for task in rest.fetch(limit=100):
            rest.report(task, "complete")
    assert (engine.count(status="completed"), engine.holds()) == (count, [])


@pytest.mark.parametrize("count", [20, 26])
def test_failures_set_a_hold_off_which_spares_the_rest_probes_and_ends(engine, rest, count):
    engine.start_many("p", [{}] * count)
    first, *others = rest.fetch(limit=count)
    fail(rest, [first])
    step(engine, 5)
    fail(rest, others)
    assert (states(engine), engine.count(status="suspended"), rest.fetch()) == (["held"], 20, [])
    for _ in range(3):
        step(engine, 60)
        probes = rest.fetch()
        fail(rest, probes)
        assert (1 <= len(probes) <= 3, rest.fetch(), states(engine)) == (True, [], ["held"])
    assert engine.count(status="suspended") <= 20
    recover(engine, rest, count)


@pytest.mark.parametrize("has_worker", [False, True])
def test_locks_that_keep_running_out_set_it_off(engine, rest, expire_locks, has_worker):
    engine.start_many("p", [{}] * 20)
    for _ in range(2):
        assert len(rest.fetch(limit=20)) == 20
        expire_locks()
        engine.clock.advance(engine.settings.lease)
        if has_worker:
            engine.run_until_idle()
    assert (rest.fetch(), states(engine)) == ([], ["held"])
    recover(engine, rest, 20)


@only_on("sqlite")
def test_failures_among_successes_do_not(engine, rest):
    engine.start_many("p", [{}] * 30)
    for n, task in enumerate(rest.fetch(limit=30)):
        step(engine, 1)
        if n == 15:
            rest.report(task, "complete")
        else:
            fail(rest, [task])
    assert (states(engine), engine.count(status="suspended")) == ([], 29)
