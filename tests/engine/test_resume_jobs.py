"""A resume as a stored job: its log, its limits, and its life apart from whoever began it."""

import asyncio
import json
import threading
import time
from contextlib import ExitStack
from dataclasses import asdict
from datetime import timedelta

import pytest
from support import calling, eventually, internals, kinds, sql

from wakeful import Engine, Process, ReturnCode, UnknownJob
from wakeful.recovery.resume.plan import Result
from wakeful.store.queries.resumes import Resumes

SECOND = timedelta(seconds=1)


def suspend(engine, count):
    """Gives their ids, and the list to which the mended service adds each instance that it is called for."""
    engine.service("pay", retries=0)(lambda call: 1 / 0)
    engine.deploy(calling("pay"))
    ids, paid = engine.start_many("p", [{}] * count), []
    engine.run_until_idle()
    engine.service("pay", retries=0)(lambda call: paid.append(call.instance_id))
    return ids, paid


def test_the_log_says_who_ran_what_and_how_it_went(connect, clock):
    engine = connect(user="night-shift")
    ids, _ = suspend(engine, 8)
    preview = engine.resume(process="p")
    report = engine.resume([*ids[:5], "nope"], simulate=False, block_size=2, timeout=60, rate=1e6, user="operator")
    log, earlier = connect().jobs()
    assert (log, earlier.id, earlier.user, earlier.would_resume) == (report.log, preview.job_id, "night-shift", 8)
    assert (log.user, log.status, log.simulated, log.block_size) == ("operator", "finished", False, 2)
    assert (log.parameters, earlier.parameters) == ({"ids": 6, "rate": 1e6}, {"process": ["p"]})
    assert (log.timeout, log.started_at, log.duration) == (60 * SECOND, clock.now(), timedelta(0))
    assert (log.messages_sent, log.backlog, log.return_code) == (3, 3, 1)
    assert log.messages_received >= 3
    assert (log.selected, log.recovered, log.skipped, log.pending, log.failed_again) == (6, 5, 1, 0, 0)
    assert connect().job_report(f" {log.id.upper()}") == report
    assert (report.codes[ids[0]], report.codes["nope"]) == (ReturnCode.OK, ReturnCode.SKIPPED)
    (resumed,) = (event for event in engine.history(ids[0]) if event.kind == "resumed")
    assert resumed.detail == {"user": "operator", "job": log.id}


def test_a_log_goes_after_fourteen_days_with_all_that_belongs_to_it(engine, clock, url):
    ids, _ = suspend(engine, 3)
    old = engine.resume(simulate=False, block_size=1).job_id
    clock.advance(timedelta(days=13))
    engine.start("p", idempotency_key="mine")
    young = engine.resume(ids).job_id
    engine.run_until_idle()
    assert [log.id for log in engine.jobs()] == [young, old]
    clock.advance(timedelta(days=1))
    engine.run_until_idle()
    assert [log.id for log in engine.jobs()] == [young]
    assert sql(url, "SELECT DISTINCT job_id FROM wakeful_job_blocks") == [(young,)]
    assert sql(url, "SELECT key FROM wakeful_receipts") == [("start\np\nmine",)]
    with pytest.raises(UnknownJob):
        engine.job_report(old)


def test_all_workers_take_blocks_of_a_job_that_nobody_waits_for(engine, connect, url):
    ids, _ = suspend(engine, 40)
    report = connect().resume(simulate=False, block_size=2, wait=False)
    assert (report.log.status, report.pending, report.return_code) == ("running", ids, 4)
    assert report.log.warnings == ["no live worker has the code for 'pay'"]
    assert len(sql(url, "SELECT * FROM wakeful_work WHERE queue = 'service:wakeful.resume.trigger'")) == 20
    gate, one, other = threading.Event(), connect(), connect()
    for worker in (one, other):
        worker.service("pay")(lambda call: gate.wait(30) and None)
    with one.running(), other.running():
        # Each takes eight at once.
        eventually(lambda: len(sql(url, "SELECT * FROM wakeful_job_blocks WHERE begun > 0")) == 16)
        gate.set()
        eventually(lambda: engine.job_report(report.job_id).log.status == "finished")
    assert engine.job_report(report.job_id).recovered == ids


def test_a_caller_can_join_a_running_job(engine):
    ids, paid = suspend(engine, 3)
    begun = engine.resume(simulate=False, wait=False)
    report = engine.resume(job=begun.job_id, simulate=False)
    assert (report.job_id, report.recovered, sorted(paid)) == (begun.job_id, ids, ids)


