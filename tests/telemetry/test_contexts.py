"""Which trace context a service runs in. There is no SDK here, so it must be the very one that came in."""

import asyncio
from contextlib import closing
from datetime import timedelta

import pytest
from opentelemetry import baggage, context
from support import calling, only_on, own_connection
from telemetry.support import OTHER_PARENT, PARENT, current_headers, within

from wakeful import Process
from wakeful.telemetry.tracing import as_headers, from_headers

GIVEN = {"traceparent": PARENT, "tracestate": "shop=1,mall=a b"}
ON_SIGNAL = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL">
<signal id="s" name="go"/><process id="heard">
<startEvent id="start"><signalEventDefinition signalRef="s"/></startEvent>
<sequenceFlow id="f" sourceRef="start" targetRef="look"/><serviceTask id="look"/>
</process></definitions>"""

pytestmark = only_on("sqlite")


@pytest.fixture
def seen(engine):
    seen = []
    engine.service("look")(lambda call: seen.append(current_headers()))
    engine.deploy(calling("look"))
    return seen


def on_message(singleton=False):
    process = Process("told", singleton=singleton)
    process.start_on("order")
    process.call("look")
    return process


STARTS = {
    "start": lambda engine, **how: engine.start("p", **how),
    "start_many": lambda engine, **how: engine.start_many("p", [{}], **how),
    "create": lambda engine, **how: engine.signal(engine.create("p", **how), **how),
    "publish": lambda engine, **how: engine.publish("order", **how),
    "broadcast": lambda engine, **how: engine.broadcast("go", **how),
    "aio": lambda engine: asyncio.run(engine.aio.start("p")),
}


@pytest.mark.parametrize("way", STARTS)
def test_every_way_to_start_keeps_the_context(engine, seen, way):
    engine.deploy(on_message(), ON_SIGNAL.encode())
    with within(**GIVEN):
        STARTS[way](engine)
    STARTS[way](engine)
    engine.run_until_idle()
    assert sorted(seen, key=len) == [{}, GIVEN]


@pytest.mark.parametrize("way", ["start", "start_many", "create", "publish", "broadcast"])
def test_so_does_a_start_in_the_callers_transaction(engine, seen, url, way):
    engine.deploy(on_message(), ON_SIGNAL.encode())
    with closing(own_connection(url)) as db, db, within(**GIVEN):
        STARTS[way](engine, connection=db)
    with within(OTHER_PARENT):
        engine.run_until_idle()
    assert seen == [GIVEN]


def test_a_message_that_has_waited_for_a_singleton_starts_it_in_its_own_context(engine, seen):
    engine.deploy(on_message(singleton=True))
    for parent in (OTHER_PARENT, PARENT):
        with within(parent):
            engine.publish("order")
    engine.run_until_idle()
    assert seen == [{"traceparent": OTHER_PARENT}, {"traceparent": PARENT}]


def test_a_job_runs_in_the_context_that_asked_for_it(engine):
    engine.job("look")(lambda: current_headers())
    with within(**GIVEN):
        id = engine.run_job("look")
    engine.run_until_idle()
    assert engine.instance(id).variables["result"] == GIVEN


def test_it_survives_a_restart_a_timer_a_retry_and_a_resume(connect, clock):
    process, first, seen = Process("p"), connect(), []
    process.sleep(timedelta(hours=1))
    process.call("look")
    first.deploy(process)
    with within(**GIVEN):
        id = first.start("p")
    first.close()
    second = connect()
    second.service("look", retries=1, backoff=0)(
        lambda call: seen.append(current_headers()) or {"n": 1 // (len(seen) > 2)}
    )
    clock.advance(timedelta(hours=1))
    second.run_until_idle()
    with within(OTHER_PARENT):
        second.resume([id], simulate=False)
    assert seen == [GIVEN] * 3


@pytest.mark.parametrize("singleton", [False, True])
@pytest.mark.parametrize("step", ["call_process", "start_process"])
def test_called_and_detached_instances_and_one_way_calls_inherit_it(engine, seen, step, singleton):
    parent, child = Process("parent"), Process("child", singleton=singleton)
    getattr(parent, step)("child")
    child.notify("look")
    engine.deploy(parent, child)
    with within(**GIVEN):
        engine.start("parent")
    engine.run_until_idle()
    assert seen == [GIVEN]


def test_a_successor_does_not(engine, seen):
    process = Process("again")
    process.call("look")
    with process.when("first"):
        process.reinvoke(send={"first": "false"})
    engine.deploy(process)
    with within(**GIVEN):
        engine.start("again", {"first": True})
    engine.run_until_idle()
    assert seen == [GIVEN, {}]


def test_a_later_input_does_not_change_it(engine, seen):
    process = Process("waits")
    process.receive("paid")
    process.call("look")
    engine.deploy(process)
    with within(**GIVEN):
        engine.start("waits", key="traced")
    engine.start("waits", key="plain")
    with within(OTHER_PARENT):
        engine.publish("paid", key="traced")
        engine.publish("paid", key="plain")
    engine.run_until_idle()
    assert sorted(seen, key=len) == [{}, GIVEN]


def test_an_async_service_inherits_neither_a_strangers_context_nor_baggage(engine):
    seen = {}

    @engine.service("look")
    async def look(call):
        seen[call.key] = current_headers(), dict(baggage.get_all())

    engine.deploy(calling("look"))
    engine.start("p", key="plain")
    with within(**GIVEN):
        context.attach(baggage.set_baggage("card", "4111"))
        engine.start("p", key="traced")
        engine.run_until_idle()
    assert seen == {"plain": ({}, {}), "traced": (GIVEN, {})}


def test_a_long_tracestate_loses_its_last_entries_whole(engine, seen):
    entries = [f"vendor{n}={'x' * 100}" for n in range(9)]
    with within(tracestate=",".join(entries)):
        engine.start("p")
    engine.run_until_idle()
    assert seen == [{"traceparent": PARENT, "tracestate": ",".join(entries[:4])}]


@pytest.mark.usefixtures("url")
def test_headers_that_are_not_valid_are_ignored():
    for parent in ("", "nonsense", f"00-{'0' * 32}-{'1' * 16}-01", PARENT + "-more", PARENT + "é", 7, None):
        assert from_headers({"traceparent": parent, "tracestate": "a=1"}) is None
    for state in ("a=1\r\nX-Admin: 1", "a=é", ["a=1"], "no entry"):
        assert as_headers(from_headers({"traceparent": PARENT, "tracestate": state})) == {"traceparent": PARENT}
