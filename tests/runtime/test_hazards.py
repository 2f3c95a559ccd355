"""The hazards that no test of a feature covers, and a check of the list in hazards.toml."""

import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import calling, eventually, kinds, only_on, sql

from wakeful import InvalidArgument, NoReceiver, Process

TESTS = Path(__file__).parents[1]


def test_each_hazard_names_tests_that_exist():
    hazards = tomllib.loads((TESTS / "hazards.toml").read_text())
    assert [hazard for hazard, tests in hazards.items() if not tests] == []
    named = [test.split("::") for tests in hazards.values() for test in tests]
    assert [name for file, name in named if f"def {name}(" not in (TESTS / file).read_text()] == []


def test_branches_that_end_together_in_several_programs_fire_their_join_once(connect):
    branches, calls, process = ("a", "b", "c"), [], Process("p")
    with process.parallel():
        for name in branches:
            with process.branch():
                process.call(name)
                process.run("meet", id=f"meet-{name}")
    process.call("after")
    together, met = threading.Barrier(len(branches), timeout=30), []
    engines = [connect() for _ in branches]

    def meet(ctx):
        """Holds each step until all have read the same revision, so that all but one lose their commit."""
        met.append(ctx.element)
        if met.count(ctx.element) == 1:
            together.wait()

    for engine, name in zip(engines, branches, strict=True):
        engine.handler("meet")(meet)
        engine.service(name)(lambda call: calls.append(call.element) or {call.element: True})
        engine.service("after")(lambda call: calls.append(call.element))
    engine.deploy(process)
    id = engine.start("p")
    with ThreadPoolExecutor(len(engines)) as pool:
        list(pool.map(lambda each: each.run_until_idle(), engines))
    assert len(met) > len(branches)
    assert (sorted(calls), engine.instance(id).status) == (["a", "after", "b", "c"], "completed")
    assert engine.instance(id).variables == dict.fromkeys(branches, True)


def test_a_lease_is_renewed_no_longer_than_the_time_limit_of_its_call(connect, url):
    engine, gate = connect(lease=0.15), threading.Event()
    engine.service("pay", retries=0, timeout=0.3)(lambda call: gate.wait(30) and None)
    engine.deploy(calling("pay"))
    id = engine.start("p")
    with engine.running():
        eventually(lambda: engine.instance(id).status == "suspended")
        assert sql(url, "SELECT 1 FROM wakeful_work WHERE fence IS NOT NULL") == []
        gate.set()
    assert "replied" not in kinds(engine, id)


def test_the_work_of_a_silent_worker_is_free_after_one_lease(connect, url):
    silent, heir, calls = connect(lease=600), connect(), []
    hangs, gate, hanging = threading.Event(), threading.Event(), Process("hanging")
    hanging.run("hang")
    silent.handler("hang")(lambda context: hangs.set() or (gate.wait(30) and None))
    silent.service("pay")(lambda call: calls.append(call) or (gate.wait(30) and {"by": "silent"}))
    heir.service("pay")(lambda call: calls.append(call) or {"by": "heir"})
    heir.deploy(calling("pay"), hanging)
    id = heir.start("p")
    with silent.running():
        eventually(lambda: calls)
        # A worker that still ticks renews a lease that it finds expired.
        heir.start("hanging")
        assert hangs.wait(30)
        heir.run_until_idle()
        assert len(calls) == 1
        assert sql(url, "SELECT max(lease_until) FROM wakeful_work")[0][0] <= (time.time() + 600) * 1e6
        sql(url, "UPDATE wakeful_work SET lease_until = lease_until - 600000000")
        heir.run_until_idle()
        gate.set()
    assert (heir.instance(id).variables, calls[0].reply_token) == ({"by": "heir"}, calls[1].reply_token)


@only_on("sqlite")
@pytest.mark.parametrize("odd", ["", None, True, [], {}, b"k"])
def test_an_odd_key_never_matches_another(engine, odd):
    process = Process("p")
    process.receive("paid", key="order")
    engine.deploy(process)
    keyed = engine.start("p", {"order": "k"})
    with pytest.raises(NoReceiver if odd is None else InvalidArgument):
        engine.publish("paid", key=odd, ttl=0)
    other = engine.start("p", {"order": odd})
    with pytest.raises(NoReceiver):
        engine.publish("paid", key="another", ttl=0)
    assert engine.publish("paid", key="k", ttl=0).instance_id == keyed
    assert engine.instance(other).status == "suspended"