def test_a_caller_with_the_code_serves_blocks_that_a_worker_without_it_has_taken(engine, connect):
    ids, paid = suspend(engine, 200)
    with connect().running():
        assert engine.resume(simulate=False, block_size=1).recovered == sorted(paid) == ids


def test_a_worker_that_stops_hands_its_block_on_and_the_account_stays_true(engine, connect):
    (quick, stuck), _ = suspend(engine, 2)
    entered, gate, hasty = threading.Event(), threading.Event(), connect(grace=0)
    hasty.service("pay")(lambda call: None if call.instance_id == quick else entered.set() or (gate.wait(30) and None))
    job = engine.resume(simulate=False, wait=False).job_id
    with hasty.running():
        assert entered.wait(30)
        engine.wait(quick, 30)
    gate.set()
    engine.run_until_idle()
    assert engine.job_report(job).recovered == [quick, stuck]
    assert [kinds(engine, id).count("resumed") for id in (quick, stuck)] == [1, 1]


def test_two_jobs_over_one_failure_resume_it_once_even_if_it_fails_again(engine):
    (id,), _ = suspend(engine, 1)
    engine.service("pay", retries=0)(lambda call: 1 / 0)
    late = engine.resume(simulate=False, wait=False).job_id
    assert engine.resume(simulate=False).failed_again == [id]
    engine.run_until_idle()
    assert engine.job_report(late).reasons == {id: "something else has closed its incident, and it is active"}
    assert kinds(engine, id).count("resumed") == 1


def test_what_is_unanswered_at_the_time_limit_is_unknown_until_its_late_answer_comes(engine, clock):
    (quick, slow), _ = suspend(engine, 2)
    gate = threading.Event()
    engine.service("pay")(lambda call: None if call.instance_id == quick else gate.wait(30) and None)

    def let_time_pass(done, _):
        if done == 1:
            clock.advance(timedelta(minutes=11))

    with engine.running():
        report = engine.resume(simulate=False, block_size=1, on_progress=let_time_pass)
        gate.set()
        (unused,) = eventually(lambda: engine.job_report(report.job_id).unused)
    assert (report.recovered, report.pending, report.return_code) == ([quick], [slow], ReturnCode.UNKNOWN)
    assert report.reasons == {slow: "status unknown: no answer within the time limit"}
    assert (report.log.status, report.log.duration) == ("timed-out", timedelta(minutes=10))
    later = engine.job_report(report.job_id)
    assert (unused.instance_id, unused.code, later.recovered, later.return_code) == (slow, 0, [quick, slow], 0)
    assert [(log.recovered, log.pending, log.unanswered) for log in (report.log, later.log)] == [(1, 1, 1), (2, 0, 0)]
    assert engine.cancel_job(report.job_id).status == "timed-out"


def test_a_cancelled_job_resumes_no_more_and_can_be_run_again(engine):
    ids, paid = suspend(engine, 5)
    job = engine.resume(simulate=False, block_size=2, wait=False).job_id
    log = engine.cancel_job(job, user="operator")
    engine.run_until_idle()
    report = engine.job_report(job)
    assert (log.status, log.cancelled_by, log.messages_sent, log.pending, paid) == ("cancelled", "operator", 0, 5, [])
    assert (report.return_code, set(report.reasons.values())) == (ReturnCode.NOT_SENT, {"the job was cancelled"})
    again = engine.resume(job=job, simulate=False)
    assert (again.recovered, engine.cancel_job(again.job_id).status) == (ids, "finished")


def test_a_cancel_stops_a_block_that_is_under_way(engine):
    ids, paid = suspend(engine, 5)
    with engine.running():
        job = engine.resume(simulate=False, rate=0.005, wait=False)
        assert job.log.warnings == ["at this rate it takes 1,000 s, and the job collects for less"]
        eventually(lambda: paid)
        engine.cancel_job(job.job_id)
        eventually(lambda: engine.job_report(job.job_id).log.status == "cancelled")
    report = engine.job_report(job.job_id)
    assert (report.recovered, report.pending, report.return_code) == (ids[:1], ids[1:], 3)


def test_the_rate_holds_across_workers(engine, connect):
    ids, _ = suspend(engine, 60)
    times, one, other = [], connect(), connect()
    for worker in (one, other):
        worker.service("pay")(lambda call: times.append(time.time()))
    with one.running(), other.running():
        began = time.time()
        assert connect().resume(simulate=False, rate=100, block_size=3).recovered == ids
    # However slow the machine, no call comes before its turn.
    assert all(moment - began >= (position - 3) / 100 for position, moment in enumerate(sorted(times)))


