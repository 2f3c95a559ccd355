"""A webhook that comes before its call has returned `call.later(ref=...)`."""

from contextlib import closing
from datetime import timedelta

import pytest
from support import calling, only_on, own_connection, sql

from wakeful import Process, UnknownToken
from wakeful.runtime import early_answers
from wakeful.telemetry.redaction import hidden

REF = "pay/1 é"
HOUR = timedelta(hours=1)


def run(engine, webhook, ref=REF):
    """Gives the instance, and what the webhook has returned in the middle of its call."""
    results = []
    engine.service("pay", retries=0)(lambda call: results.append(webhook()) or call.later(ref=ref))
    engine.deploy(calling("pay"))
    id = engine.start("p")
    engine.run_until_idle()
    return engine.instance(id), *results


def test_the_first_answer_is_applied_once_the_reference_is_known(engine, connect, url):
    web = connect()
    instance, outcomes = run(engine, lambda: [web.reply(web.reply_token("pay", REF), {"n": n}) for n in (1, 2)])
    assert (outcomes, instance.status, instance.variables) == (["accepted", "duplicate"], "completed", {"n": 1})
    assert sql(url, "SELECT * FROM wakeful_early_answers") == []


@only_on("sqlite")
@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (lambda web, token: web.fault(token, "DECLINED"), "DECLINED"),
        (lambda web, token: web.reply(token, 5), "UnstorableValue"),
    ],
)
def test_a_fault_or_an_answer_that_cannot_be_used_opens_an_incident(engine, answer, code):
    instance, _ = run(engine, lambda: answer(engine, engine.reply_token("pay", REF)))
    assert [incident.code for incident in instance.incidents] == [code]


def test_its_token_still_works_afterwards_and_cannot_be_altered(engine):
    instance, (token, other) = run(engine, lambda: [engine.reply_token("pay", ref) for ref in (REF, "another")])
    assert token[:44] not in hidden(f"POST /callbacks/{token}")
    for forged in (other[:44] + token[44:], token[:44], token + "A", engine.reply_token("pay", REF) + token[44:]):
        with pytest.raises(UnknownToken):
            engine.reply(forged)
    assert (engine.reply(token), engine.instance(instance.id).status) == ("applied", "completed")


@pytest.mark.parametrize("commits", [True, False])
def test_in_a_transaction_it_counts_from_the_commit(engine, url, commits):
    def webhook():
        with closing(own_connection(url)) as db:
            outcome = engine.reply(engine.reply_token("pay", REF), connection=db)
            db.commit() if commits else db.rollback()
        return outcome

    instance, outcome = run(engine, webhook)
    assert (outcome, instance.status) == ("accepted", "completed" if commits else "active")


def test_it_outlasts_a_failed_try(engine, clock):
    engine.service("pay")(lambda call: call.later(ref=REF) if call.attempt > 1 else 1 / 0)
    engine.deploy(calling("pay"))
    id = engine.start("p")
    engine.run_until_idle()
    assert engine.reply(engine.reply_token("pay", REF)) == "accepted"
    clock.advance(timedelta(minutes=1))
    engine.run_until_idle()
    assert engine.instance(id).status == "completed"


