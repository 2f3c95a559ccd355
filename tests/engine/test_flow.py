"""How tokens move: events, forks, scopes and timers."""

from datetime import UTC, datetime, timedelta

import pytest
from support import bpmn, flow, jpdl, on, sql, state, to, waiting

from wakeful import AmbiguousSignal, InstanceEnded, NotWaiting, UnknownTransition


@pytest.fixture
def heard(harness):
    events = []
    harness.engine.handler("hear")(lambda ctx: events.append(f"{ctx.event} {ctx.element}"))
    return events


def hear(*events):
    return "".join(on(event, "hear") for event in events)


def fork(left="x", right="y"):
    return f'<fork name="a">{to(left)}{to(right)}</fork><join name="j">{to("after")}</join>{state("after")}'


def test_events_fire_in_the_order_of_jpdl(harness, heard):
    first = f'<state name="a">{hear("after-signal", "node-leave", "before-signal")}'
    first += to("b", inside='<action class="hear"/>') + "</state>"
    harness.engine.deploy(jpdl(first + state("b", inside=hear("node-enter")) + hear("process-start", "process-end")))
    run = harness.start("p")
    run.signal("a")
    run.signal("b")
    assert heard == [
        "process-start None",
        "before-signal a",
        "node-leave a",
        "transition a",
        "node-enter b",
        "after-signal a",
        "process-end None",
    ]


def test_the_process_hears_its_nodes_and_a_fork_is_left_once_for_each_branch(harness, heard):
    model = fork() + f'<node name="x">{to("j")}</node><node name="y">{to("j")}</node>' + hear("node-leave")
    harness.engine.deploy(jpdl(model))
    harness.start("p")
    assert [event.split()[1] for event in heard] == ["start", "a", "x", "a", "y", "j"]


def test_after_signal_runs_even_if_the_token_ends(harness, heard):
    harness.engine.deploy(jpdl(state("a", inside=hear("after-signal"))))
    run = harness.start("p")
    run.signal()
    assert (run.status, heard) == ("completed", ["after-signal a"])


def test_a_handler_sees_its_context_and_can_change_and_delete_variables(harness):
    harness.engine.deploy(jpdl(f'<node name="a"><action class="h"><city>Oslo</city></action>{to("end")}</node>'))

    @harness.engine.handler("h")
    def handler(ctx):
        ctx.variables["seen"] = [ctx.instance_id, ctx.key, ctx.element, ctx.config.pop("city"), ctx.now]
        del ctx.variables["old"]
        assert sorted(ctx.variables) == ["seen"]
        ctx.leave()

    for _ in range(2):
        run = harness.start("p", {"old": 1}, key="k")
        assert (run.status, run.variables) == ("completed", {"seen": [run.id, "k", "a", "Oslo", harness.clock.now()]})


def test_a_node_with_an_action_stays_unless_it_is_told_to_leave(harness):
    harness.engine.deploy(jpdl(f'<node name="a"><action class="h"/>{to("end")}</node>'))
    harness.engine.handler("h")(lambda ctx: ctx.variables.get("way"))
    assert harness.start("p").waiting_at == ["a"]
    assert harness.start("p", {"way": "end"}).status == "completed"


def test_an_event_action_cannot_choose_a_transition(harness):
    harness.engine.deploy(jpdl(state("a", inside=on("node-enter", "h"))))
    harness.engine.handler("h")(lambda ctx: ctx.leave("end"))
    assert "cannot choose" in harness.start("p").instance.incidents[0].message


def test_a_missing_handler_holds_up_only_its_own_branch(engine, connect):
    engine.deploy(jpdl(fork() + state("x", "j", on("node-enter", "h")) + state("y", "j")))
    id = engine.start("p")
    engine.run_until_idle()
    assert [(wait.element, wait.kind) for wait in engine.instance(id).waits] == [("x", "handler"), ("y", "signal")]
    with pytest.raises(NotWaiting):
        engine.signal(id, "x")
    engine.signal(id, "y")
    worker = connect()
    worker.handler("h")(lambda ctx: None)
    worker.run_until_idle()
    assert {(wait.element, wait.kind) for wait in engine.instance(id).waits} == {("x", "signal"), ("j", "join")}


