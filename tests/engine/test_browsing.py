import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta

import psycopg
import pytest
from support import calling, sql

from wakeful import InvalidArgument, ModelError, Process, UnknownProcess, Upload, WakefulError


def shop(name="shop", then="ship"):
    process = Process(name)
    process.call("pay", id="pay")
    process.call(then, id=then)
    return process


def paying(engine):
    engine.service("pay", retries=0)(lambda call: {"share": 1 // call.variables["n"]})


def pages(read, **arguments):
    found, cursor = [], None
    while True:
        page = read(cursor=cursor, **arguments)
        found.append(page.items)
        if (cursor := page.next) is None:
            return found


def assert_counts_are_true(engine, url):
    truth = Counter()
    for each in engine.search(limit=1_000).items:
        status = "active" if each.status == "suspended" else each.status.value
        truth.update((each.process, each.version, status, element) for element in ("", *each.elements))
    rows = sql(url, "SELECT process, version, status, element, sum(count) FROM wakeful_counts GROUP BY 1, 2, 3, 4")
    assert {tuple(row[:4]): row[4] for row in rows if row[4]} == truth
    assert truth


def test_search_gives_the_newest_first_by_every_filter(engine):
    paying(engine)
    engine.deploy(shop(), shop("other"))
    ids = [engine.start(("shop", "other")[n % 2], {"n": n % 3}, key=f"k{n % 4}") for n in range(12)]
    engine.schedule("nightly", "shop", cron="0 2 * * *")
    engine.run_until_idle()
    engine.cancel(ids[1])
    engine.signal(ids[2])
    everything = [engine.instance(id) for id in reversed(ids)]
    for process in (None, "shop"):
        for status in (None, "active", "suspended", "completed", "cancelled"):
            for key in (None, "k2"):
                found = pages(engine.search, process=process, status=status, key=key, limit=2)
                expected = [
                    e.id
                    for e in everything
                    if process in (None, e.process) and status in (None, e.status) and key in (None, e.key)
                ]
                assert [each.id for page in found for each in page] == expected
                assert all(found) or found == [[]]
    assert [each.id for each in engine.search("shop", element="ship").items] == [ids[10], ids[8], ids[4]]
    assert [each.id for each in engine.search(status="running").items] == [e.id for e in everything if not e.ended_at]
    assert engine.search("shop", version=2).items == []
    assert len(engine.search("wakeful.scheduler").items) == 1
    assert [each.id for each in engine.instances("shop")] == ids[::2]


def test_a_caller_is_suspended_with_the_instance_that_it_called(engine):
    paying(engine)
    caller = Process("caller")
    caller.call_process("shop")
    engine.deploy(shop(), caller)
    id = engine.start("caller", {"n": 0})
    engine.run_until_idle()
    assert [(each.process, each.status) for each in engine.search(status="suspended").items] == [
        ("shop", "suspended"),
        ("caller", "suspended"),
    ]
    assert engine.search(status="active").items == []
    assert [each.id for each in engine.search(parent=id).items] == engine.instance(id).children


def test_a_search_that_no_index_serves_stops_with_a_cursor(engine):
    engine.deploy(shop())
    (first, *_) = engine.start_many("shop", [{}] * 1_300)
    engine.signal(first)
    assert [[each.id for each in page] for page in pages(engine.search, element="ship")] == [[], [first]]


def test_incidents_definitions_and_history_come_in_pages(engine):
    paying(engine)
    for then in ("a", "b", "c"):
        engine.deploy(shop(then=then), shop(then))
    ids = engine.start_many("shop", [{"n": 0}] * 3)
    engine.run_until_idle()
    assert [[each.instance_id for each in page] for page in pages(engine.incidents, limit=2)] == [ids[:2], ids[2:]]
    assert engine.incidents(service="ship").items == []
    assert [[each.name for each in page] for page in pages(engine.definitions, limit=2)] == [["a", "b"], ["c", "shop"]]
    assert [[each.version for each in page] for page in pages(engine.definitions, process="shop", limit=2)] == [
        [3, 2],
        [1],
    ]
    steps = pages(engine.timeline, id=ids[0], limit=1)
    assert len(steps) == 2
    assert [event for page in reversed(steps) for event in page] == engine.history(ids[0])
    with pytest.raises(UnknownProcess, match="no version 4"):
        engine.definition("shop", 4)
    for read in (engine.incidents, lambda **given: engine.timeline(ids[0], **given)):
        with pytest.raises(InvalidArgument, match="not a cursor"):
            read(cursor="x")


def test_an_upload_keeps_its_name_and_opens_no_file(engine):
    xml = b'<process-definition name="p"><start-state><transition to="e"/></start-state><end-state name="e"/>'
    xml += b"</process-definition>"
    assert engine.deploy(Upload("/no/such.xml", xml))[0].file == "/no/such.xml"
    assert engine.definition_source("p") == xml
    with pytest.raises(ModelError, match=r"bad\.bpmn"):
        engine.deploy(Upload("bad.bpmn", b"<"))


def test_the_counts_follow_every_kind_of_change(engine, url):
    paying(engine)
    loop = Process("loop")
    with loop.for_each("item", "items", parallel=True):
        loop.call("slow")
    loop.call_process("shop")
    engine.deploy(shop(), loop)
    ids = engine.start_many("shop", [{"n": n % 2} for n in range(8)])
    loops = engine.start_many("loop", [{"items": list(range(size)), "n": 1} for size in (0, 2, 300)])
    changes = (
        engine.run_until_idle,
        lambda: engine.cancel(ids[0]),
        lambda: engine.signal(ids[1]),
        lambda: engine.skip(ids[2]),
        lambda: engine.move(ids[3], "pay"),
        lambda: engine.deploy(shop(then="post")),
        lambda: engine.migrate("shop", mapping={"ship": "post"}, simulate=False),
        lambda: [engine.reply(wait.reply_token) for wait in engine.instance(loops[1]).waits],
        lambda: [engine.cancel(id) for id in loops],
    )
    for change in changes:
        change()
        assert_counts_are_true(engine, url)
    assert [(each.process, each.version, each.running) for each in engine.statistics()] == [
        ("loop", 1, 0),
        ("shop", 1, 0),
        ("shop", 2, 6),
    ]


def test_a_change_that_loses_its_race_is_not_counted(connect, url):
    engines = [connect() for _ in range(3)]
    engines[0].deploy(calling("a", "b"))
    together = threading.Barrier(3)

    def compete(engine):
        together.wait()
        for id in engine.start_many("p", [{}] * 40, idempotency_key="same"):
            with suppress(WakefulError):
                engine.signal(id)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(compete, engines))
    assert_counts_are_true(engines[0], url)
    assert sum(each.started for each in engines[0].activity()) == 40


def test_a_start_in_a_callers_transaction_counts_from_its_first_step(engine, url, path):
    engine.deploy(shop())
    on_sqlite = url.startswith("sqlite")
    with closing(sqlite3.connect(path) if on_sqlite else psycopg.connect(url.partition("?")[0])) as connection:
        ids = engine.start_many("shop", [{}, {}], connection=connection)
        connection.commit()
    assert engine.statistics() == []
    engine.cancel(ids[0])
    engine.run_until_idle()
    assert_counts_are_true(engine, url)
    assert sum(each.started for each in engine.activity()) == 2


def test_activity_is_kept_for_a_day_and_then_makes_room(engine, clock):
    paying(engine)
    engine.deploy(shop())
    engine.schedule("nightly", "shop", cron="0 0 1 7 *")
    ids = engine.start_many("shop", [{"n": 0}, {"n": 1}, {"n": 1}])
    clock.advance(timedelta(minutes=1))
    engine.run_until_idle()
    engine.signal(ids[1])
    engine.cancel(ids[2])

    def figures():
        return [(each.started, each.completed, each.cancelled, each.failed) for each in engine.activity(180, 60)]

    assert figures() == [(0, 0, 0, 0), (3, 0, 0, 0), (0, 1, 1, 1)]
    assert clock.now() - engine.activity(180, 60)[-1].time < timedelta(minutes=1)
    clock.advance(timedelta(hours=25))
    engine.start("shop")
    assert figures() == [(0, 0, 0, 0), (0, 0, 0, 0), (1, 0, 0, 0)]
    with pytest.raises(InvalidArgument):
        engine.activity(60, 20)
