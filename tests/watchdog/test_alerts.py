import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from servers import free_port
from support import calling, eventually, internals, only_on, sql, token_of
from watchdog.watching import DAY, HOUR, MINUTE, alerts_in, answers_later, fails, turn

from wakeful import InvalidSetting
from wakeful.recovery.watchdog import service
from wakeful.recovery.watchdog.destinations import destinations
from wakeful.recovery.watchdog.service import WatchdogService
from wakeful.server import create_app
from wakeful.store.queries.alerts import Alerts

OVERDUE = "Answers of the service pay are overdue"
NO_HOLDS = {"enabled": False}


@pytest.fixture
def alerting(connect):
    def alerting(*urls, **settings):
        engine = connect(watchdog={"alerts": urls} | settings, holds=NO_HOLDS)
        answers_later(engine, "pay")
        engine.deploy(calling("pay"))
        return engine

    return alerting


def awaiting_answer(engine):
    id = engine.start("p")
    engine.run_until_idle()
    return id


def test_mail_and_a_webhook_hear_once_of_a_cause_and_once_of_its_end(alerting, mailbox, webhook):
    engine = alerting(mailbox.url, webhook.url)
    ids = engine.start_many("p", [{}] * 3)
    for _ in range(3):
        turn(engine, HOUR)
        engine.close()
        engine = alerting(mailbox.url, webhook.url)
    ((receivers, mail),) = mailbox.mails
    assert (receivers, mail["Subject"], webhook.titles) == (["admin@shop.test"], f"[Wakeful] {OVERDUE}", [OVERDUE])
    assert all(id in mail.get_body(("plain",)).get_content() for id in ids)
    for id in ids:
        assert len(mailbox.mails) == 1
        engine.reply(token_of(engine, id))
        turn(engine)
    turn(engine)
    assert [mail["Subject"] for _, mail in mailbox.mails[1:]] == [f"[Wakeful] Cleared: {OVERDUE}"]
    assert [notice["type"] for notice in webhook.notices] == ["failure", "success"]


def test_thousands_of_error_texts_of_one_cause_are_one_alert(alerting, webhook, url):
    engine = alerting(webhook.url)
    fails(engine, "pay", lambda call: f"order {call.variables['n']} ({call.instance_id}) timed out")
    first, *_ = engine.start_many("p", [{"n": n} for n in range(1_200)])
    engine.run_until_idle()
    assert webhook.notices == []
    turn(engine)
    assert webhook.titles == ["Calls to pay have failed: ConnectionError: order # (#) timed out"]
    assert "1,200 of this cause" in webhook.notices[0]["message"]
    sql(url, "UPDATE wakeful_incidents SET needs_person = TRUE WHERE instance_id = ?", first)
    turn(engine)
    assert ["need a person" in title for title in webhook.titles] == [False, True]
    assert [(each.kind, each.count) for each in engine.doctor()] == [("incident", 1_199), ("needs-person", 1)]


@only_on("sqlite")
def test_a_flood_of_causes_is_cut_short(alerting, caplog, monkeypatch):
    monkeypatch.setattr(service, "MAX_OPEN", 2)
    engine = alerting()
    fails(engine, "pay", lambda call: call.variables["word"])
    ids = engine.start_many("p", [{"word": word} for word in ("red", "green", "blue", "pink", "grey")])
    for _ in range(3):
        turn(engine)
    assert ["more than 2 causes" in each for each in alerts_in(caplog)] == [False, False, True]
    for id in ids:
        engine.cancel(id)
    turn(engine)
    assert [each.partition(":")[0] for each in alerts_in(caplog)[3:]] == ["cleared"] * 3


def test_workers_that_look_and_send_at_once_tell_it_once(alerting, webhook, clock):
    engines = [alerting(webhook.url) for _ in range(4)]
    engines[0].start("p")
    engines[0].run_until_idle()
    clock.advance(DAY)
    # Past the maintenance tasks' own turns, as when a turn takes longer than its interval.
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda engine: [task.run(lambda: False) for task in internals(engine).supervisor.maintenance._tasks],
                engines,
            )
        )
    assert webhook.titles == [OVERDUE]


def test_a_turn_that_another_has_overtaken_stores_nothing(alerting, caplog, monkeypatch):
    slow, quick, look = alerting(), alerting(), WatchdogService._check
    id = awaiting_answer(slow)

    def overtaken(*arguments):
        monkeypatch.undo()
        seen = look(*arguments)
        turn(quick)
        quick.cancel(id)
        turn(quick)
        return seen

    monkeypatch.setattr(WatchdogService, "_check", overtaken)
    turn(slow, DAY)
    assert [each.partition(":")[0] for each in alerts_in(caplog)] == ["alert", "cleared"]


