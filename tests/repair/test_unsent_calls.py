"""A correction goes out with a call that has never left, and with no other."""

import threading
import time
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest
from support import calling, eventually, internals, only_on, own_connection, sql, token_of, waiting
from upgrade.dumps import restore

from wakeful import Process
from wakeful.runtime.worker.service_queue import LOOK_AHEAD


def bind(engine, error=None):
    calls = []

    @engine.service("pay")
    def pay(call):
        calls.append(call)
        if error and len(calls) == 1:
            error()

    return calls


@pytest.mark.parametrize("why", ["held", "no code", "in a transaction"])
def test_it_goes_out_with_the_same_token(connect, url, why):
    engine, operator = connect(), connect()
    engine.deploy(calling("pay"))
    if why == "held":
        calls = bind(engine)
        engine.hold("pay")
    id = engine.start("p", {"iban": "WRONG"})
    token = token_of(engine, id)
    engine.run_until_idle()
    operator.set_variables(id, {"iban": "ALSO WRONG"})
    if why == "in a transaction":
        with closing(own_connection(url)) as db:
            operator.set_variables(id, {"iban": "RIGHT"}, connection=db)
            db.commit()
    else:
        operator.set_variables(id, {"iban": "RIGHT"})
    if why == "held":
        engine.release("pay")
    else:
        calls = bind(engine)
    engine.run_until_idle()
    assert [(call.variables, call.reply_token) for call in calls] == [({"iban": "RIGHT"}, token)]
    assert engine.instance(id).status == "completed"


def test_every_run_of_a_loop_gets_it_through_its_mapping(engine):
    process = Process("p")
    with process.for_each("line", "lines", parallel=True):
        process.call("pay", send={"to": "iban", "line": "line"})
    engine.deploy(process)
    id = engine.start("p", {"iban": "WRONG", "lines": list(range(300))})
    engine.set_variables(id, {"iban": "R" * 100_000})
    calls = bind(engine)
    engine.run_until_idle()
    assert sorted((call.variables["line"], len(call.variables["to"])) for call in calls) == [
        (n, 100_000) for n in range(300)
    ]


@only_on("sqlite")
def test_its_timeout_does_not_start_again(engine):
    process = Process("p")
    with process.call("pay").on_timeout("1 hour"):
        process.wait("late")
    engine.deploy(process)
    id = engine.start("p", {"iban": "WRONG"})
    engine.clock.advance(timedelta(minutes=59))
    engine.set_variables(id, {"iban": "RIGHT"})
    engine.clock.advance(timedelta(minutes=1))
    engine.run_until_idle()
    assert waiting(engine, id) == ["late"]


@pytest.mark.parametrize("is_held", [False, True])
def test_a_call_that_has_been_tried_keeps_its_request(engine, is_held):
    def error():
        if is_held:
            engine.hold("pay")  # Its failure then costs no try.
        raise TimeoutError

    calls = bind(engine, error)
    engine.deploy(calling("pay"))
    id = engine.start("p", {"iban": "OLD"})
    engine.run_until_idle()
    engine.set_variables(id, {"iban": "NEW"})
    if is_held:
        engine.release("pay", at_once=True)
    engine.clock.advance(timedelta(minutes=1))
    engine.run_until_idle()
    assert [call.variables["iban"] for call in calls] == ["OLD", "OLD"]


def test_so_does_one_that_a_stopping_worker_has_handed_back(connect):
    engine, gate = connect(grace=0), threading.Event()
    calls = bind(engine, gate.wait)
    engine.deploy(calling("pay"))
    with engine.running():
        id = engine.start("p", {"iban": "OLD"})
        eventually(lambda: calls)
    gate.set()
    engine.set_variables(id, {"iban": "NEW"})
    engine.run_until_idle()
    assert [call.variables["iban"] for call in calls] == ["OLD", "OLD"]


def test_and_one_that_a_worker_takes_just_before_the_correction_is_stored(connect, monkeypatch):
    worker, operator, gate = connect(), connect(), threading.Event()
    worker.deploy(calling("pay"))
    id = operator.start("p", {"iban": "OLD"})
    store, calls = internals(operator).store, []
    commit = store.commit

    def commit_late(*arguments):
        if not worker.services:
            worker.service("pay")(lambda call: calls.append(call) or (gate.wait(30) and None))
            eventually(lambda: calls)
        return commit(*arguments)

    monkeypatch.setattr(store, "commit", commit_late)
    with worker.running():
        operator.set_variables(id, {"iban": "NEW"})
        gate.set()
        assert worker.wait(id, 30).variables == {"iban": "NEW"}
    assert [call.variables["iban"] for call in calls] == ["OLD"]


