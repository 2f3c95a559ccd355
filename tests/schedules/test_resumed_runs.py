"""Runs of a job that were suspended, and are resumed beside one another or beside a later run."""

import asyncio
import threading
from datetime import timedelta

import pytest
from support import eventually, kinds, sql

HOUR = timedelta(hours=1)


@pytest.fixture
def suspend(engine, live_through, monkeypatch):
    monkeypatch.setattr("wakeful.runtime.worker.job_runs.MAX_WAIT", 0.02)

    def suspend(count, **options):
        engine.job("export", retries=0)(lambda: 1 / 0)
        engine.schedule("s", "export", every=HOUR, **options)
        live_through(count * HOUR)
        return [run.instance_id for run in reversed(engine.schedule_runs("s"))]

    return suspend


def revision(url, id):
    return sql(url, "SELECT revision FROM wakeful_instances WHERE id = ?", id)[0][0]


@pytest.mark.parametrize(("overlap", "is_async"), [("skip", False), ("queue", True)])
def test_resumed_runs_wait_for_a_later_one_and_for_each_other(engine, connect, url, suspend, overlap, is_async):
    ids, gate, inside, crowds = suspend(3, overlap=overlap), threading.Event(), [], []

    def export():
        inside.append(None)
        crowds.append(len(inside))
        gate.wait(30)
        inside.pop()

    async def export_async():
        await asyncio.to_thread(export)

    one, other = connect(), connect()
    for worker in (one, other):
        worker.job("export", retries=0)(export_async if is_async else export)
    with one.running(), other.running():
        later = engine.run_schedule_now("s").instance_id
        eventually(lambda: inside)
        before = revision(url, ids[0])
        job = connect().resume(simulate=False, wait=False).job_id
        # It has been resumed, and handed back several times, which has cost it no try.
        eventually(lambda: revision(url, ids[0]) > before + 3 or len(crowds) > 1)
        gate.set()
        eventually(lambda: engine.job_report(job).recovered == ids)
    assert (crowds, engine.instance(later).status) == ([1] * 4, "completed")
    assert kinds(engine, ids[0]).count("incident") == 1


def test_with_allow_they_work_at_once(engine, suspend):
    ids, both = suspend(2, overlap="allow"), threading.Barrier(2, timeout=30)
    engine.job("export", retries=0)(lambda: both.wait())
    with engine.running():
        assert engine.resume(simulate=False).recovered == ids


def test_the_lock_of_a_run_whose_worker_has_died_is_taken_over(engine, url, suspend):
    dead, id = suspend(2)
    sql(url, "INSERT INTO wakeful_running_jobs VALUES ('s', ?, 7)", dead)
    engine.job("export")(lambda: None)
    assert engine.resume(id, simulate=False).recovered == [id]
    assert sql(url, "SELECT * FROM wakeful_running_jobs") == []
