"""Deploying the content of an older version, and starting a `Process` object."""

import sqlite3
from contextlib import ExitStack, closing, nullcontext
from datetime import timedelta
from unittest.mock import Mock

import pytest
from engine.models import calls, message, process, signal
from support import calling, eventually, sql

from wakeful import Engine, Process, StoreError, UnknownProcess
from wakeful.store.queries.workers import Workers

HOURLY = "<timerEventDefinition><timeCycle>R/PT1H</timeCycle></timerEventDefinition>"


def resting(at, start=""):
    return process(f'<userTask id="{at}"/>', at, start=start)


GOOD, BAD = resting("good"), resting("bad")


def outcome(definitions):
    (definition,) = definitions
    return definition.version, definition.added


def places(engine):
    return [each.waits[0].element for each in engine.instances("p")]


@pytest.mark.parametrize("way", ["start", "message", "signal", "timer", "call"])
def test_every_way_of_starting_follows_a_revert(harness, way):
    engine, trigger = harness.engine, {"message": message("A"), "signal": signal("S"), "timer": HOURLY}.get(way, "")
    engine.deploy(process(calls("call", "p"), "call", name="caller"))
    for model in (resting("good", trigger), BAD, resting("good", trigger)):
        engine.deploy(model)
    {
        "start": lambda: harness.start("p"),
        "message": lambda: harness.publish("A"),
        "signal": lambda: harness.broadcast("S"),
        "timer": lambda: harness.skip(minutes=90),
        "call": lambda: harness.start("caller"),
    }[way]()
    assert places(engine) == ["good"]


@pytest.mark.parametrize("deploys_first", [True, False])
def test_an_old_program_gives_way_only_while_a_newer_worker_is_alive(connect, deploys_first, caplog):
    old, new = connect(), connect()
    old.deploy(GOOD)
    if deploys_first:
        new.deploy(BAD)
    with new.running():
        if not deploys_first:
            new.deploy(BAD)
        assert outcome(old.deploy(GOOD)) == (1, False)
        old.start("p")
    assert "a live worker has deployed version 2 of 'p'" in caplog.text
    assert outcome(old.deploy(GOOD)) == (3, True)
    assert outcome(old.deploy(GOOD)) == (3, False)
    new.start("p")
    assert places(old) == ["bad", "good"]


def look_again(engine):
    engine.clock.advance(timedelta(seconds=1))
    engine.run_until_idle()


@pytest.mark.parametrize("start", ["", HOURLY])
def test_a_rolling_rollback_takes_effect_once_when_the_last_new_worker_stops(connect, start):
    first, second, *new = (connect() for _ in range(4))
    first.deploy(resting("good", start))
    with ExitStack() as old_workers, ExitStack() as new_workers:
        for each in new:
            each.deploy(BAD)
        with new[0].running():
            new_workers.enter_context(new[1].running())
            for each in (first, second):
                each.deploy(resting("good", start))
                old_workers.enter_context(each.running())
        look_again(first)
        assert first.definition("p").version == 2
        new_workers.close()
        look_again(first)
        eventually(lambda: first.definition("p").version == 3)
        look_again(second)
    assert second.definition("p").version == 3
    assert len(list(second.schedules())) == bool(start)
    second.start("p")
    assert places(second) == ["good"]


@pytest.mark.parametrize("obstacle", ["later deployment", "own deployment", "no worker", "outage"])
def test_a_revert_that_waits_is_not_forced_through(connect, monkeypatch, obstacle):
    old, new = connect(), connect()
    old.deploy(GOOD)
    new.deploy(BAD)
    with new.running():
        old.deploy(GOOD)
        if obstacle == "own deployment":
            old.deploy(BAD)
    if obstacle == "later deployment":
        connect().deploy(resting("best"))
    if obstacle == "outage":
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr(Workers, "newest_deployed", Mock(side_effect=StoreError("away")))
            look_again(old)
    with nullcontext() if obstacle == "no worker" else old.running():
        look_again(old)
    old.start("p")
    assert places(old) == ["best" if obstacle == "later deployment" else "bad"]


def test_a_worker_that_has_died_or_has_deployed_nothing_newer_keeps_no_version(connect, url):
    old, new = connect(), connect(lease=3_000)
    old.deploy(GOOD)
    with old.running():
        new.deploy(BAD)
        assert outcome(connect().deploy(GOOD)) == (3, True)
    new.deploy(BAD)
    with new.running():
        sql(url, "UPDATE wakeful_workers SET alive_until = 1")
        assert outcome(old.deploy(GOOD)) == (5, True)


def test_a_worker_can_take_back_its_own_release_and_be_overruled(engine, connect):
    with engine.running():
        assert [outcome(engine.deploy(each))[0] for each in (GOOD, BAD, GOOD)] == [1, 2, 3]
        assert outcome(connect().deploy(BAD, make_latest=True)) == (4, True)


def test_an_object_starts_its_own_version(engine, connect):
    first = calling("pay")
    engine.deploy(first)
    other = connect()
    other.deploy(calling("pay", "welcome"))
    ids = [engine.start(first), other.create(calling("pay")), *engine.start_many(first, [{}]), engine.start("p")]
    assert [engine.instance(id).version for id in ids] == [1, 1, 1, 2]
    first.call("welcome")
    assert engine.instance(engine.start(first)).version == 2
    first.call("survey")
    with pytest.raises(UnknownProcess, match="deploy it"):
        engine.start(first)


def test_an_object_starts_its_own_version_in_a_callers_transaction(path):
    with Engine(f"sqlite:///{path}") as engine, closing(sqlite3.connect(path)) as connection:
        engine.deploy(calling("pay"))
        engine.deploy(calling("pay", "welcome"))
        with connection:
            id = engine.start(calling("pay"), connection=connection)
        assert engine.instance(id).version == 1


def test_a_program_without_the_registry_finds_the_version_of_an_object(engine, connect):
    def charge(call):
        pass

    def refund(call):
        pass

    def paying(service):
        order = Process("order")
        order.call(service, id="pay")
        return order

    engine.service("billing.charge")(charge)
    engine.deploy(paying(charge))
    engine.deploy(paying(refund))
    starter = connect()
    assert [engine.instance(starter.start(paying(each))).version for each in (charge, refund)] == [1, 2]
