"""PostgreSQL at a stricter default level than READ COMMITTED, and a caller's transaction at such a level."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support import calling, eventually, internals, own_connection, sql, token_of, waiting

from wakeful import Engine, Process

pytestmark = pytest.mark.parametrize("level", ["repeatable read", "serializable"])


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture(params=["options", "role behind a pooler"])
def strict_url(request, url, postgres, level):
    if request.param == "options":
        yield f"{url}&options=-c%20default_transaction_isolation%3D{level.replace(' ', '%5C%20')}"
        return
    pgbouncer = request.getfixturevalue("pgbouncer")
    others = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = 'wakeful'"
    with postgres.connect() as admin:
        admin.execute(f"ALTER ROLE test SET default_transaction_isolation = '{level}'")
        admin.execute(others)  # The pooler's sessions have the earlier default.
        yield url.replace(postgres.url, pgbouncer.url)
        admin.execute("ALTER ROLE test RESET default_transaction_isolation")
        admin.execute(others)


def blocked(url):
    return sql(url, "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'")[0][0]


def test_a_message_and_its_wait_that_queue_for_their_mailbox_find_each_other(strict_url, url):
    process = Process("p")
    process.receive("paid")
    with Engine(strict_url) as one, Engine(strict_url) as other, ThreadPoolExecutor() as pool:
        one.deploy(process)
        with closing(own_connection(url)) as db:
            db.execute("SELECT pg_advisory_xact_lock(hashtext(current_schema()), hashtext('k') & 63)")
            started = pool.submit(one.start, "p", key="k")
            published = pool.submit(other.publish, "paid", key="k")
            eventually(lambda: blocked(url) == 2)
        published.result()
        assert one.instance(started.result()).status == "completed"


def test_a_commit_is_still_one_statement(strict_url, statements):
    with Engine(strict_url) as engine:
        engine.deploy(calling("pay"))
        engine.start("p")
        statements.clear()
        engine.start("p")
    assert len([text for text in statements if text != "COMMIT"]) == 1


def test_no_write_to_a_busy_row_is_refused(strict_url, url):
    with Engine(strict_url) as engine, ThreadPoolExecutor(4) as pool:
        write = internals(engine).store.database.write
        write("INSERT INTO wakeful_chores VALUES ('busy', 0)", ())
        slowly = "UPDATE wakeful_chores SET due_at = due_at + 1 RETURNING pg_sleep(0.002)::text"
        list(pool.map(lambda _: write(slowly, ()), range(200)))
    assert sql(url, "SELECT due_at FROM wakeful_chores") == [(200,)]


@pytest.fixture
def snapshot(engine, url, level):
    """Gives a transaction that sees nothing which is committed afterwards."""
    with closing(own_connection(url)) as db:

        def begin():
            db.execute(f"SET TRANSACTION ISOLATION LEVEL {level}")
            db.execute("SELECT 1")
            return db

        yield begin


def test_a_caller_reaches_what_is_newer_than_its_snapshot(engine, snapshot):
    process = Process("p")
    process.user_task("approve")
    process.call("pay")
    process.receive("paid")
    process.wait("last")
    engine.deploy(process)
    db = snapshot()
    ids = [engine.start("p", key=n) for n in range(4)]
    for id in ids[1:]:
        engine.signal(id)
    for id in ids[2:]:
        engine.reply(token_of(engine, id))
    engine.publish("paid", key=3)
    engine.complete(next(engine.tasks()).id, connection=db)
    assert engine.reply(token_of(engine, ids[1]), connection=db) == "accepted"
    engine.publish("paid", key=2, ttl=0, connection=db)
    engine.signal(ids[3], at="last", connection=db)
    db.commit()
    engine.run_until_idle()
    assert [waiting(engine, id) for id in ids] == [["pay"], ["paid"], ["last"], []]


def test_a_singleton_that_has_ended_since_the_snapshot_is_started_anew_once(engine, snapshot):
    process = Process("p", singleton=True)
    process.wait("w")
    engine.deploy(process)
    ended = engine.start("p")
    db = snapshot()
    engine.cancel(ended)
    first, second = (engine.start("p", connection=db) for _ in range(2))
    engine.signal(first, connection=db)
    db.commit()
    engine.run_until_idle()
    assert (first, engine.count("p"), engine.instance(first).status) == (second, 2, "completed")


def test_an_idempotency_key_that_was_used_since_the_snapshot_gives_its_instance(engine, snapshot):
    engine.deploy(calling("pay"))
    db = snapshot()
    id = engine.start("p", idempotency_key="k")
    assert engine.start("p", idempotency_key="k", connection=db) == id
