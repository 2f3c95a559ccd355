from contextlib import closing
from datetime import timedelta

import pytest
from bpmn.drawing import begin, each, node, parameters, process
from repair.repairing import events, refused, service
from support import calling, jpdl, on, only_on, own_connection, sql, state

from wakeful import Fault, InvalidArgument, Process, StateProxy
from wakeful.errors import CannotRepair, InstanceEnded, NotWaiting

DOWN = ConnectionError("down")


def sending(**send):
    process = Process("p")
    process.call("pay", send=send)
    return process


def is_one_visit(calls):
    return len({(call.idempotency_key, call.reply_token) for call in calls}) == 1


@pytest.mark.parametrize("model", [calling("pay"), sending(card="card")], ids=["all variables", "mapped"])
@pytest.mark.parametrize("card", ["new", "n" * 5_000], ids=["small", "large"])
def test_a_parked_call_sends_edited_values_under_a_new_key(harness, engine, model, card):
    calls = harness.stub("pay", DOWN, None, retries=0)
    engine.deploy(model)
    run = harness.start("p", {"card": "old"})
    engine.set_variables(run.id, {"card": card}, user="ada")
    assert run.status == "suspended"
    assert run.resume().recovered == [run.id]
    assert [call.variables["card"] for call in calls] == ["old", card]
    assert calls[0].idempotency_key != calls[1].idempotency_key
    assert engine.reply(calls[0].reply_token) == "stale"
    assert events(run, "variables-set") == [(None, {"names": ["card"], "user": "ada"})]


@pytest.mark.parametrize("edits", [[{"note": 1}], [{"card": "old"}], [{"card": "new"}, {"card": "old"}]])
def test_the_visit_is_kept_if_the_edits_leave_the_request_as_it_was(harness, engine, edits):
    calls = harness.stub("pay", DOWN, None, retries=0)
    engine.deploy(sending(card="card", big="big"))
    run = harness.start("p", {"card": "old", "big": "b" * 5_000})
    for edit in edits:
        run.set(edit)
    run.resume()
    assert run.status == "completed" and len(calls) == 2 and is_one_visit(calls)


def test_what_the_clock_has_changed_is_no_edit(harness, engine):
    calls = harness.stub("pay", DOWN, None, retries=0)
    engine.deploy(sending(card="card", at="now()"))
    run = harness.start("p", {"card": "old"})
    harness.clock.advance(timedelta(hours=1))
    run.set({"note": 1})
    run.resume()
    assert is_one_visit(calls) and calls[0].variables == calls[1].variables


def test_an_edit_counts_for_one_resume(harness, engine):
    calls = harness.stub("pay", DOWN, DOWN, None, retries=0)
    engine.deploy(calling("pay"))
    run = harness.start("p", {"card": "old"})
    run.set({"card": "new"})
    assert run.resume().failed_again == [run.id]
    run.resume()
    assert len(calls) == 3 and is_one_visit(calls[1:])


@pytest.mark.parametrize("failure", [DOWN, Fault("DECLINED")])
def test_input_mappings_follow_an_edit_unless_they_were_set_themselves(harness, engine, start, failure):
    calls = harness.stub("pay", failure, None, retries=0)
    inputs = {"cents": "${total * 100}", "total": "${total}", "card": "${card}", "label": "${card}: ${cents}"}
    run = start(begin("pay"), service("pay", extensions=parameters(inputs)), total=1, card="old")
    engine.set_variables(run.id, {"total": 2})
    engine.set_variables(run.id, {"card": "own"}, at="pay")
    run.resume()
    assert calls[1].variables == {"cents": 200, "total": 2, "card": "own", "label": "own: 200"}
    assert run.variables == {"total": 2, "card": "old"}


def test_an_edit_that_breaks_an_input_mapping_parks_with_that_error(harness, start):
    calls = harness.stub("pay", DOWN, None, retries=0)
    run = start(begin("pay"), service("pay", extensions=parameters({"cents": "${total * 100}"})), total=1)
    run.set({"total": "many"})
    assert run.resume().failed_again == [run.id]
    assert [incident.code for incident in run.instance.incidents] == ["ExpressionError"]
    run.set({"total": 3})
    run.resume()
    assert [call.variables["cents"] for call in calls] == [100, 300]


@pytest.mark.parametrize(("edit", "cards"), [({"card": "new"}, ["old", "new"]), ({"note": 1}, ["old", "old"])])
def test_a_state_proxy_is_asked_again(harness, engine, edit, cards):
    @engine.handler("Pay")
    class Pay(StateProxy):
        def on_perform_call(self, ctx):
            ctx.variables["asked"] = ctx.variables.get("asked", 0) + 1
            ctx.call("pay", {"card": ctx.variables["card"]})

    calls = harness.stub("pay", DOWN, None, retries=0)
    engine.deploy(jpdl(state("a", inside=on("node-enter", "Pay"))))
    run = harness.start("p", {"card": "old"})
    run.set(edit)
    run.resume()
    assert [call.variables["card"] for call in calls] == cards
    assert len({call.idempotency_key for call in calls}) == run.variables["asked"] == len(set(cards))


def test_the_item_of_one_run_can_be_set(harness, engine, start, url):
    def pay(call):
        if call.variables["item"] < 0:
            raise ValueError("negative")

    calls = harness.stub("pay", pay, retries=0)
    loop = each('camunda:collection="${items}" camunda:elementVariable="item"')
    run = start(begin("pay"), service("pay", loop), items=[*range(40), -1, -2])
    with refused(url, CannotRepair, f"could mean 'pay' \\({run.id}-"):
        engine.set_variables(run.id, {"item": 1}, at="pay")
    for number, incident in enumerate(run.instance.incidents):
        engine.set_variables(run.id, {"item": 100 + number}, wait=incident.id)
    run.resume()
    assert run.status == "completed" and "item" not in run.variables
    assert sorted(call.variables["item"] for call in calls[42:]) == [100, 101]


