"""Retries, faults, failed calls, exception handlers and incidents."""

import asyncio
import sys
from datetime import timedelta
from itertools import pairwise

import pytest
from support import bpmn, calling, esb, flow, jpdl, kinds, on, sql, state, to

from wakeful import DeliveryError, Fault, GiveUp, Process, Retry

TIMER = '<timer duedate="1 hour" transition="late"/>'
EXCEPTION = "<exceptionTransition>trouble</exceptionTransition>"
UNDELIVERED = "org.jboss.soa.esb.listeners.message.MessageDeliverException"


def pay(inside="", settings=""):
    node = f'<node name="a">{esb("S.pay", settings)}{inside}{to("end")}{to("trouble")}{to("late")}</node>'
    return jpdl(node + state("trouble") + state("late"))


def rescue(handler="rescue", error=None):
    matches = f' exception-class="{error}"' if error else ""
    return f'<exception-handler{matches}><action class="{handler}"/></exception-handler>'


def raising(error):
    def code(_):
        raise error

    return code


def test_tries_back_off_with_jitter_and_keep_their_identity(harness):
    harness.engine.deploy(calling("pay"))
    times = []

    def fail(call):
        times.append(harness.clock.now())
        call.variables["items"].append("changed")
        raise ConnectionError("no route")

    calls = harness.stub("pay", fail)
    run = harness.start("p", {"items": []})
    assert (run.status, len(calls)) == ("active", 1)
    harness.skip(minutes=1)
    delays = [(later - earlier).total_seconds() for earlier, later in pairwise(times)]
    assert all(longest / 2 <= delay <= longest for delay, longest in zip(delays, (1, 2, 4), strict=True))
    assert delays != [1, 2, 4]
    assert [(call.attempt, call.variables) for call in calls] == [(n, {"items": ["changed"]}) for n in (1, 2, 3, 4)]
    assert len({(call.idempotency_key, call.reply_token) for call in calls}) == 1
    (incident,) = run.instance.incidents
    assert (run.status, incident.element, incident.tries) == ("suspended", "pay", 4)
    assert incident.cause == "ConnectionError: no route"
    assert 'raise ConnectionError("no route")' in incident.traceback


def test_backoff_stops_growing(engine, clock):
    engine.service("pay", retries=12, backoff=10, max_backoff=60)(raising(OSError()))
    engine.deploy(calling("pay"))
    engine.start("p")
    for _ in range(12):
        engine.run_until_idle()
        delay = engine.next_due() - clock.now()
        clock.advance(delay)
    assert timedelta(seconds=30) <= delay <= timedelta(seconds=60)


def test_a_service_can_name_its_next_delay_or_end_its_tries(harness):
    harness.engine.deploy(calling("pay"))
    calls = harness.stub("pay", Retry("busy", after=timedelta(hours=1)), GiveUp("closed"))
    run = harness.start("p")
    harness.skip(minutes=59)
    assert len(calls) == 1
    harness.skip(days=1)
    assert (len(calls), run.instance.incidents[0].cause) == (2, "GiveUp: closed")


@pytest.mark.parametrize("result", [{"x": object()}, 42, Fault("NO", variables={"x": object()})])
def test_a_result_that_cannot_be_used_parks_without_calling_again(harness, result):
    harness.engine.deploy(calling("pay"))
    calls = harness.stub("pay", result)
    run = harness.start("p")
    harness.skip(hours=1)
    assert (len(calls), run.instance.incidents[0].code) == (1, "UnstorableValue")


def test_any_error_text_can_be_stored(harness):
    harness.engine.deploy(calling("pay"))
    harness.stub("pay", SystemExit("\ud800\0" + "x" * 100_000), retries=0)
    (incident,) = harness.start("p").instance.incidents
    assert incident.message.startswith("\\ud800\\0xxx")
    assert len(incident.message) < 3_000