def test_a_signal_needs_a_place_only_when_there_are_several(engine):
    engine.deploy(jpdl(fork() + state("x", "j") + state("y", "j")))
    id = engine.start("p")
    before = engine.history(id)
    with pytest.raises(AmbiguousSignal, match="'x', 'y'"):
        engine.signal(id)
    with pytest.raises(NotWaiting, match="it waits at 'x', 'y'"):
        engine.signal(id, "z")
    with pytest.raises(UnknownTransition, match="it has 'j'"):
        engine.signal(id, "x", transition="up", variables={"n": 1})
    assert (engine.history(id), engine.instance(id).variables) == (before, {})
    engine.signal(id, wait=engine.instance(id).waits[1].id)
    assert waiting(engine, id) == ["x", "j"]
    engine.signal(id)
    assert waiting(engine, id) == ["after"]


def test_a_created_instance_waits_in_its_start_node(engine):
    engine.deploy(jpdl(state("a")))
    id = engine.create("p", {"n": 1})
    engine.run_until_idle()
    assert waiting(engine, id) == ["start"]
    engine.signal(id)
    assert waiting(engine, id) == ["a"]


def test_cancel_releases_everything_and_fires_process_end_only(engine, url):
    heard = []
    engine.handler("hear")(lambda ctx: heard.append(ctx.event))
    timed = '<timer duedate="1 hour" transition="j"/>' + hear("node-leave")
    engine.deploy(
        jpdl(fork() + state("x", "j", timed) + state("y", "j", on("node-enter", "absent")) + hear("process-end"))
    )
    id = engine.start("p")
    engine.cancel(id)
    assert (engine.instance(id).status, waiting(engine, id), heard) == ("cancelled", [], ["process-end"])
    assert sql(url, "SELECT * FROM wakeful_work") == []
    with pytest.raises(InstanceEnded):
        engine.cancel(id)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (f'<node name="a">{to("nowhere")}</node>', "no such node"),
        ('<node name="a"/>', "no transition"),
        (f'<join name="a">{to("end")}</join>', "without coming from a fork"),
        (f'<decision name="a" expression="#{{way}}">{to("end")}</decision>', "has no transition ''"),
        (f'<decision name="a">{to("end", inside="<condition>#{false}</condition>")}</decision>', "no condition"),
    ],
    ids=range(5),
)
def test_a_token_with_no_way_on_parks(harness, model, message):
    harness.engine.deploy(jpdl(model))
    assert message in harness.start("p").instance.incidents[0].message


def test_a_repeating_timer_keeps_its_rhythm_until_the_token_leaves(harness):
    times = []
    harness.engine.handler("h")(lambda ctx: times.append(ctx.now.hour))
    timer = '<timer duedate="1 hour" repeat="2 hours"><action class="h"/></timer>'
    harness.engine.deploy(jpdl(state("a", "b", timer) + state("b")))
    run = harness.start("p")
    harness.skip(hours=6)
    run.signal("a")
    harness.skip(days=1)
    assert times == [1, 3, 5]


def test_a_timer_whose_action_is_parked_does_not_pile_up(harness):
    runs = []
    harness.engine.handler("h")(lambda ctx: 1 / 0)
    harness.engine.deploy(jpdl(state("a", inside='<timer duedate="1 hour" repeat="true"><action class="h"/></timer>')))
    run = harness.start("p")
    harness.skip(hours=20)
    assert len(run.instance.incidents) == 1
    harness.engine.handler("h")(runs.append)
    run.resume()
    assert (len(runs), run.status, run.waiting_at) == (1, "active", ["a"])


def test_a_created_timer_follows_its_token_until_it_is_cancelled(harness):
    create = '<event type="node-enter"><create-timer name="t" duedate="1 hour" transition="end"/></event>'
    cancel = '<event type="node-enter"><cancel-timer name="t"/></event>'
    second = f'<state name="b">{to("c")}{to("end")}</state>'
    harness.engine.deploy(jpdl(state("a", "b", create) + second + state("c", inside=cancel)))
    followed, cancelled = harness.start("p"), harness.start("p")
    followed.signal()
    cancelled.signal()
    cancelled.signal()
    harness.skip(hours=1)
    assert (followed.status, cancelled.waiting_at) == ("completed", ["c"])


def test_a_timer_can_count_from_a_date(harness):
    harness.engine.deploy(jpdl(state("a", inside='<timer name="t" duedate="#{due} - 2 days" transition="end"/>')))
    run = harness.start("p", {"due": datetime(2030, 1, 10, tzinfo=UTC)})
    assert [(timer.name, timer.due.day) for timer in run.instance.waits[0].timers] == [("t", 8)]
    assert harness.start("p", {"due": "whenever"}).instance.incidents[0].code == "ExpressionError"


def boundary(id, host, timer, interrupting="true"):
    event = f"<timerEventDefinition>{timer}</timerEventDefinition>"
    return f'<boundaryEvent id="{id}" attachedToRef="{host}" cancelActivity="{interrupting}">{event}</boundaryEvent>'