def test_the_own_variable_of_a_task_can_be_set(harness, engine):
    task = '<task name="t"><controller><variable name="total" access="read,write"/></controller></task>'
    engine.deploy(jpdl(f'<task-node name="a">{task}<transition to="end"/></task-node>'))
    run = harness.start("p", {"total": 1})
    engine.set_variables(run.id, {"total": 2}, at="a")
    assert (run.task("a").variables, run.variables) == ({"total": 2}, {"total": 1})


def test_in_a_transaction_it_keeps_its_place_and_its_user(engine, start, url):
    run = start(begin("a"), node("userTask", "a", extensions=parameters({"n": "${n}"}, {"out": "${n}"})), n=1)
    with closing(own_connection(url)) as db:
        for value in (2, 3):
            engine.set_variables(run.id, {"n": value}, at="a", user="ada", idempotency_key="k", connection=db)
        db.commit()
    run.complete("a")
    assert run.variables == {"n": 1, "out": 2}
    assert events(run, "variables-set") == [("a", {"names": ["n"], "user": "ada"})]


@only_on("sqlite")
def test_refusals(engine, start, url):
    run = start(begin("a"), node("userTask", "a"))
    for error, text, options in (
        (NotWaiting, "no wait or incident at 'b'; it rests at 'a'", {"at": "b"}),
        (NotWaiting, "with that id", {"wait": f"{run.id}-999"}),
        (InvalidArgument, "not the id of a wait", {"wait": "7"}),
        (InvalidArgument, "user must be one line", {"user": "a\nb"}),
    ):
        with refused(url, error, text):
            engine.set_variables(run.id, {"n": 1}, **options)
    run.complete("a")
    with refused(url, InstanceEnded, "completed"):
        run.set({"n": 1})


class TestDataThatCannotBeStoredOrRead:
    @pytest.mark.parametrize("result", [{"pdf": bytes(9 << 20)}, {"pdf": {1, 2}}], ids=["too large", "no such type"])
    def test_a_result_stops_only_its_instance_and_can_be_given_by_hand(self, harness, engine, result):
        calls = harness.stub("render", lambda call: result if call.variables["bad"] else {"pdf": b"ok"})
        engine.deploy(calling("render"))
        bad, good = engine.start_many("p", [{"bad": True}, {"bad": False}])
        engine.run_until_idle()
        assert engine.instance(good).status == "completed"
        assert "result.pdf cannot be stored" in engine.instance(bad).incidents[0].message
        engine.skip(bad, variables={"pdf": "s3://pdf"})
        assert (engine.instance(bad).status, engine.instance(bad).variables["pdf"]) == ("completed", "s3://pdf")
        assert len(calls) == 2

    @pytest.mark.parametrize(
        "damage", [("DELETE FROM wakeful_parts",), ("UPDATE wakeful_parts SET value = ?", b"\xc1")]
    )
    @pytest.mark.parametrize("value", ["d" * 5_000, "other"], ids=["the same value", "another"])
    def test_a_damaged_value_stops_only_its_instance_and_can_be_set_again(self, harness, engine, url, damage, value):
        engine.deploy(calling("print"))
        bad, good = engine.start_many("p", [{"document": "d" * 5_000}] * 2)
        sql(url, f"{damage[0]} WHERE instance_id = ?", *damage[1:], bad)
        calls = harness.stub("print", retries=0)
        engine.run_until_idle()
        assert engine.instance(good).status == "completed"
        assert engine.instance(bad).incidents[0].code == "UnreadableState"
        engine.set_variables(bad, {"document": value})
        assert engine.resume([bad], simulate=False).recovered == [bad]
        assert calls[-1].variables == {"document": value}

    def test_a_damaged_request_is_made_anew_by_a_move(self, harness, engine, url):
        engine.deploy(calling("print"))
        id = engine.start("p", {"n": 1})
        sql(url, "UPDATE wakeful_work SET request = ?", b"\xc1")
        calls = harness.stub("print")
        engine.run_until_idle()
        assert engine.instance(id).status == "suspended"
        engine.move(id, "print")
        engine.run_until_idle()
        assert engine.instance(id).status == "completed" and calls[0].variables == {"n": 1}

    def test_a_damaged_stored_input_can_be_dropped(self, engine, start, url):
        run = start(begin("a"), node("userTask", "a"))
        with closing(own_connection(url)) as db:
            engine.cancel(run.id, connection=db)
            db.commit()
        sql(url, "UPDATE wakeful_work SET request = ?", b"\xc1")
        engine.run_until_idle()
        (incident,) = run.instance.incidents
        engine.skip(run.id, wait=incident.id, user="ada")
        assert (run.status, run.waiting_at) == ("active", ["a"])
        assert events(run, "skipped") == [(None, {"what": "input", "user": "ada"})]


@pytest.mark.parametrize("whole", ["execution.variables", "contextInstance.variables"])
def test_an_input_that_takes_all_variables_is_evaluated_again(harness, engine, whole):
    calls = harness.stub("pay", DOWN, None, retries=0)
    engine.deploy(process(begin("pay"), service("pay", extensions=parameters({"all": f"${{{whole}}}"}))))
    run = harness.start("p", {"card": "old"})
    run.set({"card": "new"})
    run.resume()
    assert [call.variables["all"]["card"] for call in calls] == ["old", "new"]
