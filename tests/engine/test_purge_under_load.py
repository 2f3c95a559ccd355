"""Workers that purge while they run instances, and take late answers for those that are going."""

import logging
import threading
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta

import pytest
from engine.models import calls, process
from engine.test_purge import instant, rows_by_table
from support import calling, eventually, internals, own_connection, rows_read, token_of

from wakeful import UnknownToken

HOUR = timedelta(hours=1)
ROUNDS, AT_ONCE = 15, 20


@pytest.mark.parametrize(
    ("url", "is_pooled"), [("sqlite", False), ("postgres", False), ("postgres", True)], indirect=["url"]
)
def test_history_is_purged_under_load(request, connect, clock, url, is_pooled, caplog):
    fixture = request.getfixturevalue
    db = url.replace(fixture("postgres").url, fixture("pgbouncer").url) if is_pooled else url
    client, *workers = (connect(db=db, retention={"default": HOUR, "every": 1}) for _ in range(3))
    paid, shipped, tokens, done = Counter(), Counter(), deque(maxlen=2 * AT_ONCE), threading.Event()

    def pay(call):
        paid[call.idempotency_key] += 1
        tokens.append(call.reply_token)
        return {"big": "x" * 5_000}

    def ship(call):
        shipped[call.key] += len(call.variables["big"])

    def answer_again():
        with closing(own_connection(url)) as db:
            while not done.wait(0.005):
                for token in list(tokens)[::10]:
                    with suppress(UnknownToken):
                        client.reply(token, {"big": "x" * 5_000})
                    with suppress(UnknownToken):
                        client.reply(token, {"big": "x" * 5_000}, connection=db)
                    db.commit()

    for worker in workers:
        worker.service("pay")(pay)
        worker.service("ship")(ship)
    passes = '<camunda:in variables="all"/><camunda:out variables="all"/>'
    order = process(calls("call", "leaf", passes=passes) + '<serviceTask id="ship"/>', "call", "ship")
    client.deploy(order, calling("pay", name="leaf"), calling("never", name="idle"))
    idle = client.start("idle", {"big": "y" * 5_000}, idempotency_key="idle")
    history, rows = client.history(idle), rows_by_table(url)

    with workers[0].running(), workers[1].running(), ThreadPoolExecutor(1) as pool:
        answering = pool.submit(answer_again)
        try:
            for n in range(ROUNDS):
                client.start_many("p", [{}] * AT_ONCE, keys=range(n * AT_ONCE, (n + 1) * AT_ONCE), idempotency_key=n)
                clock.advance(HOUR)
                eventually(lambda: len(shipped) >= n * AT_ONCE)  # noqa: B023
            # Some go while the late answers still come.
            eventually(lambda: client.count() < 2 * ROUNDS * AT_ONCE or clock.advance(HOUR))
        finally:
            done.set()
        answering.result()
        eventually(lambda: (client.count() == 1 and rows_by_table(url) == rows) or clock.advance(HOUR))

    assert (set(paid.values()), shipped) == ({1}, {str(n): 5_000 for n in range(ROUNDS * AT_ONCE)})
    assert (client.history(idle), client.reply(token_of(client, idle))) == (history, "applied")
    assert [
        each.message for each in caplog.records if each.levelno >= logging.ERROR or "maintenance task" in each.message
    ] == []


def purge_beside(engine, others, effort):
    """What it takes to purge a few families beside so many that are too young, and so many that are live."""
    engine.start_many("p", [{"big": "x" * 5_000}] * 3, idempotency_key=others)
    engine.clock.advance(HOUR)
    for name in ("p", "idle"):
        engine.start_many(name, [{"big": "x" * 5_000}] * others, idempotency_key=f"more {others}")
    before = effort()
    assert engine.purge(older_than=HOUR, simulate=False).instances == 6
    return effort() - before


def test_a_purge_reads_no_more_among_many_instances_than_among_few(engine, url):
    engine.deploy(process(calls("call", "leaf"), "call"), instant("leaf"), calling("never", name="idle"))
    database, steps = internals(engine).store.database, []

    def steps_taken():
        for slot in (database._reader, database._writer):
            slot.connection.set_progress_handler(lambda: steps.append(1), 10)
        return len(steps)

    effort = steps_taken if url.startswith("sqlite") else lambda: rows_read(engine, url)
    among_few = purge_beside(engine, 0, effort)
    assert 0 < purge_beside(engine, 600, effort) < among_few + 300
