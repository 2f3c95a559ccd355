import threading
from copy import copy

import pytest
from support import calling, eventually, sql

from wakeful import Fault, InvalidArgument, Process, UnknownJob


class Payment:
    def __init__(self, engine, retries=0):
        self.error = ConnectionError("down")
        self.calls, self.reserved, self.shipped = [], [], []
        engine.service("reserve")(self.reserved.append)
        engine.service("pay", retries=retries, backoff=0)(self.pay)
        engine.service("ship")(self.shipped.append)
        engine.deploy(calling("reserve", "pay", "ship"))

    def pay(self, call):
        self.calls.append(call)
        if self.error or call.variables.get("cursed"):
            raise copy(self.error) or ValueError("cursed")
        return call.later() if call.variables.get("slow") else None


def suspend(engine, *variables):
    ids = engine.start_many("p", variables)
    engine.run_until_idle()
    return ids


def test_the_default_is_a_simulation_that_changes_nothing(engine):
    payment = Payment(engine)
    ids = suspend(engine, {}, {})
    payment.error = None
    before = [engine.history(id) for id in ids]
    preview = engine.resume()
    engine.run_until_idle()
    assert (preview.simulated, preview.selected, preview.would_resume) == (True, ids, ids)
    assert (preview.recovered, preview.return_code) == ([], 0)
    assert [engine.history(id) for id in ids] == before


def test_resume_continues_in_place_with_fresh_tries_and_the_same_key(engine):
    payment = Payment(engine, retries=2)
    (id,) = suspend(engine, {})
    report = engine.resume([id], simulate=False)
    assert (report.failed_again, report.return_code, report.reasons[id]) == ([id], 2, "ConnectionError: down")
    payment.error = None
    assert engine.resume([id], simulate=False).recovered == [id]
    assert [call.attempt for call in payment.calls] == [1, 2, 3, 1, 2, 3, 1]
    assert len({(call.idempotency_key, call.reply_token) for call in payment.calls}) == 1
    assert (len(payment.reserved), len(payment.shipped), engine.instance(id).status) == (1, 1, "completed")


def test_after_a_fault_it_is_a_new_visit(engine):
    payment = Payment(engine)
    payment.error = Fault("DECLINED")
    (id,) = suspend(engine, {})
    assert engine.resume(simulate=False).failed_again == [id]
    payment.error = None
    assert engine.resume(simulate=False).recovered == [id]
    assert len({call.idempotency_key for call in payment.calls}) == 3
    assert engine.reply(payment.calls[0].reply_token) == "duplicate"


@pytest.mark.parametrize("in_background", [False, True])
def test_the_account_is_true_and_adds_up(engine, in_background):
    payment = Payment(engine)
    good, cursed, slow, cancelled = suspend(engine, {}, {"cursed": True}, {"slow": True}, {})
    engine.cancel(cancelled)
    payment.error = None
    pasted, progress = f" {good.upper()},{cursed}\r\n{slow} {cancelled}; {good} nonsense", []

    def resume():
        return engine.resume(pasted, simulate=False, on_progress=lambda *counts: progress.append(counts))

    if in_background:
        with engine.running():
            report = resume()
    else:
        report = resume()
    assert report.selected == [good, cursed, slow, cancelled, "nonsense"]
    assert (report.recovered, report.failed_again, report.pending) == ([good], [cursed], [slow])
    assert report.skipped == [cancelled, "nonsense"]
    assert "cancelled" in report.reasons[cancelled]
    assert "no such instance" in report.reasons["nonsense"]
    assert (report.return_code, progress[-1]) == (4, (5, 5))


def test_a_try_in_backoff_is_pending(engine):
    engine.service("pay", retries=0)(lambda call: 1 / 0)
    engine.deploy(calling("pay"))
    ids = suspend(engine, {})
    engine.service("pay", retries=1)(lambda call: 1 / 0)
    assert engine.resume(simulate=False).pending == ids


