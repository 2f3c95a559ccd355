"""Migrating to a version that is only reordered or renamed, at any moments, changes no outcome."""

import re
from collections import Counter
from contextlib import suppress
from unittest.mock import patch

import pytest
from bpmn.drawing import after, begin, catch, each, flow, node, on, parameters, path, process, tasks, throw, when
from hypothesis import given, settings
from hypothesis import strategies as st
from repair.repairing import service
from support import jpdl, state, to
from support import on as listeners

from wakeful import WakefulError
from wakeful.core.advance import OPERATIONS_PER_TURN
from wakeful.formats import read_source
from wakeful.runtime.step.draft import Draft
from wakeful.testing import Harness

# In these models, `@` begins each id that the third version changes.


def edge(id, host, definition, interrupting=True):
    return node(
        "boundaryEvent",
        id,
        definition,
        attributes=f'attachedToRef="{host}" cancelActivity="{str(interrupting).lower()}"',
    )


def heard(event):
    return f'<camunda:executionListener event="{event}" class="Flaky"/>'


def bpmn(order):
    inner = [
        service("@item", each("", "<loopCardinality>3</loopCardinality>"), topic="s", extensions=heard("end")),
        node("userTask", "@check", extensions=parameters({"own": "${n}"}, {"seen": "${own}"})),
        edge("@nag", "@check", after("PT7M"), False),
        edge("@poke", "@check", on("message", "one"), False),
        edge("@enough", "@check", when("${n > 2}")),
        edge("@bad", "@item", on("error", "one")),
        tasks("@nagged", "@mend"),
    ]
    flows = begin("@item", "@check", start="@in") + path("@nag", "@nagged") + path("@bad", "@mend")
    outer = [
        node("parallelGateway", "@fork"),
        node("parallelGateway", "@join"),
        node("subProcess", "@sub", flows, *inner[::order], extensions=heard("start")),
        service("@pay", topic="s"),
        edge("@undoable", "@pay", on("compensate")),
        node("userTask", "@refund", attributes='isForCompensation="true"'),
        catch("@nap", after("PT11M")),
        edge("@late", "@sub", after("PT53M")),
        edge("@told", "@sub", on("message", "two")),
        node("exclusiveGateway", "@merge"),
        node("exclusiveGateway", "@choice"),
        throw("@undo", on("compensate")),
        tasks("@last"),
    ]
    ways = begin("@fork", "@sub", "@merge", "@join", "@choice", start="@start") + path("@fork", "@pay", "@nap", "@join")
    ways += path("@late", "@merge") + path("@told", "@merge") + path("@undo", "@last")
    ways += flow("@choice", "@undo", "${n > 0}") + '<association sourceRef="@undoable" targetRef="@refund"/>'
    ways += flow("@choice", "@last", "${n == 5}")
    return process(ways, *outer[::order])


def jpdl_model(order):
    flaky = '<action class="Flaky"/>'
    timers = ['<timer name="nag" duedate="7 minutes" repeat="true">' + flaky + "</timer>"]
    timers.append('<timer name="late" duedate="31 minutes" transition="late"/>')
    work = ['<task name="t"><timer name="due" duedate="13 minutes">' + flaky + "</timer></task>", '<task name="u"/>']
    named = [to("@join", "late", flaky), to("@x", "again")]
    ways = to("@join", "on", flaky) + "".join(named[::order])
    nodes = [
        f'<fork name="a">{to("@x", "x", flaky)}{to("@y", "y")}</fork>',
        f'<state name="@x">{"".join(timers[::order])}{listeners("node-leave", "Flaky")}{ways}</state>',
        f'<task-node name="@y">{"".join(work[::order])}{listeners("task-end", "Flaky")}{to("@join", "on")}</task-node>',
        f'<join name="@join">{to("@z", "on")}</join>',
        state("@z", inside=listeners("node-enter", "Flaky")),
    ]
    return jpdl("".join(nodes[::order]))


ACTIONS = st.tuples(
    st.sampled_from(["answer"] * 5 + ["fault", "wait", "wait", "publish", "set", "resume", "resume", "skip", "break"]),
    st.integers(0, 5),
    st.sampled_from([1, 2, 3]),
    st.integers(1, 15),
)


def plain(element):
    return (element or "").replace("new_", "")


def act(harness, run, action, number):
    engine, waits = harness.engine, [wait for wait in run.instance.waits if wait.kind != "join"]
    wait = sorted(waits, key=lambda wait: plain(wait.element))[number % len(waits)] if waits else None
    if action == "publish":
        engine.publish(["one", "two"][number == 0], key=run.instance.key, ttl=0)
    elif action == "set":
        engine.set_variables(run.id, {"n": number})
    elif action == "break":
        engine.set_variables(run.id, {"broken": number > 1})
    elif action == "resume" and run.status == "suspended":
        engine.set_variables(run.id, {"broken": False})
        with patch.object(Draft, "budget", OPERATIONS_PER_TURN):
            run.resume()
    elif wait and action == "skip":
        engine.skip(run.id, wait=wait.id)
    elif wait and wait.reply_token and action == "fault":
        engine.fault(wait.reply_token, ["one", "uncaught"][number % 2])
    elif wait and wait.reply_token and action == "answer":
        engine.reply(wait.reply_token)
    elif wait and wait.tasks and action == "answer":
        engine.complete(min(map(engine.task, wait.tasks), key=lambda task: plain(task.name)).id)
    elif wait and action == "answer":
        engine.signal(run.id, wait=wait.id)


def outcome(harness, run):
    instance = run.instance
    history = [event for event in harness.engine.history(run.id) if event.kind != "migrated"]
    return (
        instance.status,
        instance.variables,
        sorted((plain(wait.element), wait.kind, [timer.due for timer in wait.timers]) for wait in instance.waits),
        sorted((plain(task.element), plain(task.name)) for task in run.tasks),
        sorted((plain(incident.element), incident.code) for incident in instance.incidents),
        Counter((event.time, event.kind, plain(event.element)) for event in history),
    )


@pytest.mark.parametrize("model", [bpmn, jpdl_model])
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(st.lists(ACTIONS, min_size=12, max_size=25))
def test_the_migrated_instance_does_what_its_twin_does(model, script):
    def flaky(ctx):
        if ctx.variables["broken"]:
            raise RuntimeError
        ctx.variables["heard"] += 1

    texts = [re.sub("@", prefix, model(order)) for order, prefix in ((1, ""), (-1, ""), (-1, "new_"))]
    ids = [{plain(each.id): each.id for each in read_source(text)[0].model.nodes} for text in texts]
    with Harness(texts[0]) as harness:
        engine = harness.engine
        engine.handler("Flaky")(flaky)
        twin, run = (harness.start("p", {"n": 0, "heard": 0, "broken": False}, key=key) for key in "12")
        for text in texts[1:]:
            engine.deploy(text)
        for action, number, version, budget in script:
            # With few operations to a step, the migration meets tokens that are on their way.
            with patch.object(Draft, "budget", budget):
                for each_run in (twin, run):
                    with suppress(WakefulError):
                        act(harness, each_run, action, number)
            if run.instance.version != version and not run.instance.ended_at:
                mapping = {old: ids[version - 1][name] for name, old in ids[run.instance.version - 1].items()}
                report = engine.migrate(ids=run.id, to_version=version, mapping=mapping, simulate=False)
                assert (report.reasons, report.events) == ({}, {})
            harness.skip(minutes=3 * number + 1 if action == "wait" else 0)
            assert outcome(harness, run) == outcome(harness, twin)
