"""Tokens whose rows are lost. The tests lose them as an operator might, by a DELETE."""

from contextlib import closing
from datetime import timedelta

import pytest
from engine.models import after, calls, catch, chain, for_each, message, process, signal
from support import calling, flow, internals, kinds, only_on, own_connection, sql, token_of, waiting
from watchdog.watching import DAY, HOUR, alerts_in, fails, found, turn

from wakeful import Process, StateProxy
from wakeful.recovery.watchdog.instance_checks import InstanceScan
from wakeful.runtime.step.inputs import Reply
from wakeful.runtime.step.submission import Submission


def repairs(engine, id):
    return [event.detail for event in engine.history(id) if event.kind == "repaired"]


def test_a_lost_call_is_made_again_with_its_key_and_reply_token(engine, url, caplog):
    seen = []
    engine.service("pay")(lambda call: seen.append(call) or call.later())
    engine.deploy(calling("pay"))
    id = engine.start("p", {"big": "x" * 3_000})
    engine.run_until_idle()
    waits, history = engine.instance(id).waits, engine.history(id)
    sql(url, "DELETE FROM wakeful_work")
    assert (found(engine), engine.why(id)[0].state) == ([("stranded", id, "pay")], "stranded")
    assert engine.history(id) == history
    turn(engine)
    first, second = ((call.idempotency_key, call.reply_token, dict(call.variables)) for call in seen)
    assert (second, engine.instance(id).waits) == (first, waits)
    assert (repairs(engine, id), found(engine)) == ([{"lost": "call", "user": "watchdog"}], [])
    turn(engine)
    (alert,) = alerts_in(caplog)
    assert alert.startswith("alert: Stranded tokens were repaired")


@pytest.mark.parametrize("is_edited_first", [False, True])
def test_a_lost_call_never_goes_out_with_an_edit_under_its_key(engine, url, is_edited_first):
    seen = []
    engine.service("pay")(lambda call: seen.append((call.idempotency_key, call.variables["n"])) or call.later())
    engine.deploy(calling("pay"))
    id = engine.start("p", {"n": 1})
    engine.run_until_idle()
    sql(url, "DELETE FROM wakeful_work")
    engine.hold("pay")
    for is_edit in (is_edited_first, not is_edited_first):
        engine.set_variables(id, {"n": 2}) if is_edit else turn(engine)
    assert [each.code for each in engine.instance(id).incidents] == ["CallLost"] * is_edited_first
    engine.release("pay", at_once=True)
    engine.resume([id], simulate=False)
    engine.run_until_idle()
    assert (seen[1][0] == seen[0][0], seen[1][1]) == ((False, 2) if is_edited_first else (True, 1))


@only_on("sqlite")
def test_a_lost_call_keeps_its_reply_token_after_a_migration(engine, url):
    engine.deploy(calling("pay"))
    id = engine.start("p")
    token = token_of(engine, id)
    engine.deploy(calling("check", "reserve", "pay"))
    engine.migrate("p", simulate=False)
    sql(url, "DELETE FROM wakeful_work")
    seen = []
    engine.service("pay")(lambda call: seen.append(call.reply_token))
    turn(engine)
    assert (seen, engine.instance(id).version) == ([token], 2)


@only_on("sqlite")
def test_a_lost_call_of_a_state_proxy_is_asked_for_again(engine, url):
    @engine.handler("check")
    class Check(StateProxy):
        def on_perform_call(self, ctx):
            ctx.call("score", {})

    model = Process("p")
    model.run("check")
    engine.deploy(model)
    id = engine.start("p")
    sql(url, "DELETE FROM wakeful_work")
    engine.service("score")(lambda call: None)
    turn(engine)
    assert engine.instance(id).status == "completed"


LISTENER = '<extensionElements><camunda:executionListener event="start" class="note"/></extensionElements>'
LOSSES = {
    "timer": (catch("a", after("PT1H")), "work", lambda engine: turn(engine, HOUR)),
    "handler": (f'<task id="a">{LISTENER}</task>', "work", lambda engine: engine.handler("note")(lambda ctx: None)),
    "subscription": (catch("a", signal("S")), "subscriptions", lambda engine: engine.broadcast("S")),
    "task": ('<userTask id="a"/>', "tasks", lambda engine: engine.complete(next(engine.tasks()).id)),
}


@pytest.mark.parametrize("lost", LOSSES)
def test_a_lost_row_is_stored_again_and_then_moves_its_token(engine, url, lost):
    body, table, move = LOSSES[lost]
    engine.deploy(process(body, "a"))
    id = engine.start("p")
    sql(url, f"DELETE FROM wakeful_{table}")
    assert found(engine) == [("stranded", id, "a")]
    unserved = [("unserved", id, "a")] if lost == "handler" else []
    assert found(engine, repair=True, user="ann") == [("repaired", id, "a"), *unserved]
    assert (repairs(engine, id), waiting(engine, id)) == ([{"lost": lost, "user": "ann"}], ["a"])
    move(engine)
    engine.run_until_idle()
    assert engine.instance(id).status == "completed"


