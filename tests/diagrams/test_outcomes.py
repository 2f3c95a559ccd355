"""An instance's diagram has the flows that it took and no others, and tells how each step ended."""

from datetime import timedelta

import msgspec
import pytest
from engine.models import after, boundary, catch, chain, for_each, message, process
from lxml import etree
from support import jpdl, only_on, sql

from wakeful import Process
from wakeful.core.data import effects

pytestmark = only_on("sqlite")


def flow(name, source, target, condition=None):
    inside = f"<conditionExpression>${{{condition}}}</conditionExpression>" if condition else ""
    return f'<sequenceFlow id="{name}" name="{name}" sourceRef="{source}" targetRef="{target}">{inside}</sequenceFlow>'


def tasks(*ids):
    return "".join(f'<userTask id="{id}"/>' for id in ids)


def having(engine, id, *states):
    """The nodes in each of those states, and then the named flows that are taken."""
    root = etree.fromstring(engine.instance_diagram(id))
    nodes = [set(root.xpath(f"//*[contains(@class, 'd-{state}')]/@data-element")) for state in states]
    titles = root.xpath("//*[@class='d-edge d-taken']/*[local-name() = 'title']/text()")
    return (*nodes, {title.partition(" (")[0].split()[-1] for title in titles})


@pytest.fixture
def start(engine):
    return lambda model, **variables: engine.start(engine.deploy(model)[0].name, variables)


def test_of_two_flows_between_the_same_nodes_only_the_one_taken_is_marked(engine, start):
    ways = flow("small", "if", "a", "n lt 5") + flow("large", "if", "a", "n ge 5")
    model = process(f'<exclusiveGateway id="if"/>{ways}{tasks("a")}', "if")
    assert [having(engine, start(model, n=n)) for n in (1, 9)] == [({"small"},), ({"large"},)]


def test_parallel_tokens_are_not_guessed(engine, start):
    ways = [flow(f"{a}{b}", a, b, f"{a} == '{b}'") for a in "ab" for b in "xy"]
    body = f'<parallelGateway id="fork"/>{chain("fork", "a")}{chain("fork", "b")}{tasks(*"abxy")}{"".join(ways)}'
    id = start(process(body, "fork"), a="x", b="y")
    engine.signal(id, "a")
    assert having(engine, id) == ({"ax"},)
    engine.signal(id, "b")
    assert having(engine, id) == ({"ax", "by"},)


def test_a_move_takes_no_flow_and_a_skip_does(engine, start):
    id = start(process(tasks(*"abcd") + "".join(flow(a + b, a, b) for a, b in ("ab", "bc", "cd")), "a"))
    engine.move(id, "b")
    engine.skip(id)
    engine.cancel(id)
    assert having(engine, id, "taken", "skipped", "cancelled") == ({"start"}, {"b"}, {"a", "c"}, {"bc"})
    assert not {event.kind for event in engine.history(id)} & set(effects.PATH_KINDS)


def test_a_boundary_event_cancels_a_scope_with_all_inside(engine, start, clock):
    inner = f'<startEvent id="in"/>{tasks("a", "b")}{chain("in", "a", "b")}'
    body = f'<subProcess id="sub">{for_each()}{inner}</subProcess>{tasks("next")}{flow("done", "sub", "next")}'
    id = start(process(body + boundary("late", "sub", after("PT1H")) + flow("up", "late", "next"), "sub"), items=[1, 2])
    engine.signal(id, "a")
    assert having(engine, id, "running") == ({"sub"}, set())
    clock.advance(timedelta(hours=1))
    engine.run_until_idle()
    assert having(engine, id, "cancelled") == ({"sub", "a", "b"}, {"up"})


def test_a_terminate_event_cancels_what_waits_and_not_itself(engine, start):
    body = f'<parallelGateway id="fork"/><parallelGateway id="join"/>{tasks("a", "b")}<endEvent id="end"/>'
    body += '<endEvent id="stop"><terminateEventDefinition/></endEvent>'
    ways = chain("fork", "a", "join", "end") + chain("fork", "join") + chain("fork", "b", "stop")
    id = start(process(body + ways, "fork"))
    engine.signal(id, "b")
    assert having(engine, id, "taken", "cancelled")[:2] == ({"start", "fork", "b", "stop"}, {"a", "join"})


def test_a_choice_of_events_is_done_by_the_event_that_came(engine, start):
    events = catch("a", message("A")) + catch("b", after("PT1H")) + flow("won", "or", "a") + flow("lost", "or", "b")
    id = start(process(f'<eventBasedGateway id="or"/>{events}', "or"))
    engine.publish("A")
    assert having(engine, id, "taken", "cancelled") == ({"start", "or", "a"}, set(), {"won"})