def test_an_answer_that_fails_ten_times_goes_to_the_error_queue_which_the_job_reads(engine, clock, url, monkeypatch):
    ids, _ = suspend(engine, 2)
    answer, tries = Resumes.answer, []

    def flaky(*arguments):
        tries.append((clock.now(), sql(url, "SELECT queue FROM wakeful_work WHERE fence IS NOT NULL AND number > 1")))
        return answer(*arguments) if len(tries) > 10 else 1 / 0

    monkeypatch.setattr(Resumes, "answer", flaky)
    began, job = clock.now(), engine.resume(wait=False).job_id
    for _ in range(10):
        assert engine.job_report(job).pending == ids
        engine.run_until_idle()
        clock.advance(SECOND)
    assert [moment for moment, _ in tries[:10]] == [began + n * SECOND for n in range(10)]
    assert ("service:wakeful.resume.error",) in tries[10][1]
    assert (engine.job_report(job).would_resume, sql(url, "SELECT * FROM wakeful_work WHERE kind = 'bus'")) == (ids, [])


def test_one_items_error_does_not_stop_its_block(engine, url):
    (first, damaged, last), _ = suspend(engine, 3)
    sql(url, "UPDATE wakeful_instances SET state = ?, revision = revision + 1 WHERE id = ?", b"\xc1", damaged)
    report = engine.resume(simulate=False)
    assert (report.recovered, report.failed_again) == ([first, last], [damaged])


def test_a_try_that_outlasts_a_short_time_limit_is_answered_late_with_its_real_outcome(engine):
    (id,), _ = suspend(engine, 1)
    began, may_end = threading.Event(), threading.Event()

    @engine.service("pay")
    def pay(call):
        began.set()
        may_end.wait(60)

    with engine.running():
        job = engine.resume(simulate=False, timeout=0, wait=False).job_id
        assert began.wait(60)
        engine.clock.advance(SECOND)
        engine.resume()
        may_end.set()
        eventually(lambda: engine.job_report(job).unused or engine.job_report(job).recovered)
    assert [(each.instance_id, each.code) for each in engine.job_report(job).unused] == [(id, ReturnCode.OK)]


def test_a_block_that_fails_midway_says_so_and_ends_its_job(engine, monkeypatch):
    ids, _ = suspend(engine, 2)
    monkeypatch.setattr("wakeful.recovery.resume.batch.BlockRun._look", lambda *_: 1 / 0)
    report = engine.resume(simulate=False)
    assert (report.log.status, report.pending) == ("finished", ids)
    assert "its block has failed: ZeroDivisionError" in report.reasons[ids[0]]


def test_after_three_automatic_resumes_it_is_left_for_a_person(engine):
    (id,), _ = suspend(engine, 1)
    engine.service("pay", retries=0)(lambda call: {"n": 1 / (call.instance_id != id)})
    engine.start("p")
    engine.run_until_idle()

    def flags():
        return [incident.needs_person for incident in engine.instance(id).incidents]

    for flagged in (False, False, True):
        assert engine.resume(simulate=False, automatic=True, user="scheduler").failed_again == [id]
        assert flags() == [flagged]
    report = engine.resume(simulate=False, automatic=True)
    assert (report.skipped, engine.causes()[0].needing_person) == ([id], 1)
    assert "left for a person" in report.reasons[id]
    assert (engine.resume(simulate=False).failed_again, flags()) == ([id], [False])


def test_automatic_resumes_are_counted_for_each_step_and_not_for_each_item_of_a_loop(connect):
    engine, process = connect(max_automatic_resumes=2), Process("p")
    with process.for_each("item", "items", parallel=True):
        process.call("pay")
    engine.service("pay", retries=0)(lambda call: {"n": 1 / (call.variables["item"] == 0)})
    engine.deploy(process)
    id = engine.start("p", {"items": [0, 1, 2, 3]})
    engine.run_until_idle()
    engine.resume(simulate=False, automatic=True)
    assert [incident.needs_person for incident in engine.instance(id).incidents] == [False] * 3


def test_on_a_running_clock_short_backoffs_are_waited_for(url):
    with Engine(url) as engine:
        (id,), _ = suspend(engine, 1)
        engine.service("pay", retries=2, backoff=0.05)(lambda call: None if call.attempt == 3 else 1 / 0)
        assert engine.resume(simulate=False).recovered == [id]