def test_a_lost_subscription_takes_the_message_that_was_buffered_meanwhile(engine, url):
    engine.deploy(process(catch("a", message("A")), "a"))
    early, late = engine.start("p", key="early"), engine.start("p", key="late")
    sql(url, "DELETE FROM wakeful_subscriptions")
    assert engine.publish("A", key="early").instance_id is None
    turn(engine)
    assert (engine.instance(early).status, engine.publish("A", key="late").instance_id) == ("completed", late)


def test_a_lost_continuation_is_taken_up(engine, url):
    engine.deploy(process('<userTask id="a"/>', "a"))
    with closing(own_connection(url)) as db, db:
        id = engine.start("p", connection=db)
    assert (found(engine), [each.awaits for each in engine.why(id)]) == ([], ["a worker to take its next step"])
    sql(url, "DELETE FROM wakeful_work")
    assert [(each.state, each.wait_id) for each in engine.why(id)] == [("stranded", None)]
    turn(engine)
    assert (waiting(engine, id), found(engine)) == (["a"], [])


def test_one_run_of_a_large_loop_is_repaired_alone(engine, url):
    engine.deploy(process(f'<serviceTask id="pay">{for_each()}</serviceTask>', "pay"))
    id = engine.start("p", {"items": [0] * 300})
    sql(url, "DELETE FROM wakeful_work WHERE number = (SELECT min(number) + 200 FROM wakeful_work)")
    engine.service("pay")(lambda call: None)
    turn(engine)
    assert (engine.instance(id).status, len(repairs(engine, id))) == ("completed", 1)


@only_on("sqlite")
@pytest.mark.parametrize("failure", ["tries", "fault", "operation"])
def test_a_parked_token_gets_its_incident_back_and_can_be_resumed(engine, url, failure):
    fails(engine, "pay")
    engine.deploy(process('<serviceTask id="pay"/><task id="b"/>' + flow("pay", "b", "${ok}"), "pay"))
    id = engine.start("p")
    if failure == "fault":
        engine.fault(token_of(engine, id), "NO")
    elif failure == "operation":
        engine.reply(token_of(engine, id))
    engine.run_until_idle()
    sql(url, "DELETE FROM wakeful_incidents")
    assert (engine.instance(id).status, found(engine)) == ("active", [("stranded", id, "pay")])
    turn(engine)
    assert [each.code for each in engine.instance(id).incidents] == ["IncidentLost"]
    engine.service("pay")(lambda call: None)
    engine.set_variables(id, {"ok": True})
    assert engine.resume(simulate=False).recovered == [id]


@only_on("sqlite")
@pytest.mark.parametrize("resumes", [0, 1])
def test_a_run_of_a_loop_gets_its_incident_back_and_one_that_answers_later_gets_none(engine, url, resumes):
    @engine.service("pay", retries=1)
    def pay(call):
        return 1 / (call.variables["item"] * (call.attempt - 1)) and call.later()

    engine.deploy(process(f'<serviceTask id="pay">{for_each()}</serviceTask>', "pay"))
    id = engine.start("p", {"items": [0, 1, 0, 1]})
    for number in range(1 + resumes):
        if number:
            engine.resume(simulate=False)
        for _ in range(2):
            turn(engine)
    assert len(engine.instance(id).incidents) == 2
    sql(url, "DELETE FROM wakeful_incidents")
    turn(engine)
    assert [each.code for each in engine.instance(id).incidents] == ["IncidentLost"] * 2


@only_on("sqlite")
def test_a_call_that_answers_later_on_its_second_try_is_not_taken_for_parked(engine):
    engine.service("pay")(lambda call: 1 / (call.attempt - 1) and call.later())
    engine.deploy(calling("pay"))
    id = engine.start("p")
    engine.run_until_idle()
    turn(engine)
    assert (kinds(engine, id)[-2:], found(engine)) == (["retrying", "deferred"], [])


@pytest.fixture
def family(engine):
    outputs = '<camunda:out variables="all"/>'
    engine.deploy(process(calls("a", "leaf", passes=outputs), "a"), process('<userTask id="b"/>', "b", name="leaf"))
    root = engine.start("p")
    return root, *engine.instance(root).children


def end_unheard(url, root, end):
    """The caller is put back as it was, as by a restore of its row alone."""
    (before,) = sql(url, "SELECT state, revision FROM wakeful_instances WHERE id = ?", root)
    end()
    restore = "UPDATE wakeful_instances SET state = ?, revision = ?, status = 'active', ended_at = NULL WHERE id = ?"
    sql(url, restore, *before, root)
    sql(url, "DELETE FROM wakeful_history WHERE instance_id = ? AND revision > ?", root, before[1])
    sql(url, "DELETE FROM wakeful_incidents")


