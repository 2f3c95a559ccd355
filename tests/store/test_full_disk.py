"""SQLite gives one error, SQLITE_FULL, for a disk with no room and for a file at its `max_page_count`."""

import subprocess
import sys
from collections import Counter

import pytest
from support import calling, eventually, internals, only_on, sql

from wakeful import StoreError

pytestmark = only_on("sqlite")
FULL = "database or disk is full"


def leave_room(engine, pages):
    with internals(engine).store.database.alone() as query:
        query(f"PRAGMA max_page_count = {query('PRAGMA page_count', ())[0][0] + pages}", ())


def test_a_refused_change_leaves_nothing_and_can_be_repeated(engine):
    engine.deploy(calling("pay"))
    id, large = engine.start("p"), {"text": "x" * 200_000}
    token, history = engine.instance(id).waits[0].reply_token, engine.history(id)
    changes = [
        lambda: engine.start("p", large, idempotency_key="once"),
        lambda: engine.start_many("p", [{}, large]),
        lambda: engine.publish("early", variables=large),
        lambda: engine.reply(token, large),
    ]
    leave_room(engine, 0)
    for change in changes:
        with pytest.raises(StoreError, match=rf"engine\.db: {FULL}"):
            change()
    assert (engine.count(), list(engine.messages()), engine.history(id)) == (1, [], history)
    leave_room(engine, 10_000)
    assert [change() for change in changes][-1] == "applied"
    assert (engine.count(), len(list(engine.messages())), engine.instance(id).variables) == (4, 1, large)


def test_a_worker_keeps_its_results_and_goes_on_once_there_is_room(engine, url, caplog):
    calls, result = Counter(), {"text": "x" * 200_000}
    engine.service("pay")(lambda call: calls.update([call.instance_id]) or result)
    engine.deploy(calling("pay"))
    ids = engine.start_many("p", [{}] * 5)
    leave_room(engine, 10)
    with engine.running():
        eventually(lambda: FULL in caplog.text)
        assert engine.count(status="active") == 5
        leave_room(engine, 10_000)
        assert [engine.wait(id, 30).variables for id in ids] == [result] * 5
    assert (calls, sql(url, "PRAGMA integrity_check")) == (Counter(ids), [("ok",)])


OPENS_WITH_NO_ROOM = """
import resource, sys, wakeful
engine, limits = wakeful.Engine(sys.argv[1]), resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
try:
    engine.count()
except wakeful.StoreError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
print(engine.count())
"""


def test_a_write_that_the_system_refuses_is_explained(engine, url):
    engine.deploy(calling("pay"))
    engine.start("p")
    engine.close()
    refusal, count = subprocess.check_output([sys.executable, "-Bc", OPENS_WITH_NO_ROOM, url], text=True).splitlines()
    assert ("the disk is full, over a limit or failing" in refusal, count) == (True, "1")