def test_with_asyncio(engine):
    ids, _ = suspend(engine, 2)

    @engine.service("pay")
    async def pay(call):
        await asyncio.sleep(0)

    async def main():
        (cause,) = await engine.aio.causes()
        report = await engine.aio.resume(cause=cause.id, simulate=False)
        return (await engine.aio.job_report(report.job_id)).recovered, [
            log.recovered async for log in engine.aio.jobs()
        ]

    assert asyncio.run(main()) == (ids, [2])


def test_a_preview_is_run_with_its_rate_block_size_and_time_limit(engine):
    ids, _ = suspend(engine, 4)
    preview = engine.resume(rate=1e6, block_size=3, timeout=77)
    other = engine.resume(job=preview.job_id, rate=2e6, block_size=1).log
    assert (other.parameters["rate"], other.block_size, other.timeout) == (2e6, 1, 77 * SECOND)
    log = engine.resume(job=preview.job_id, simulate=False).log
    assert (log.parameters["rate"], log.block_size, log.timeout, log.recovered) == (1e6, 3, 77 * SECOND, len(ids))


def test_a_preview_is_run_within_its_filters(engine):
    def pay(call):
        raise OSError(call.variables["item"])

    engine.service("pay", retries=0)(pay)
    process = Process("p")
    with process.for_each("item", "items", parallel=True):
        process.call("pay")
    engine.deploy(process)
    id = engine.start("p", {"items": ["down", "stolen card"]})
    engine.run_until_idle()
    engine.service("pay")(lambda call: None)
    again = engine.resume(job=engine.resume(cause="down").job_id)
    assert engine.resume(job=again.job_id, simulate=False).recovered == [id]
    assert [each.message for each in engine.instance(id).incidents] == ["stolen card"]


def test_a_short_time_limit_does_not_cut_a_preview_short(engine):
    ids, _ = suspend(engine, 3)
    assert engine.resume(timeout=0.001).would_resume == ids


def test_a_report_as_a_dictionary_is_json(engine):
    ids, _ = suspend(engine, 1)
    assert json.loads(json.dumps(asdict(engine.resume())))["would_resume"] == ids


def test_a_call_that_something_else_ends_is_not_recovered(engine):
    (id,), _ = suspend(engine, 1)

    @engine.service("pay", retries=0)
    def pay(call):
        engine.skip(id)
        raise OSError("still down")

    report = engine.resume(simulate=False)
    assert (report.skipped, report.recovered) == ([id], [])
    assert "before its call had answered" in report.reasons[id]


def test_a_service_can_resume(engine):
    ids, _ = suspend(engine, 3)
    engine.service("mend")(lambda call: {"mended": engine.resume(simulate=False, timeout=3600).recovered})
    process = Process("mender")
    process.call("mend")
    engine.deploy(process)
    mender = engine.start("mender")
    engine.run_until_idle()
    assert engine.instance(mender).variables == {"mended": ids}


def test_a_caller_whose_worker_stops_returns_and_leaves_the_job_to_the_next(engine):
    ids, _ = suspend(engine, 3)
    with ExitStack() as worker:
        worker.enter_context(engine.running())
        report = engine.resume(simulate=False, rate=0.01, timeout=3600, on_start=lambda log: worker.close())
    assert (report.log.status, report.selected) == ("running", ids)


def test_run_until_idle_does_not_wait_for_the_backoff_of_a_job(url):
    with Engine(url) as engine:
        (id,), _ = suspend(engine, 1)
        engine.service("pay", retries=1, backoff=14)(lambda call: 1 / 0)
        job = engine.resume(simulate=False, wait=False).job_id
        engine.run_until_idle()
        assert engine.job_report(job).reasons == {id: "a try failed, and the next is in backoff"}


def test_a_slow_job_leaves_room_for_another(url):
    with Engine(url) as engine:
        ids, _ = suspend(engine, 30)
        with engine.running():
            slow = engine.resume(ids[1:], simulate=False, block_size=1, rate=0.01, wait=False)
            assert engine.resume(ids[0], simulate=False, timeout=20).recovered == ids[:1]
            engine.cancel_job(slow.job_id)


def test_an_answer_that_comes_late_twice_is_listed_once(engine, clock):
    (id,), _ = suspend(engine, 1)
    job = engine.resume(simulate=False, wait=False).job_id
    clock.advance(timedelta(minutes=11))
    internals(engine).resumes._consumers._answer(job, 0, [Result(id, ReturnCode.UNKNOWN, "stopped")])
    engine.run_until_idle()
    assert [(each.instance_id, each.code) for each in engine.job_report(job).unused] == [(id, ReturnCode.OK)]