def test_a_parked_call_is_still_an_open_wait(harness):
    harness.engine.deploy(pay(TIMER))
    harness.stub("S.pay", OSError(), retries=0)
    replied, signalled, timed_out = (harness.start("p") for _ in range(3))
    assert harness.engine.count(status="suspended") == 3
    assert replied.reply("a") == "applied"
    signalled.signal("a", transition="trouble")
    harness.skip(hours=1)
    assert [run.waiting_at for run in (replied, signalled, timed_out)] == [[], ["trouble"], ["late"]]
    assert [each.incidents for each in harness.engine.instances()] == [[]] * 3


def test_a_timeout_ends_the_retries(harness):
    harness.engine.deploy(pay(TIMER))
    calls = harness.stub("S.pay", Retry(after=timedelta(hours=2)))
    run = harness.start("p")
    harness.skip(days=1)
    assert (len(calls), run.waiting_at) == (1, ["late"])


MAPPED = """<esbToBpmVars>
    <mapping esb="org.jboss.soa.esb.message.fault.code" bpm="code"/><mapping esb="order" bpm="order"/>
</esbToBpmVars>"""


def test_a_fault_takes_the_exception_transition_through_the_mapping(harness):
    harness.engine.deploy(pay(settings=EXCEPTION + MAPPED))
    calls = harness.stub("S.pay", Fault("DECLINED", variables={"order": "new"}))
    run = harness.start("p", {"order": "old"})
    assert (len(calls), run.waiting_at, run.variables) == (1, ["trouble"], {"code": "DECLINED", "order": "new"})
    assert harness.engine.reply(calls[0].reply_token) == "duplicate"


def test_a_call_that_failed_for_good_takes_it_too_and_clears_nothing(harness):
    harness.engine.deploy(pay(settings=EXCEPTION + MAPPED))
    calls = harness.stub("S.pay", OSError())
    run = harness.start("p", {"order": "old"})
    harness.skip(minutes=1)
    assert (len(calls), run.waiting_at, run.variables) == (4, ["trouble"], {"code": "OSError", "order": "old"})
    assert harness.engine.reply(calls[0].reply_token) == "stale"


def test_a_fault_that_nothing_handles_is_never_taken_for_a_reply(harness):
    harness.engine.deploy(pay(TIMER, MAPPED))
    run = harness.start("p")
    token = run.reply_token("a")
    assert run.fault("a", "DECLINED", "no funds", {"order": "x"}) == "applied"
    assert (run.status, run.variables, run.instance.incidents[0].cause) == ("suspended", {}, "DECLINED: no funds")
    assert (harness.engine.fault(token, "DECLINED"), harness.engine.reply(token)) == ("duplicate", "duplicate")
    harness.skip(hours=1)
    assert (run.status, run.waiting_at, harness.engine.reply(token)) == ("active", ["late"], "duplicate")


BOUNDARIES = bpmn(
    f"""<subProcess id="a">
          <startEvent id="s"/>{flow("s", "pay")}{flow("s", "other")}<serviceTask id="pay"/><userTask id="other"/>
        </subProcess>
        <boundaryEvent id="any" attachedToRef="a">
          <errorEventDefinition camunda:errorCodeVariable="code"/>
        </boundaryEvent>
        <boundaryEvent id="named" attachedToRef="a"><errorEventDefinition errorRef="DECLINED"/></boundaryEvent>"""
)


def test_an_error_boundary_ends_the_scope_and_prefers_its_own_code(harness):
    harness.engine.deploy(BOUNDARIES)
    harness.stub("pay", Fault("DECLINED", variables={"why": "funds"}), Fault("OTHER"))
    named, other = harness.start("p"), harness.start("p")
    assert (named.status, named.path[-1], named.variables) == ("completed", "named", {"why": "funds"})
    assert (other.status, other.path[-1], other.variables) == ("completed", "any", {"code": "OTHER"})


def test_an_error_boundary_catches_faults_only(harness):
    harness.engine.deploy(BOUNDARIES)
    harness.stub("pay", OSError(), retries=0)
    run = harness.start("p")
    assert (run.status, run.waiting_at) == ("suspended", ["pay", "other"])