def test_a_timers_transition_cancels_a_step_that_a_later_visit_may_finish(engine, start, clock):
    ways = '<transition name="done" to="end"/><transition name="late" to="b"/>'
    body = f'<state name="a"><timer duedate="1 hour" transition="late"/>{ways}</state>'
    id = start(jpdl(body + '<state name="b"><transition to="a"/></state>'))
    clock.advance(timedelta(hours=1))
    engine.run_until_idle()
    assert having(engine, id, "cancelled")[0] == {"a"}
    engine.signal(id)
    engine.signal(id, transition="done")
    assert having(engine, id, "cancelled")[0] == set()


def test_the_branches_of_a_fork_are_marked_while_it_waits_for_them(engine, start):
    states = "".join(f'<state name="{id}"><transition to="join"/></state>' for id in "xy")
    fork = '<fork name="a"><transition name="one" to="x"/><transition name="two" to="y"/></fork>'
    id = start(jpdl(f'{fork}{states}<join name="join"><transition to="end"/></join>'))
    assert having(engine, id, "taken") == ({"start", "a"}, {"one", "two"})


def test_a_loop_inside_a_loop_is_not_done_while_one_of_its_runs_waits(engine):
    nested = Process("p")
    with nested.for_each("a", "rows", parallel=True, id="outer"), nested.for_each("b", "a", parallel=True, id="inner"):
        nested.wait("w")
    engine.deploy(nested)
    assert having(engine, engine.start("p", {"rows": [[], [1]]}), "running")[0] >= {"outer", "inner"}


def test_a_flow_of_the_new_version_is_not_taken_by_what_happened_in_the_old(engine, start):
    id = start(process(tasks(*"abc") + chain("a", "b", "c"), "a"))
    engine.signal(id)
    engine.signal(id)
    engine.deploy(process(tasks(*"axd") + flow("ax", "a", "x") + flow("xd", "x", "d"), "a"))
    engine.migrate("p", mapping={"c": "x"}, simulate=False)
    engine.signal(id)
    assert having(engine, id, "taken") == ({"start", "a", "x"}, {"xd"})


def test_the_path_goes_back_beyond_a_page_of_steps(engine, start):
    id = start(
        process(f'{tasks("a")}<userTask id="b">{for_each(sequential=True)}</userTask>', "a", "b"), items=[0] * 150
    )
    for _ in range(151):
        engine.signal(id)
    assert having(engine, id, "taken")[0] == {"start", "a", "b"}


def test_a_history_of_format_1_has_its_flows_inferred(engine, url, start):
    ways = flow("short", "if", "b", "n lt 5") + flow("long", "if", "a", "n ge 5") + flow("ab", "a", "b")
    id = start(process(f'<exclusiveGateway id="if"/>{ways}{tasks(*"abc")}{chain("b", "c")}', "if"), n=9)
    engine.signal(id)
    engine.cancel(id)
    for revision, entries in sql(url, "SELECT revision, entries FROM wakeful_history"):
        old = [entry for entry in msgspec.msgpack.decode(entries) if entry[0] not in effects.PATH_KINDS]
        sql(url, "UPDATE wakeful_history SET entries = ? WHERE revision = ?", msgspec.msgpack.encode(old), revision)
    assert having(engine, id, "cancelled") == ({"b"}, {"long", "ab"})


@pytest.mark.parametrize("is_loop", [False, True])
@pytest.mark.parametrize("obstacle", ["asyncBefore", "incident"])
def test_a_step_that_is_ended_before_its_work_begins_was_reached_and_interrupted(engine, start, is_loop, obstacle):
    settings = 'camunda:asyncBefore="true"' if obstacle == "asyncBefore" else ""
    failing = '<extensionElements><camunda:executionListener event="start" expression="${absent}"/></extensionElements>'
    loop = '<multiInstanceLoopCharacteristics camunda:collection="xs" camunda:elementVariable="x"/>'
    step = f'<userTask id="a" {settings}>{"" if settings else failing}{loop if is_loop else ""}</userTask>'
    others = '<parallelGateway id="fork"/><task id="before"/><endEvent id="stop"><terminateEventDefinition/></endEvent>'
    ways = chain("fork", "before") + flow("in", "before", "a") + chain("fork", "stop")
    id = start(process(step + others + ways, "fork"))
    assert engine.instance(id).status == "completed"
    assert having(engine, id, "cancelled") == ({"a"}, {"in"})