def test_another_worker_applies_what_one_that_died_has_left(engine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(early_answers, "deliver", lambda *_: None)
        instance, _ = run(engine, lambda: engine.reply(engine.reply_token("pay", REF)))
    assert instance.status == "active"
    engine.run_until_idle()
    assert engine.instance(instance.id).status == "completed"


def test_one_for_no_call_is_reported_and_dropped_after_a_week(engine, clock, url, caplog):
    instance, _ = run(engine, lambda: engine.reply(engine.reply_token("pay", "foreign")))
    with pytest.raises(UnknownToken):
        engine.reply_token("pay", "foreign")
    assert engine.doctor() == []
    clock.advance(early_answers.CLAIMED_WITHIN)
    engine.run_until_idle()
    ((kind, message),) = [(each.kind, each.message) for each in engine.doctor()]
    assert (kind, "'foreign'" in message, "alert: Answers from pay" in caplog.text) == ("unclaimed", True, True)
    clock.advance(timedelta(days=7))
    engine.run_until_idle()
    assert "got the reference 'foreign'" in caplog.text
    assert (sql(url, "SELECT * FROM wakeful_early_answers"), engine.instance(instance.id).status) == ([], "active")


@pytest.mark.parametrize("ref", [REF, "\U0001f4b6" * 255], ids=["short", "longest"])
def test_a_repeat_after_its_call_has_ended_is_a_duplicate_though_another_call_runs(engine, url, ref):
    def webhook():
        tokens.append(engine.reply_token("pay", ref))
        return [engine.reply(token, {"n": len(tokens)}) for token in tokens]

    tokens = []
    first, accepted = run(engine, webhook, ref)
    second, repeated = run(engine, webhook, "another")
    assert (accepted, first.variables) == (["accepted"], {"n": 1})
    assert (repeated, second.status) == (["duplicate", "duplicate"], "active")
    assert (sql(url, "SELECT * FROM wakeful_early_answers"), engine.doctor()) == ([], [])


def webhook(engine, **variables):
    return engine.reply(engine.reply_token("pay", REF), variables)


@pytest.fixture
def again(engine):
    """Starts an instance whose first call has got the reference, and which calls again after a timeout or an answer."""
    model = Process("p")
    with model.call("pay", id="first").on_timeout(HOUR):
        pass
    model.wait("pause")
    model.call("pay", id="second")
    engine.deploy(model)
    engine.service("pay")(lambda call: call.later(ref=REF))
    id = engine.start("p")
    engine.run_until_idle()
    return id


def end_first_call(engine, clock, how):
    clock.advance(HOUR) if how == "timeout" else webhook(engine, n=0)
    engine.run_until_idle()


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("timeout", (["accepted", "duplicate"], "completed", {"n": 1})),
        ("answer", (["duplicate", "duplicate"], "active", {"n": 0})),
    ],
)
def test_a_new_call_with_the_reference_gets_it_unless_it_may_be_a_repeat(
    engine, connect, clock, url, again, how, expected
):
    end_first_call(engine, clock, how)
    web, outcomes = connect(), []
    engine.service("pay")(lambda call: outcomes.extend(webhook(web, n=n) for n in (1, 2)) or call.later(ref=REF))
    engine.signal(again)
    engine.run_until_idle()
    instance = engine.instance(again)
    assert (outcomes, instance.status, instance.variables) == expected
    assert sql(url, "SELECT * FROM wakeful_early_answers") == []


def test_so_it_does_from_a_transaction_between_two_tries(engine, clock, url, again):
    end_first_call(engine, clock, "timeout")
    engine.service("pay")(lambda call: call.later(ref=REF) if call.attempt > 1 else 1 / 0)
    engine.signal(again)
    engine.run_until_idle()
    with closing(own_connection(url)) as db, db:
        assert engine.reply(engine.reply_token("pay", REF), connection=db) == "accepted"
    clock.advance(HOUR)
    engine.run_until_idle()
    assert engine.instance(again).status == "completed"


@pytest.mark.parametrize("is_declined", [False, True])
def test_a_repeat_does_not_answer_another_instances_call(engine, is_declined):
    def answer():
        return engine.fault(engine.reply_token("pay", REF), "DECLINED") if is_declined else webhook(engine, n=1)

    run(engine, answer)
    instance, outcome = run(engine, answer)
    assert (outcome, instance.status, instance.variables) == ("duplicate", "active", {})
    assert (webhook(engine, n=2), engine.instance(instance.id).variables) == ("applied", {"n": 2})


@pytest.mark.parametrize(("how", "told"), [("timeout", "stale"), ("answer", "duplicate")])
@pytest.mark.parametrize("is_then_early", [False, True])
def test_a_repeat_does_not_reach_a_call_that_begins_later(engine, clock, again, how, told, is_then_early):
    end_first_call(engine, clock, how)
    _, outcome = run(engine, lambda: webhook(engine, n=1), "another")
    engine.service("pay")(lambda call: (is_then_early and webhook(engine, n=2), call.later(ref=REF))[1])
    engine.signal(again)
    engine.run_until_idle()
    instance = engine.instance(again)
    is_kept = is_then_early and how == "timeout"
    assert (outcome, instance.status) == (told, "completed" if is_kept else "active")
    assert instance.variables.get("n") == (2 if is_kept else None if how == "timeout" else 0)


def test_a_late_answer_stays_stale_once_the_new_call_has_another_reference(engine, clock, again):
    end_first_call(engine, clock, "timeout")
    engine.service("pay")(lambda call: call.later(ref="another"))
    engine.signal(again)
    engine.run_until_idle()
    assert (webhook(engine), engine.instance(again).status) == ("stale", "active")


@pytest.mark.parametrize("is_purged", [False, True])
def test_a_cancelled_instance_keeps_its_reference_until_it_is_purged(engine, clock, is_purged):
    engine.cancel(run(engine, lambda: None)[0].id)
    clock.advance(2 * HOUR)
    assert engine.purge(older_than=HOUR, simulate=not is_purged).instances == 1
    instance, outcome = run(engine, lambda: webhook(engine, n=1))
    expected = ("accepted", "completed", {"n": 1}) if is_purged else ("stale", "active", {})
    assert (outcome, instance.status, instance.variables) == expected