@pytest.mark.parametrize("name", [UNDELIVERED, "MessageDeliveryException", None])
def test_the_exception_handler_of_an_undelivered_call_may_choose_a_transition(harness, name):
    harness.engine.deploy(pay(TIMER + rescue(error=name)))
    calls = harness.stub("S.pay", DeliveryError("no queue"), retries=0)

    @harness.engine.handler("rescue")
    def choose(ctx):
        ctx.variables["why"] = ctx.error.message
        return "trouble"

    run = harness.start("p")
    harness.skip(days=1)
    assert (run.waiting_at, run.variables) == (["trouble"], {"why": "no queue"})
    assert harness.engine.reply(calls[0].reply_token) == "stale"


@pytest.mark.parametrize(
    ("model", "status", "at_first", "at_last"),
    [
        (pay(TIMER + rescue()), "active", "a", "late"),
        (pay(rescue()), "suspended", "a", "a"),
        (pay(rescue(), EXCEPTION), "active", "trouble", "trouble"),
        (pay(TIMER), "suspended", "a", "late"),
        (pay(TIMER + rescue(error="java.io.IOException")), "suspended", "a", "late"),
    ],
    ids=["guarded", "unguarded", "exception transition", "no handler", "other class"],
)
def test_an_undelivered_call_that_no_handler_routes(harness, model, status, at_first, at_last):
    harness.engine.deploy(model)
    harness.engine.handler("rescue")(lambda ctx: None)
    calls = harness.stub("S.pay", DeliveryError(), retries=0)
    run = harness.start("p")
    assert (run.status, run.waiting_at) == (status, [at_first])
    harness.skip(days=1)
    assert (run.waiting_at, len(calls)) == ([at_last], 1)


def test_a_service_that_fails_in_another_way_does_not_reach_the_exception_handler(harness):
    harness.engine.deploy(pay(rescue()))
    harness.engine.handler("rescue")(lambda ctx: "trouble")
    harness.stub("S.pay", ValueError(), retries=0)
    assert harness.start("p").status == "suspended"


def test_a_failed_action_loses_its_own_writes_and_calls_only(harness):
    harness.engine.deploy(jpdl(state("a", inside=on("node-enter", "first", "second", "third"))))
    sent = harness.stub("mail")

    def action(name, then=lambda: None):
        def run(ctx):
            ctx.variables["log"].append(name)
            ctx.notify("mail", {"from": name})
            then()

        harness.engine.handler(name)(run)

    action("first")
    action("second", then=sys.exit)
    action("third")
    run = harness.start("p", {"log": []})
    assert (run.status, run.variables, len(sent)) == ("suspended", {"log": ["first"]}, 1)
    assert [wait.kind for wait in run.instance.waits] == ["incident"]
    action("second")
    assert run.resume().recovered == [run.id]
    assert run.variables["log"] == [call.variables["from"] for call in sent] == ["first", "second", "third"]


def test_exception_handlers_match_bases_and_bubble_when_they_fail(harness):
    inside = on("node-enter", "breaks", "after") + rescue("wrong", "ValueError") + rescue("inner", "LookupError")
    harness.engine.deploy(jpdl(state("a", inside=inside) + rescue("outer")))
    seen = []
    harness.engine.handler("breaks")(raising(KeyError("k")))
    harness.engine.handler("inner")(raising(RuntimeError()))
    harness.engine.handler("outer")(lambda ctx: seen.append(ctx.error.code))
    harness.engine.handler("after")(lambda ctx: seen.append("after"))
    run = harness.start("p")
    assert (run.status, seen) == ("active", ["RuntimeError", "after"])
    assert kinds(harness.engine, run.id).count("handled") == 2


@pytest.mark.parametrize(
    ("node", "own", "rests_at"), [("node", "action", "a"), ("decision", "handler", "first")], ids=["node", "decision"]
)
def test_after_a_handled_error_a_node_stays_and_a_decision_takes_its_default(harness, node, own, rests_at):
    element = f'<{node} name="a"><{own} class="breaks"/>{rescue()}{to("first")}{to("end")}</{node}>'
    harness.engine.deploy(jpdl(element + state("first")))
    harness.engine.handler("breaks")(raising(KeyError()))
    harness.engine.handler("rescue")(lambda ctx: None)
    run = harness.start("p")
    assert (run.status, run.waiting_at) == ("active", [rests_at])