def test_the_lost_report_of_a_completed_child_is_made_again_with_its_results(engine, url, family):
    root, child = family
    results = {"small": 1, "big": "x" * 3_000}
    end_unheard(url, root, lambda: engine.signal(child, variables=results))
    assert found(engine) == [("stranded", root, "a")]
    turn(engine)
    assert (engine.instance(root).status, engine.instance(root).variables) == ("completed", results)


@only_on("sqlite")
@pytest.mark.parametrize("fate", ["cancelled", "deleted"])
def test_a_caller_whose_child_is_gone_is_parked_and_a_resume_calls_it_anew(engine, url, family, fate):
    root, child = family
    if fate == "cancelled":
        end_unheard(url, root, lambda: engine.cancel(child))
    else:
        sql(url, "DELETE FROM wakeful_instances WHERE id = ?", child)
    turn(engine)
    assert [each.code for each in engine.instance(root).incidents] == ["ChildLost"]
    engine.resume(simulate=False)
    (wait,) = engine.instance(root).waits
    assert wait.child_id not in (child, None)


def test_a_child_that_ends_during_the_look_is_not_taken_for_lost(engine, family, monkeypatch):
    instances = internals(engine).store.instances
    statuses = instances.statuses_with_pending
    monkeypatch.setattr(instances, "statuses_with_pending", lambda ids: engine.signal(family[1]) or statuses(ids))
    assert found(engine) == []


@only_on("sqlite")
def test_a_join_that_can_never_fire_is_reported_and_left_alone(engine):
    gateways = '<parallelGateway id="fork"/><parallelGateway id="join"/><task id="never"/><userTask id="b"/>'
    engine.deploy(process(gateways + chain("fork", "b") + chain("never", "join"), "fork", "join"))
    id = engine.start("p")
    assert found(engine) == []
    engine.signal(id, "b")
    assert (found(engine, repair=True), repairs(engine, id)) == ([("stranded", id, "join")], [])
    assert "can never fire" in engine.why(id)[0].situation


def test_a_damaged_instance_is_reported_and_hides_no_other(engine, url, clock):
    engine.deploy(process(catch("a", message("A")), "a"))
    damaged, other = engine.start("p", key=1), engine.start("p", key=2)
    sql(url, "UPDATE wakeful_instances SET state = ? WHERE id = ?", b"junk", damaged)
    clock.advance(2 * DAY)
    assert found(engine) == [("unreadable", damaged, None), ("overdue", other, "a")]


@only_on("sqlite")
def test_with_repair_off_the_watchdog_only_alerts(connect, url, caplog):
    engine = connect(watchdog={"repair": False})
    engine.deploy(calling("pay"))
    id = engine.start("p")
    sql(url, "DELETE FROM wakeful_work")
    turn(engine)
    assert ("the stored call is missing" in alerts_in(caplog)[0], repairs(engine, id)) == (True, [])


@pytest.mark.parametrize("moment", ["before its step", "in its round", "before its commit"])
def test_it_does_nothing_to_a_token_that_has_just_moved(engine, connect, url, monkeypatch, moment):
    engine.deploy(calling("pay", "ship"))
    id, other = engine.start("p"), connect()
    token = token_of(engine, id)
    sql(url, "DELETE FROM wakeful_work")

    def once_before(owner, name, act):
        def patched(*arguments):
            monkeypatch.undo()
            act()
            return getattr(owner, name)(*arguments)

        monkeypatch.setattr(owner, name, patched)

    if moment == "before its step":
        once_before(InstanceScan, "_restore", lambda: other.reply(token))
    elif moment == "in its round":
        once_before(
            InstanceScan,
            "_restore",
            lambda: internals(engine).group_commit.queue.append(Submission(Reply(token, {}, None), id)),
        )
    else:
        once_before(internals(engine).store, "commit", lambda: other.reply(token))
    assert found(engine, repair=True) == [("unserved", id, "ship")]
    assert (repairs(engine, id), sql(url, "SELECT element FROM wakeful_work")) == ([], [("ship",)])


def test_a_failed_one_way_call_does_not_make_a_waiting_call_seem_parked(engine):
    class Asking(StateProxy):
        def on_perform_call(self, ctx):
            ctx.notify("audit", {})
            ctx.call("pay", {})

    engine.handler("ask")(Asking)
    engine.service("pay", retries=1, backoff=1)(lambda call: call.later() if call.attempt > 1 else 1 / 0)
    engine.service("audit", retries=1, backoff=30)(lambda call: 1 / 0)
    engine.deploy(calling("ask"))
    id = engine.start("p")
    for seconds in (0, 5, 600, 600):
        turn(engine, timedelta(seconds=seconds))
    assert ([each.service for each in engine.instance(id).incidents], repairs(engine, id)) == (["audit"], [])