def test_an_alert_that_a_program_with_no_destination_has_stored_is_still_sent(alerting, webhook):
    plain = alerting()
    awaiting_answer(plain)
    turn(plain, DAY)
    alerting(webhook.url).run_until_idle()
    assert webhook.titles == [OVERDUE]


def test_a_destination_that_is_down_gets_its_notices_later_and_in_order(alerting, webhook, mailbox, caplog):
    caplog.set_level(logging.DEBUG)
    webhook.accepts = lambda notice: False
    engine = alerting(webhook.url, mailbox.url)
    id = awaiting_answer(engine)
    turn(engine, DAY)
    for _ in range(6):
        turn(engine, timedelta(seconds=10))
    assert webhook.refused == 4  # After 0, 10 and 30 seconds, and once for the news of that.
    assert [mail["Subject"] for _, mail in mailbox.mails][1:] == ["[Wakeful] Alerts do not reach destination 1 (json)"]
    (trouble,) = (each for each in engine.doctor() if each.kind == "undelivered")
    assert "503" in trouble.message
    engine.cancel(id)
    turn(engine, DAY)
    webhook.accepts = lambda notice: True
    turn(alerting(webhook.url), DAY)
    assert [title for title in webhook.titles if OVERDUE in title] == [OVERDUE, f"Cleared: {OVERDUE}"]
    told = caplog.text + repr(engine.settings) + repr(engine.settings.watchdog) + repr(trouble)
    assert ("hunter2" in told, "s3cret" in told) == (False, False)


@only_on("sqlite")
def test_a_notice_that_is_always_refused_holds_up_no_other_cause(alerting, webhook):
    webhook.accepts = lambda notice: "ship" not in notice["title"]
    engine = alerting(webhook.url)
    engine.deploy(calling("ship", name="q"))
    engine.start("q")
    turn(engine)
    awaiting_answer(engine)
    turn(engine, DAY)
    turn(engine, timedelta(seconds=10))
    assert OVERDUE in webhook.titles


def test_a_notice_whose_sender_has_died_is_sent_when_its_lease_is_over(alerting, webhook, url):
    def die(*_, **__):
        raise KeyboardInterrupt

    dying, other = alerting(webhook.url), alerting(webhook.url)
    internals(dying).watchdog._destinations[0].send = die
    awaiting_answer(dying)
    with pytest.raises(KeyboardInterrupt):
        turn(dying, DAY)
    turn(other)
    assert webhook.titles == []
    sql(url, "UPDATE wakeful_deliveries SET busy_until = 1")
    turn(other)
    assert webhook.titles == [OVERDUE]


@only_on("sqlite")
def test_cleared_alerts_are_forgotten_in_time(alerting, webhook, url):
    engine = alerting(webhook.url)
    for _ in range(2):
        id = awaiting_answer(engine)
        turn(engine, 15 * DAY)
        engine.cancel(id)
        turn(engine, MINUTE)
    assert [len(sql(url, f"SELECT * FROM wakeful_{table}")) for table in ("alerts", "deliveries")] == [1, 1]
    assert len(webhook.notices) == 4


@only_on("sqlite")
def test_an_error_text_stays_text_in_a_mail(alerting, mailbox):
    engine = alerting(f"{mailbox.url}&format=html", patience=0)
    fails(engine, "pay", lambda call: "no\r\nBcc: other@shop.test\r\n\r\n<b>bold</b> \x1b[0m é" + "long " * 300)
    engine.start("p")
    engine.run_until_idle()
    ((receivers, mail),) = mailbox.mails
    assert (receivers, mail["Bcc"], len(mail["Subject"]) < 200) == (["admin@shop.test"], None, True)
    html = mail.get_body(("html",)).get_content()
    assert ("&lt;b&gt;" in html, "<b>" in html, "\x1b" in html, "é" in html) == (True, False, False, True)


@only_on("sqlite")
def test_a_test_alert_tells_how_each_destination_did(alerting, mailbox, caplog):
    caplog.set_level(logging.DEBUG)
    engine = alerting(mailbox.url, f"json://ann:hunter2@127.0.0.1:{free_port()}", "nonesuch://hunter2")
    sent, refused, unknown = engine.send_test_alert().values()
    assert (sent, len(mailbox.mails), "Connection error" in refused) == (None, 1, True)
    assert unknown == "setting watchdog.alerts: apprise cannot use the URL of destination 3 (nonesuch)"
    assert ([each.message for each in engine.doctor()], "hunter2" in caplog.text) == ([unknown], False)
    with pytest.raises(InvalidSetting, match="destination 3"), engine.running():
        pass
    with pytest.raises(InvalidSetting, match="no destination"):
        alerting().send_test_alert()


