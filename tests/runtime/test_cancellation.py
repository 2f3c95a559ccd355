"""Tries that nothing waits for any more, and tries that hang."""

import asyncio
import threading
import time
from datetime import timedelta

import pytest
from support import calling, eventually, kinds, only_on, token_of

from wakeful import Fault, Process
from wakeful.errors import Misuse
from wakeful.runtime.worker.service_queue import LOOK_AHEAD


def bind(engine, kind):
    """A service that runs until it is cancelled."""
    begun, stopped = [], []

    async def asleep(call):
        begun.append(call)
        try:
            await asyncio.sleep(60)
        finally:
            stopped.append(call.cancelled)

    def watchful(call):
        begun.append(call)
        stopped.append(eventually(lambda: call.cancelled))

    engine.service("pay")({"async": asleep, "plain": watchful, "decorated": lambda call: asleep(call)}[kind])
    return begun, stopped


ENDINGS = {
    "timeout": lambda engine, id: engine.clock.advance(timedelta(hours=1)),
    "cancel": lambda engine, id: engine.cancel(id),
    "reply": lambda engine, id: engine.reply(token_of(engine, id)),
    "fault": lambda engine, id: engine.fault(token_of(engine, id), "NO"),
    "skip": lambda engine, id: engine.skip(id),
    "move": lambda engine, id: engine.move(id, "late"),
}


@pytest.mark.parametrize(
    ("ending", "kind"), [*((ending, "async") for ending in ENDINGS), ("cancel", "plain"), ("timeout", "decorated")]
)
def test_a_try_is_cancelled_when_its_wait_ends(connect, ending, kind):
    worker, other, process = connect(lease=600), connect(), Process("p")
    with process.call("pay").on_timeout("1 hour"):
        process.wait("late")
    begun, stopped = bind(worker, kind)
    worker.deploy(process)
    with worker.running():
        id = other.start("p")
        eventually(lambda: begun)
        assert not begun[0].cancelled
        ENDINGS[ending](other, id)
        assert eventually(lambda: stopped, 10) == [True]
    assert (len(begun), "retrying" in kinds(worker, id)) == (1, False)


def test_the_tries_of_a_called_instance_are_cancelled_with_its_caller(connect):
    worker, parent = connect(poll=60, lease=600), Process("parent")
    parent.call_process("p")
    begun, stopped = bind(worker, "async")
    worker.deploy(calling("pay"), parent)
    with worker.running():
        id = worker.start("parent")
        eventually(lambda: begun)
        connect().cancel(id)
        eventually(lambda: stopped, 5)


@only_on("sqlite")
def test_a_try_is_cancelled_before_the_call_that_undoes_it_begins(engine):
    process, log, has_begun = Process("p"), [], asyncio.Event()

    async def book(call):
        if call.variables["seat"] == "bad":
            await has_begun.wait()
            raise Fault("NO_SEAT")
        has_begun.set()
        try:
            await asyncio.sleep(60)
        finally:
            log.append("cancelled")

    async def undo(call):
        log.append("undone")

    with process.for_each("seat", "seats", parallel=True) as loop:
        process.call(book)
    with loop.on_fault():
        process.call(undo)
    engine.deploy(process)
    engine.start("p", {"seats": ["good", "bad"]})
    engine.run_until_idle()
    assert log == ["cancelled", "undone"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_leased_call_does_not_begin_once_another_program_has_ended_its_wait(connect, is_async):
    worker, other, gate, begun = connect(), connect(), threading.Event(), []

    def pay(call):
        begun.append(call.instance_id)
        if call.variables:
            gate.wait(30)

    async def pay_async(call):
        await asyncio.to_thread(pay, call)

    worker.service("pay", concurrency=1)(pay_async if is_async else pay)
    worker.deploy(calling("pay"))
    with worker.running():
        # A quick service gets its calls leased ahead.
        worker.wait(worker.start_many("p", [{}] * 50)[-1], 30)
        first, second, third = worker.start_many("p", [{"slow": True}, {}, {}])
        eventually(lambda: first in begun)
        other.cancel(second)
        time.sleep(LOOK_AHEAD)
        gate.set()
        worker.wait(third, 30)
    assert second not in begun


@only_on("sqlite")
def test_a_plain_try_past_its_limit_sees_that_it_is_cancelled(engine):
    seen = []
    engine.service("pay", timeout=0.01, retries=0)(lambda call: seen.append(eventually(lambda: call.cancelled)))
    engine.deploy(calling("pay"))
    id = engine.start("p")
    engine.run_until_idle()
    assert (eventually(lambda: seen), engine.instance(id).incidents[0].code) == ([True], "TimeoutError")


@only_on("sqlite")
@pytest.mark.parametrize("enabled", [True, False])
def test_a_service_is_called_again_though_its_threads_still_hang(connect, clock, caplog, enabled):
    engine = connect(
        holds={"enabled": enabled, "failing_for": 0, "failures": 70, "max_probe_every": 0.05, "probe_every": 0.05}
    )
    never, is_up = threading.Event(), threading.Event()
    engine.service("pay", timeout=0.2, concurrency=70)(lambda call: None if is_up.is_set() else never.wait())
    engine.deploy(calling("pay"))
    engine.start_many("p", [{}] * 70)

    def is_done_a_second_later():
        clock.advance(timedelta(seconds=1))
        return engine.count(status="completed") == 70

    try:
        with engine.running():
            eventually(lambda: "gets only probes" in caplog.text and bool(engine.holds()) == enabled)
            is_up.set()
            eventually(is_done_a_second_later)
    finally:
        never.set()


@only_on("sqlite")
@pytest.mark.parametrize("is_async", [False, True])
def test_a_service_cannot_wait_for_its_own_worker_to_be_idle(engine, is_async):
    async def pay(call):
        await engine.aio.run_until_idle()

    engine.service("pay", retries=0)(pay if is_async else lambda call: engine.run_until_idle())
    engine.deploy(calling("pay"))
    id = engine.start("p")
    engine.run_until_idle()
    assert engine.instance(id).incidents[0].code == Misuse.__name__


@only_on("sqlite")
def test_a_probe_that_hangs_does_not_put_off_the_next(connect, clock, caplog):
    engine, never, calls = connect(holds={"enabled": False}), threading.Event(), []

    def hang(call):
        calls.append(call)
        never.wait()

    def a_minute_later(condition):
        clock.advance(timedelta(minutes=1))
        return condition()

    engine.service("pay", timeout=0.2, concurrency=64, retries=0)(hang)
    engine.deploy(calling("pay"))
    engine.start_many("p", [{}] * 64)
    with engine.running():
        try:
            eventually(lambda: "gets only probes" in caplog.text)
            engine.service("pay", timeout=300)(lambda call: None if len(calls) > 64 else hang(call))
            engine.start_many("p", [{}] * 5)
            eventually(lambda: a_minute_later(lambda: engine.count(status="completed") == 4))
        finally:
            never.set()
