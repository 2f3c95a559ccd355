"""The return code and the log of a job's run."""

import logging
from datetime import timedelta

import pytest
from support import calling, only_on

from wakeful import InvalidArgument, Registry, UnknownJob


def said(engine, id):
    return [(line.level, line.text) for line in engine.run_log(id).lines]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_job_has_a_log_and_a_return_code(engine, live_through, is_async):
    def tidy(log: logging.Logger, days: int = 30):
        log.debug("too fine")
        log.warning("%d carts are locked", days)
        return {"return_code": 4}

    async def tidy_async(log: logging.Logger, days: int = 30):
        return tidy(log, days)

    registry = Registry()
    registry.job("tidy")(tidy_async if is_async else tidy)
    engine.include(registry)
    engine.schedule("s", "tidy", every=60, variables={"days": 7})
    live_through(timedelta(minutes=1))
    (run,) = engine.schedule_runs("s")
    assert (run.outcome, run.return_code, run.job_id, run.simulated) == ("completed", 4, run.instance_id, False)
    log = engine.run_log(run.job_id)
    assert (log.job, log.return_code, log.schedule, log.parameters) == ("tidy", 4, "s", {"days": 7})
    assert said(engine, log.id) == [("info", "started"), ("warning", "7 carts are locked"), ("info", "completed")]


def test_a_failed_run_keeps_its_lines_and_has_the_code_8_until_it_is_resumed(engine):
    answers = [ValueError("no space"), 12]

    @engine.job(retries=0)
    def export(log: logging.Logger, call):
        log.info("answer to %s", call.reply_token)
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    id = engine.run_job(export)
    assert engine.run_log(id).return_code is None
    engine.run_until_idle()
    (wait,) = engine.instance(id).waits
    _, (_, line), failure = said(engine, id)
    assert (engine.run_log(id).return_code, line.startswith("answer to"), wait.reply_token in line) == (8, True, False)
    assert failure == ("error", "it has failed, and waits to be resumed: ValueError: no space")
    engine.resume(id, simulate=False, user="ann")
    assert (engine.run_log(id).return_code, said(engine, id)[3]) == (0, ("info", "resumed by ann"))


@only_on("sqlite")
def test_the_lines_of_a_try_are_limited(engine, monkeypatch):
    monkeypatch.setattr("wakeful.runtime.worker.job_runs.MAX_LINES", 3)

    @engine.job
    def chatter(log: logging.Logger):
        for _ in range(9):
            log.info("x" * 5_000)

    id = engine.run_job(chatter)
    engine.run_until_idle()
    _, *lines, last, _ = said(engine, id)
    assert (lines, last[1]) == ([("info", "x" * 2_000)] * 3, "the lines after the first 3 are only in the worker's log")


@pytest.mark.parametrize(("variables", "code"), [({}, 0), ({"Simulate": "false"}, 2)])
def test_a_scheduled_resume_shows_its_code_its_log_and_whether_it_only_previewed(engine, live_through, variables, code):
    engine.service("pay", retries=0)(lambda call: 1 / 0)
    engine.deploy(calling("pay"))
    engine.start("p")
    engine.schedule("s", "resume", every=60, variables=variables)
    live_through(timedelta(minutes=1))
    (run,), (log,) = engine.schedule_runs("s"), engine.jobs()
    assert (run.return_code, run.job_id, run.simulated) == (code, log.id, not variables)
    assert log.id in said(engine, run.instance_id)[1][1]


@only_on("sqlite")
def test_what_is_no_run_of_a_job_has_no_log_and_no_code(engine, slots):
    engine.schedule("s", "p", every=60)
    run = engine.run_schedule_now("s")
    assert (run.return_code, run.job_id) == (None, None)
    for id in (run.instance_id, "x"):
        with pytest.raises(UnknownJob, match="run of a job"):
            engine.run_log(id)


@only_on("sqlite")
@pytest.mark.parametrize("parameters", [{"BlockSize": 0}, {"Rate": 0}, {"MaximumWaitingTime": -1}])
def test_the_resume_jobs_limits_are_checked_when_it_is_declared(engine, parameters):
    with pytest.raises(InvalidArgument, match="greater than or equal"):
        engine.schedule("s", "resume", every=60, variables=parameters)
