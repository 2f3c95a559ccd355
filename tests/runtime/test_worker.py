"""Limits, leases and stopping, on real threads."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import timedelta

import pytest
from support import (
    calling,
    esb,
    eventually,
    internals,
    jpdl,
    kinds,
    on,
    only_on,
    own_connection,
    sql,
    state,
    to,
    token_of,
)

from wakeful import Fault, NotWaiting, Process, Retry, StoreError


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


def test_nothing_runs_outside_a_worker(engine, clock):
    calls = []
    engine.service("pay")(calls.append)
    engine.deploy(calling("pay"))
    with engine.running():
        engine.wait(engine.start("p"), 30)
    id = engine.start("p")
    assert (len(calls), engine.instance(id).status) == (1, "active")
    eventually(lambda: not [thread for thread in threading.enumerate() if thread.name.startswith("wakeful pay")])


def test_a_running_worker_follows_the_clock_and_late_bindings(engine, clock):
    process = Process("p")
    process.sleep(timedelta(days=1))
    process.call("late")
    engine.deploy(process)
    with engine.running():
        id = engine.start("p")
        clock.advance(timedelta(days=1))
        eventually(lambda: "called" in kinds(engine, id))
        engine.service("late")(lambda call: None)
        engine.run_until_idle()
        assert engine.instance(id).status == "completed"


@pytest.mark.parametrize("is_async", [False, True])
def test_the_concurrency_limit_is_reached_and_kept(engine, is_async):
    inside, peaks = set(), []

    @contextmanager
    def counted(call):
        inside.add(call.instance_id)
        peaks.append(len(inside))
        yield
        inside.remove(call.instance_id)

    def plain(call):
        eventually(lambda: 3 in peaks)

    async def asynchronous(call):
        await asyncio.sleep(0)
        while 3 not in peaks:
            await asyncio.sleep(0.001)

    engine.around_call(counted)
    engine.service("pay", concurrency=3)(asynchronous if is_async else plain)
    engine.deploy(calling("pay"))
    engine.start_many("p", [{}] * 300)
    engine.run_until_idle()
    assert (max(peaks), engine.count(status="completed")) == (3, 300)


def test_a_busy_service_does_not_hold_up_another(engine, gate):
    engine.service("slow", concurrency=1)(lambda call: gate.wait() and None)
    engine.service("quick")(lambda call: None)
    engine.deploy(calling("slow"), calling("quick", name="q"))
    with engine.running():
        engine.start_many("p", [{}] * 50)
        assert engine.wait(engine.start("q"), 30).status == "completed"
        gate.set()


def test_a_thread_past_its_limit_is_abandoned_and_its_result_dropped(engine, gate):
    returned = threading.Event()

    @engine.service("pay", timeout=0.05, backoff=0, concurrency=1)
    def pay(call):
        if call.attempt == 1:
            gate.wait()
            returned.set()
        return {"attempt": call.attempt}

    engine.deploy(calling("pay"))
    id = engine.start("p")
    with engine.running():
        assert engine.wait(id, 30).variables == {"attempt": 2}
        gate.set()
        returned.wait()
    (retry,) = (event for event in engine.history(id) if event.kind == "retrying")
    assert (retry.detail["code"], kinds(engine, id)[-1]) == ("TimeoutError", "completed")


def test_a_task_past_its_limit_is_cancelled(engine):
    cancelled = threading.Event()

    @engine.service("pay", timeout=0.05, retries=0)
    async def pay(call):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    engine.deploy(calling("pay"))
    with engine.running():
        assert engine.wait(engine.start("p"), 30).incidents[0].code == "TimeoutError"
        assert cancelled.wait(30)


def test_a_hook_wraps_each_try_on_its_own_thread(harness):
    seen = []

    @harness.engine.around_call
    @contextmanager
    def hook(call):
        try:
            yield
        except OSError as error:
            seen.append((call.attempt, error.args[0] == threading.get_ident()))
            raise

    def fail(call):
        raise OSError(threading.get_ident())

    harness.engine.deploy(calling("pay"))
    harness.stub("pay", fail, fail, None)
    harness.start("p")
    harness.skip(minutes=1)
    assert seen == [(1, True), (2, True)]


def test_an_error_that_a_hook_swallows_is_not_a_reply(harness):
    harness.engine.around_call(lambda call: suppress(OSError))
    harness.engine.deploy(calling("pay"))
    harness.stub("pay", OSError(), retries=0)
    assert "swallowed" in harness.start("p").instance.incidents[0].message


def test_a_healthy_call_outlasts_its_lease(connect, url, gate):
    calls = []
    engines = [connect(lease=0.6) for _ in range(2)]
    for engine in engines:
        engine.service("pay")(lambda call: calls.append(call) or (gate.wait() and None))
    engine.deploy(calling("pay"))
    with engines[0].running(), engines[1].running():
        id = engine.start("p")
        ((first_end,),) = eventually(lambda: calls and sql(url, "SELECT lease_until FROM wakeful_work"))
        eventually(lambda: time.time() * 1e6 > first_end + 600_000)
        gate.set()
        assert (engine.wait(id, 30).status, len(calls)) == ("completed", 1)


def test_a_call_that_outlasts_the_grace_is_handed_back_for_free(connect, gate):
    leaving, staying, attempts = connect(grace=0), connect(), []
    leaving.service("pay")(lambda call: attempts.append(call.attempt) or gate.wait())
    staying.service("pay")(lambda call: attempts.append(call.attempt))
    leaving.deploy(calling("pay"))
    with leaving.running():
        id = leaving.start("p")
        eventually(lambda: attempts)
    staying.run_until_idle()
    assert (attempts, staying.instance(id).status) == ([1, 1], "completed")


def test_calls_taken_ahead_go_back_when_their_service_slows_down(engine, connect, gate):
    engine.service("pay", concurrency=1)(lambda call: call.variables and gate.wait() and None)
    engine.deploy(calling("pay"))
    other = connect()
    other.service("pay")(lambda call: None)
    with engine.running():
        engine.wait(engine.start_many("p", [{}] * 100)[-1], 30)
        engine.start_many("p", [{"slow": True}] * 10)
        with other.running():
            eventually(lambda: engine.count(status="active") == 1)
        gate.set()


def test_a_call_whose_wait_has_ended_is_not_begun(engine, gate):
    calls = []
    engine.service("pay", concurrency=1)(lambda call: call.variables and (calls.append(call) or gate.wait()) and None)
    engine.deploy(calling("pay"))
    with engine.running():
        engine.wait(engine.start_many("p", [{}] * 100)[-1], 30)
        first, second = engine.start_many("p", [{"slow": True}] * 2)
        eventually(lambda: calls)
        engine.cancel(second)
        gate.set()
        engine.run_until_idle()
    assert [call.instance_id for call in calls] == [first]


def test_stop_ends_run(engine):
    engine.service("pay")(lambda call: engine.stop())
    engine.deploy(calling("pay"))
    id = engine.start("p")
    engine.run()
    assert engine.instance(id).status == "completed"


@only_on("sqlite")
def test_a_worker_on_a_database_that_cannot_be_opened_says_so(engine, path):
    path.write_text("this is not a database, though it is long enough to look like one" * 9)
    with pytest.raises(StoreError, match="not a database"), engine.running():
        pass


def test_a_result_is_kept_while_the_database_is_locked(connect, url, gate, caplog):
    engine, calls = connect(lock_timeout=0.05), []
    engine.service("pay")(lambda call: calls.append(call) or (gate.wait() and None))
    engine.deploy(calling("pay"))
    with engine.running():
        id = engine.start("p")
        with closing(own_connection(url)) as db:
            db.execute("BEGIN IMMEDIATE" if url.startswith("sqlite") else "LOCK wakeful_history")
            gate.set()
            eventually(lambda: "locked" in caplog.text)
            with pytest.raises(StoreError, match="locked"):
                engine.start("p")
        assert (engine.wait(id, 30).status, len(calls), engine.count()) == ("completed", 1, 1)


def test_no_write_lock_is_held_while_a_handler_runs_and_a_conflict_calls_no_service_again(engine, connect):
    other, calls, runs = connect(lock_timeout=1), [], []
    process = Process("p")
    with process.parallel():
        with process.branch():
            process.call("pay")
            process.run("count")
        with process.branch():
            process.wait("beside")
    engine.service("pay")(calls.append)

    @engine.handler("count")
    def count(ctx):
        runs.append(ctx.variables.get("from_other"))
        ctx.variables["n"] += 1
        if len(runs) == 1:
            other.signal(ctx.instance_id, "beside", variables={"from_other": True})

    engine.deploy(process)
    id = engine.start("p", {"n": 0})
    engine.run_until_idle()
    assert (runs, len(calls)) == ([None, True], 1)
    assert (engine.instance(id).status, engine.instance(id).variables["n"]) == ("completed", 1)


def test_a_refusal_does_not_rest_on_an_old_cached_state(engine, connect):
    engine.deploy(jpdl(state("a", "b") + state("b")))
    id = engine.start("p")
    connect().signal(id, "a")
    engine.signal(id, "b")
    assert engine.instance(id).status == "completed"


def test_many_signals_to_one_instance_all_apply_once(engine, connect):
    engine.handler("count")(lambda ctx: ctx.variables.update(n=ctx.variables["n"] + 1))
    engine.deploy(jpdl(state("a", "a", on("node-leave", "count"))))
    engines = [engine, connect(), connect()]
    for other in engines[1:]:
        other.include(engine)
    id = engine.start("p", {"n": 0})

    def send(n):
        with pytest.raises(NotWaiting):
            engines[n % 3].signal(id, "nowhere")
        engines[n % 3].signal(id, "a", idempotency_key=n // 2)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(send, range(400)))
    assert engine.instance(id).variables == {"n": 200}


def test_racing_starts_with_one_key_make_one_instance(engine, connect):
    engine.deploy(calling("pay"))
    engines = [engine, connect()]
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda n: engines[n % 2].start("p", idempotency_key=n // 8), range(160)))
    assert len(set(ids)) == engine.count() == 20


def test_of_a_reply_and_its_timeout_exactly_one_wins(engine, connect, clock):
    node = f'<node name="a">{esb("S.x")}<timer duedate="1 second" transition="late"/>{to("end")}{to("late")}</node>'
    engine.deploy(jpdl(node + state("late")))
    tokens = {id: token_of(engine, id) for id in engine.start_many("p", [{}] * 300)}
    clock.advance(timedelta(seconds=1))
    with connect(batch=4).running(), ThreadPoolExecutor(4) as pool:
        outcomes = dict(zip(tokens, pool.map(engine.reply, tokens.values()), strict=True))
    for id, outcome in outcomes.items():
        moves = [kind for kind in kinds(engine, id) if kind in ("replied", "timer", "stale")]
        assert moves == (["replied"] if outcome == "applied" else ["timer", "stale"])


@pytest.mark.parametrize(("winner", "moves"), [("reply", ["replied"]), ("timer", ["timer", "stale"])])
def test_a_reply_or_its_timeout_can_win_just_before_the_other_commits(
    engine, connect, clock, monkeypatch, winner, moves
):
    node = f'<node name="a">{esb("S.x")}<timer duedate="1 second" transition="late"/>{to("end")}{to("late")}</node>'
    engine.deploy(jpdl(node + state("late")))
    id, worker = engine.start("p"), connect()
    token = token_of(engine, id)
    clock.advance(timedelta(seconds=1))
    sides = {"reply": (engine, lambda: engine.reply(token)), "timer": (worker, worker.run_until_idle)}
    rivals, ((loser, lose),) = [sides.pop(winner)[1]], sides.values()
    commit = internals(loser).store.commit

    def commit_second(*arguments):
        if rivals:
            rivals.pop()()
        return commit(*arguments)

    monkeypatch.setattr(internals(loser).store, "commit", commit_second)
    lose()
    assert not rivals
    assert [kind for kind in kinds(engine, id) if kind in ("replied", "timer", "stale")] == moves


def test_a_repeat_that_races_its_first_gets_the_first_result(engine, connect, monkeypatch):
    engine.deploy(calling("pay"))
    id, late = engine.start("p"), connect()
    heads = internals(late).store.instances.heads
    monkeypatch.setattr(
        internals(late).store.instances, "heads", lambda ids: engine.cancel(id, idempotency_key="k") or heads(ids)
    )
    late.cancel(id, idempotency_key="k")
    assert kinds(engine, id).count("cancelled") == 1


def test_suspects_run_alone_and_other_work_goes_on_between_them(engine, url):
    running, company, order = set(), [], []

    @engine.service("pay")
    def pay(call):
        running.add(call.key)
        order.append(call.key)
        if call.key.startswith("suspect"):
            engine.start("p", key=f"after {call.key}")
            time.sleep(0.05)
            company.append(running - {call.key})
        running.remove(call.key)

    engine.deploy(calling("pay"))
    engine.start_many("p", [{}] * 3, keys=[f"suspect {n}" for n in range(3)])
    sql(url, "UPDATE wakeful_work SET crashes = 3")
    engine.run_until_idle()
    assert company == [set()] * 3
    assert [key.split()[0] for key in order] == ["suspect", "after"] * 3


def test_a_service_whose_threads_all_hang_gets_only_probes(engine, gate, caplog):
    calls = []
    engine.service("pay", timeout=0.01, retries=0)(lambda call: calls.append(call) or (gate.wait() and None))
    engine.deploy(calling("pay"))
    engine.start_many("p", [{}] * 200)
    engine.run_until_idle()
    assert 64 <= len(calls) < 100
    assert "gets only probes" in caplog.text


@pytest.mark.parametrize("base", [Fault, Retry])
def test_an_error_that_cannot_be_read_ends_its_try_with_an_incident(engine, base):
    class Declined(base):
        def __init__(self):
            pass

    @engine.service("pay")
    def pay(call):
        raise Declined

    engine.deploy(calling("pay"))
    with engine.running():
        (incident,) = engine.wait(engine.start("p"), 30).incidents
    assert incident.message.startswith("the Declined that was raised cannot be read: 'Declined' object has no")