def test_a_timer_on_a_sub_process_ends_all_inside_it(engine, clock, url):
    inner = f"""<startEvent id="s"/>{flow("s", "call")}{flow("s", "bad")}<serviceTask id="call"/>
        <serviceTask id="bad" camunda:expression="${{missing}}"/>
        {boundary("never", "call", "<timeDuration>P1D</timeDuration>")}"""
    late = boundary("late", "a", "<timeDuration>PT1H</timeDuration>") + flow("late", "chase") + '<userTask id="chase"/>'
    engine.deploy(bpmn(f'<subProcess id="a">{inner}</subProcess>{late}'))
    id = engine.start("p")
    instance = engine.instance(id)
    assert (instance.status, [timer.name for timer in instance.waits[0].timers]) == ("suspended", ["late", "never"])
    clock.advance(timedelta(hours=1))
    engine.run_until_idle()
    assert (engine.instance(id).status, waiting(engine, id)) == ("active", ["chase"])
    assert engine.reply(instance.waits[0].reply_token) == "stale"
    assert sql(url, "SELECT * FROM wakeful_work") == []


def test_a_non_interrupting_cycle_fires_its_count_beside_the_task(harness):
    remind = boundary("remind", "a", "<timeCycle>R3/PT1H</timeCycle>", "false")
    harness.engine.deploy(bpmn(f'<userTask id="a"/>{remind}'))
    run = harness.start("p")
    harness.skip(days=1)
    assert (run.path.count("remind"), run.waiting_at) == (3, ["a"])


def test_a_parallel_gateway_joins_afresh_on_each_turn_of_a_loop(harness):
    flows = [("a", "split"), ("split", "x"), ("split", "y"), ("x", "join"), ("y", "join"), ("join", "more")]
    nodes = """<exclusiveGateway id="a"/><parallelGateway id="split"/><serviceTask id="x"/><task id="y"/>
        <parallelGateway id="join"/><exclusiveGateway id="more"/><endEvent id="e"/>"""
    loop = flow("more", "a", "${n lt 3}") + flow("more", "e", "${n ge 3}")
    harness.engine.deploy(bpmn(nodes + "".join(flow(*ends) for ends in flows) + loop))
    harness.stub("x", lambda call: {"n": call.variables["n"] + 1})
    run = harness.start("p", {"n": 0})
    assert (run.status, run.path.count("more"), run.path.count("e")) == ("completed", 3, 1)


def test_terminate_ends_its_own_scope_only(harness):
    inner = f"""<startEvent id="s"/>{flow("s", "x")}{flow("s", "y")}<userTask id="x"/><userTask id="y"/>
        {flow("y", "stop")}<endEvent id="stop"><terminateEventDefinition/></endEvent>"""
    outer = f'{flow("a", "after")}{flow("start", "beside")}<userTask id="after"/><userTask id="beside"/>'
    harness.engine.deploy(bpmn(f'<subProcess id="a">{inner}</subProcess>{outer}'))
    run = harness.start("p")
    run.signal("y")
    assert run.waiting_at == ["beside", "after"]


def test_an_error_that_nobody_catches_parks_its_thrower(harness):
    harness.engine.deploy(bpmn('<endEvent id="a"><errorEventDefinition errorRef="BROKEN"/></endEvent>'))
    (incident,) = harness.start("p").instance.incidents
    assert (incident.element, incident.code) == ("a", "BROKEN")


def test_a_timer_created_at_the_process_start_can_be_cancelled_later(harness, heard):
    create = '<create-timer name="sla" duedate="1 hour"><action class="hear"/></create-timer>'
    first = f"""<state name="a">{to("b", inside='<cancel-timer name="sla"/>')}</state>"""
    harness.engine.deploy(jpdl(f'<event type="process-start">{create}</event>{first}{state("b")}'))
    harness.start("p").signal("a")
    harness.start("p")
    harness.skip(hours=2)
    assert heard == ["timer a"]


def test_a_signal_along_a_false_guard_is_refused_and_the_wait_stays_open(harness):
    guarded = to("end", "approve", "<condition>#{total lt 1000}</condition>")
    harness.engine.deploy(jpdl(f'<state name="a">{guarded}{to("end", "refuse")}</state>', version="3.3"))
    run = harness.start("p", {"total": 5000})
    with pytest.raises(UnknownTransition, match=r"'approve'.*does not hold"):
        run.signal(transition="approve", variables={"seen": True})
    run.signal(transition="approve", variables={"total": 5})
    assert (run.status, run.variables) == ("completed", {"total": 5})