@pytest.mark.parametrize("nothing", [[], "", " , ", iter(())])
def test_an_empty_list_selects_nothing(engine, nothing):
    Payment(engine)
    suspend(engine, {})
    assert engine.resume(nothing, simulate=False).selected == []


def test_running_a_preview_touches_only_what_it_showed(engine, connect):
    payment = Payment(engine)
    shown = suspend(engine, {})
    preview = connect().resume()
    (later,) = suspend(engine, {})
    unrelated = engine.start("p")
    payment.error = None
    assert engine.resume(job=preview.job_id, simulate=False).recovered == shown
    assert (engine.instance(later).status, engine.instance(unrelated).waits[0].element) == ("suspended", "reserve")
    with pytest.raises(UnknownJob):
        engine.resume(job="0" * 26)
    with pytest.raises(InvalidArgument):
        engine.resume(shown, job=preview.job_id)


def test_a_client_without_the_code_says_pending_or_follows_a_worker(engine, connect):
    payment = Payment(engine)
    first, second = suspend(engine, {}, {})
    payment.error = None
    report = connect().resume([first], simulate=False)
    assert (report.pending, report.reasons[first]) == ([first], "waits for a worker that has its code")
    with engine.running():
        assert connect().resume([second], simulate=False).recovered == [second]
        eventually(lambda: engine.count(status="completed") == 2)


def test_overlapping_resumes_call_each_service_once(engine, connect, url):
    payment = Payment(engine)
    ids = suspend(engine, *[{}] * 1_200)
    payment.error = None
    payment.calls.clear()
    reports = []
    others = [connect() for _ in range(3)]
    threads = [threading.Thread(target=lambda e=e: reports.append(e.resume(ids, simulate=False))) for e in others]
    for other, thread in zip(others, threads, strict=True):
        other.include(engine)
        thread.start()
    for thread in threads:
        thread.join()
    engine.run_until_idle()
    assert sorted(call.instance_id for call in payment.calls) == ids
    assert sorted(id for report in reports for id in report.recovered) == ids
    assert sql(url, "SELECT * FROM wakeful_incidents") == []


def test_progress_is_told_while_other_calls_are_still_running(engine):
    Payment(engine)
    quick, slow = suspend(engine, {}, {})
    told = threading.Event()
    engine.service("pay", retries=0)(lambda call: None if call.instance_id == quick or told.wait(30) else 1 / 0)
    report = engine.resume(simulate=False, on_progress=lambda done, of: (done, of) == (1, 2) and told.set())
    assert report.recovered == [quick, slow]


def test_an_exception_object_that_is_raised_for_every_call_keeps_a_short_traceback(engine):
    error = Payment(engine).error

    @engine.service("pay", retries=0)
    def pay(call):
        raise error

    last = suspend(engine, *[{}] * 100)[-1]
    assert 0 < engine.instance(last).incidents[0].traceback.count('File "') <= 40


def test_an_endless_loop_fails_again(connect):
    engine, process = connect(loop_limit=100), Process("p")
    with process.loop("true"):
        process.set("x", 1)
        process.set("y", 2)
    engine.deploy(process)
    ids = suspend(engine, {})
    assert engine.resume(simulate=False).failed_again == ids


def test_a_recovered_instance_that_fails_further_on_is_pointed_out(engine):
    payment = Payment(engine)
    (id,) = suspend(engine, {})
    payment.error = None
    engine.service("ship", retries=0)(lambda call: 1 / 0)
    report = engine.resume(simulate=False)
    assert (report.recovered, report.reasons[id].partition(":")[0]) == ([id], "it went on, and then failed at 'ship'")


@pytest.mark.parametrize("arguments", [{"simulate": ""}, {"simulate": None}, {"ids": 123}])
def test_a_doubtful_argument_resumes_nothing(engine, arguments):
    with pytest.raises(InvalidArgument):
        engine.resume(**arguments)