@pytest.mark.parametrize(
    ("send", "expected"),
    [
        (None, {"iban": "RIGHT", "stage": 1, "lines": [7], "line": 7}),
        ({"to": "iban", "stage": "stage", "line": "line"}, {"to": "RIGHT", "stage": 1, "line": 7}),
    ],
)
def test_a_one_way_call_gets_it_and_keeps_the_rest(engine, send, expected):
    process = Process("p")
    with process.for_each("line", "lines"):
        process.notify("pay", send=send)
    process.set("stage", "stage + 1")
    process.wait("rest")
    engine.deploy(process)
    id = engine.start("p", {"iban": "WRONG", "stage": 1, "lines": [7]})
    engine.set_variables(id, {"iban": "RIGHT", "stage": 9})
    calls = bind(engine)
    engine.run_until_idle()
    assert [{name: call.variables[name] for name in expected} for call in calls] == [expected]


def test_two_corrections_in_one_commit_leave_the_last(engine, url):
    engine.deploy(calling("pay"))
    id = engine.start("p", {"iban": "RIGHT"})
    with closing(own_connection(url)) as db:
        for iban in ("WRONG", "RIGHT"):
            engine.set_variables(id, {"iban": iban}, connection=db)
        db.commit()
    engine.run_until_idle()
    calls = bind(engine)
    engine.run_until_idle()
    assert [call.variables["iban"] for call in calls] == ["RIGHT"]


@pytest.mark.parametrize("step", ["call", "notify"])
@pytest.mark.parametrize("then", ["begins", "is handed back", "has begun"])
def test_a_call_in_a_workers_queue_gets_it_unless_it_has_begun(connect, step, then):
    engine, operator, queue = connect(grace=0), connect(), []
    process = Process("p")
    getattr(process, step)("pay", send={"iban": "iban"})
    process.wait("rest")
    engine.deploy(process)
    id = operator.start("p", {"iban": "WRONG"})

    def correct():
        for values in ({"iban": "ALSO WRONG"}, {"iban": "RIGHT"}, {"note": "no entry"}):
            operator.set_variables(id, values)

    calls = bind(engine, (lambda: correct() or 1 / 0) if then == "has begun" else None)
    executor = SimpleNamespace(submit=lambda *pair: queue.append(pair), close=lambda: None)
    worker = internals(engine).new_worker(executor)
    worker.tick()
    ((service_queue, work),) = queue
    if then != "has begun":
        correct()
    if then != "is handed back":
        work.since = service_queue._confirmed_at = time.monotonic() - 2 * LOOK_AHEAD
        service_queue.run(work, service_queue.service)
    worker.stop(lambda: True)
    engine.clock.advance(timedelta(minutes=1))
    engine.run_until_idle()
    assert [call.variables["iban"] for call in calls] == (["WRONG", "WRONG"] if then == "has begun" else ["RIGHT"])


@pytest.mark.parametrize("trace", ["crashes = 1", "lock_fence = 7"], ids=["its worker dies", "it is unlocked"])
def test_a_call_that_comes_and_goes_during_the_correction_keeps_its_request(engine, url, monkeypatch, trace):
    engine.deploy(calling("pay"))
    id, store = engine.start("p", {"iban": "OLD"}), internals(engine).store
    commit = store.commit
    with monkeypatch.context() as patch:
        patch.setattr(store, "commit", lambda *each: sql(url, f"UPDATE wakeful_work SET {trace}") or commit(*each))
        engine.set_variables(id, {"iban": "NEW"})
    calls = bind(engine)
    engine.run_until_idle()
    assert [call.variables["iban"] for call in calls] == ["OLD"]


def test_so_does_one_of_version_1_which_kept_no_trace_of_a_try_that_was_cut_off(url, connect):
    id, calls = restore(url, 1)["ids"]["held"], []
    engine = connect()
    engine.set_variables(id, {"iban": "NEW"})
    engine.service("ship")(calls.append)
    engine.release("ship", at_once=True)
    engine.run_until_idle()
    assert ["iban" in call.variables for call in calls if call.instance_id == id] == [False]


@pytest.mark.parametrize("is_sent", [False, True])
def test_a_migration_reaches_a_call_only_if_it_has_never_left(engine, is_sent):
    def version(service):
        process = Process("p")
        process.call(service, id="step")
        engine.deploy(process)

    def fail(call):
        tries.append((call.service, call.reply_token))
        raise TimeoutError

    tries = []
    version("pai")
    id = engine.start("p")
    token = token_of(engine, id)
    if is_sent:
        engine.service("pai")(fail)
    engine.run_until_idle()
    version("pay")
    assert engine.migrate("p", simulate=False).migrated == [id]
    engine.service("pay")(lambda call: tries.append((call.service, call.reply_token)))
    engine.clock.advance(timedelta(minutes=1))
    engine.run_until_idle()
    assert tries == ([("pai", token)] * 2 if is_sent else [("pay", token)])
