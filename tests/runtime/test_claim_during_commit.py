"""The worker's thread can claim a call between another thread's commit and the worker's hearing of it."""

from datetime import timedelta
from types import SimpleNamespace

from support import calling, internals, sql

from wakeful import Retry


def test_a_call_that_is_claimed_as_soon_as_it_is_due_again_does_not_wait_out_its_lease(engine, url, monkeypatch):
    @engine.service("pay")
    def pay(call):
        if call.attempt == 1:
            raise Retry(after=timedelta(0))

    def run_submitted():
        while submitted:
            queue, work = submitted.pop()
            queue.run(work, queue.service)

    def commit_and_claim(*arguments):
        conflicts = commit(*arguments)
        worker.poller.poll(None)
        return conflicts

    engine.deploy(calling("pay"))
    submitted, environment, group_commit = [], internals(engine).environment, internals(engine).group_commit
    executor = SimpleNamespace(submit=lambda queue, work: submitted.append((queue, work)))
    worker, commit = internals(engine).new_worker(executor), environment.store.commit
    id = engine.start("p")
    run_submitted()
    with monkeypatch.context() as patch:
        patch.setattr(environment.store, "commit", commit_and_claim)
        group_commit.run_round()
    assert len(submitted) == 1
    for _ in range(2):
        worker.look_now()
        run_submitted()
        worker.tick()
    assert (engine.instance(id).status, sql(url, "SELECT * FROM wakeful_work")) == ("completed", [])