def test_a_failing_expression_parks_one_branch_and_keeps_the_input(harness):
    process = Process("p")
    with process.parallel():
        with process.branch():
            process.wait("ask")
            with process.when("amount > 5", id="check"):
                process.wait("big")
        with process.branch():
            process.call("pack")
            process.wait("packed")
    harness.engine.deploy(process)
    run = harness.start("p")
    run.signal("ask", {"amount": "many"})
    run.reply("pack", {"amount": 9})
    assert (run.status, run.waiting_at) == ("suspended", ["check", "packed"])
    run.resume()
    assert (run.status, run.waiting_at) == ("active", ["packed", "big"])


def test_a_loop_that_never_waits_yields_and_then_parks(engine):
    engine.deploy(jpdl(f'<node name="a">{to("b")}</node><node name="b">{to("a")}</node>'), calling(name="q"))
    spinner = engine.start("p")
    assert engine.instance(spinner).status == "active"
    assert engine.instance(engine.start("q")).status == "completed"
    engine.run_until_idle()
    assert "endless loop" in engine.instance(spinner).incidents[0].message


def test_a_long_loop_below_the_limit_ends(harness):
    process = Process("p")
    with process.loop("n < 3000"):
        process.set("n", "n + 1")
    harness.engine.deploy(process)
    run = harness.start("p", {"n": 0})
    assert (run.status, run.variables) == ("completed", {"n": 3000})


def test_a_fault_from_an_end_listener_takes_the_boundary_once(harness):
    listener = '<extensionElements><camunda:executionListener event="end" class="check"/></extensionElements>'
    boundary = '<boundaryEvent id="b" attachedToRef="a"><errorEventDefinition/></boundaryEvent>'
    harness.engine.deploy(bpmn(f'<task id="a">{listener}</task>{boundary}<userTask id="bad"/>{flow("b", "bad")}'))
    harness.engine.handler("check")(raising(Fault("BAD")))
    assert harness.start("p").path == ["start", "a", "b", "bad"]


def test_a_created_timer_does_not_overturn_a_reply_whose_token_is_parked_on_its_way_out(harness):
    enter = '<event type="node-enter"><create-timer name="t" duedate="1 hour" transition="late"/></event>'
    harness.engine.deploy(
        pay(f'{enter}<event type="node-leave"><action class="audit"/><cancel-timer name="t"/></event>')
    )
    harness.engine.handler("audit")(raising(KeyError("bug")))
    harness.stub("S.pay")
    run = harness.start("p")
    harness.skip(hours=2)
    assert (run.status, run.path[-1]) == ("suspended", "a")
    harness.engine.handler("audit")(lambda ctx: None)
    run.resume()
    assert (run.path[-1], "timer" in kinds(harness.engine, run.id)) == ("end", False)


def test_a_held_timer_that_nothing_cancels_fires_once_its_token_has_gone_on(harness):
    enter = '<event type="node-enter"><create-timer name="t" duedate="1 hour" transition="end"/></event>'
    harness.engine.deploy(jpdl(state("a", "b", enter + on("node-leave", "audit")) + state("b")))
    harness.engine.handler("audit")(raising(KeyError("bug")))
    run = harness.start("p")
    run.signal("a")
    harness.skip(hours=2)
    harness.engine.handler("audit")(lambda ctx: None)
    run.resume()
    assert run.path == ["start", "a", "b", "end"]


def test_a_handler_that_raises_a_base_exception_parks_its_token(harness):
    harness.engine.deploy(jpdl(state("a", inside=on("node-enter", "odd"))))
    harness.engine.handler("odd")(raising(asyncio.CancelledError()))
    assert harness.start("p").instance.incidents[0].code == "CancelledError"


def test_an_undelivered_call_that_its_timer_guards_is_not_taken_again(engine, url):
    engine.deploy(pay(TIMER + rescue()))
    engine.handler("rescue")(lambda ctx: None)
    engine.service("S.pay", retries=0)(raising(DeliveryError()))
    engine.start("p")
    engine.run_until_idle()
    assert sql(url, "SELECT due_at, fence FROM wakeful_work WHERE kind = 'call'") == [(None, None)]