@only_on("sqlite")
def test_with_routing_off_no_alert_leaves(connect, webhook):
    engine = connect(watchdog={"alerts": [webhook.url]}, routing=False)
    answers_later(engine, "pay")
    engine.deploy(calling("pay"))
    awaiting_answer(engine)
    for _ in range(3):
        turn(engine, HOUR)
    assert ([each.kind for each in engine.doctor()], webhook.notices) == (["overdue"], [])


def test_two_receivers_behind_one_login_are_two_destinations_and_a_new_password_is_none():
    urls = [f"mailto://me:{password}@mail.test?to={to}@shop.test" for password, to in ("aa", "ab", ("p@ss", "a"))]
    assert len(destinations(urls)) == 2


@only_on("sqlite")
def test_an_alert_does_not_give_away_a_reply_token(alerting, webhook):
    engine = alerting(webhook.url)
    fails(engine, "pay", lambda call: f"cannot post to /callbacks/{call.reply_token}?try")
    engine.start("p")
    turn(engine)
    turn(engine)
    assert "cannot post to /callbacks/***?try" in webhook.notices[0]["message"]


@pytest.mark.parametrize("kind", ["overdue", "incident"])
def test_an_open_alert_tells_of_new_instances_at_most_once_an_hour(alerting, webhook, kind):
    engine = alerting(webhook.url, waits={"call": 30})
    if kind == "incident":
        fails(engine, "pay")
    first, _ = awaiting_answer(engine), awaiting_answer(engine)
    turn(engine)
    # The count stays the same.
    engine.cancel(first)
    second = awaiting_answer(engine)
    for _ in range(5):
        turn(engine, 10 * MINUTE)
    assert len(webhook.notices) == 1
    turn(engine, 10 * MINUTE)
    assert webhook.titles == webhook.titles[:1] * 2
    assert f"among them {second}." in webhook.notices[1]["message"]
    engine.resume(simulate=False)
    for _ in range(3):
        turn(engine, DAY)
    assert len(webhook.notices) == 2
    for each in list(engine.instances()):
        if not each.ended_at:
            engine.cancel(each.id)
    turn(engine)
    assert webhook.titles[2:] == [f"Cleared: {webhook.titles[0]}"]


def test_a_schedule_whose_scheduler_is_cancelled_is_an_alert_until_it_runs_again(alerting, webhook):
    engine = alerting(webhook.url)
    for name in ("nightly", "paused", "aborted"):
        engine.schedule(name, "p", cron="0 0 1 6 *")
    engine.pause_schedule("paused")
    engine.abort_schedule("aborted")
    assert engine.doctor() == []
    engine.cancel(engine.find_schedule("nightly").instance_id)
    turn(engine)
    assert [each.kind for each in engine.doctor()] == ["stopped-schedule"]
    engine.unpause_schedule("nightly")
    turn(engine)
    assert webhook.titles == ["The schedule nightly has stopped", "Cleared: The schedule nightly has stopped"]


def test_servers_tell_once_that_no_worker_is_alive_and_once_that_one_is_back(alerting, webhook, clock):
    servers, worker = [alerting(webhook.url).liveness for _ in range(3)], alerting(webhook.url)

    def look(after):
        clock.advance(after)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda server: server.look(lambda: False), servers))

    look(MINUTE)
    look(MINUTE / 2)
    assert webhook.titles == []
    for _ in range(2):
        look(MINUTE)
        turn(worker)
        assert webhook.titles == ["No worker is alive"]
    with worker.running():
        look(MINUTE)
        eventually(lambda: len(webhook.titles) > 1)
    look(MINUTE)
    assert webhook.titles == ["No worker is alive", "Cleared: No worker is alive"]


@only_on("sqlite")
@pytest.mark.parametrize("is_asked", [True, False])
def test_a_mounted_application_watches_the_workers_too(alerting, webhook, is_asked):
    outer = FastAPI()
    outer.mount("/engine", create_app(alerting(webhook.url, patience=0, every=60 if is_asked else 0.1)))
    if is_asked:
        TestClient(outer).get("/engine/health")
    eventually(lambda: webhook.titles == ["No worker is alive"])


def test_a_repair_is_told_of_though_its_worker_dies_before_the_alert_is_stored(alerting, webhook, url, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    dying, other = alerting(webhook.url), alerting(webhook.url)
    id = awaiting_answer(dying)
    sql(url, "DELETE FROM wakeful_work")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Alerts, "conclude", die)
        turn(dying)
    assert ("repaired" in [each.kind for each in other.history(id)], webhook.titles) == (True, [])
    for _ in range(3):
        turn(other)
    assert (webhook.titles, id in webhook.notices[0]["message"]) == (["Stranded tokens were repaired"], True)
    assert sql(url, "SELECT * FROM wakeful_repairs") == []
