"""A try that has lost its lease can end in the same batch as the try that holds it now."""

from types import SimpleNamespace

from support import calling, internals, sql


def test_the_later_try_counts_and_does_not_wait_out_its_lease(engine, url):
    tries, submitted = [], []

    @engine.service("pay")
    def pay(call):
        tries.append(call)
        if len(tries) == 1:
            sql(url, "UPDATE wakeful_work SET fence = NULL, lease_until = NULL")
            worker.poller.poll(None)
        return {"receipt": len(tries)}

    engine.deploy(calling("pay"))
    executor = SimpleNamespace(submit=lambda queue, work: submitted.append((queue, work)))
    worker = internals(engine).new_worker(executor)
    id = engine.start("p")
    for _ in range(2):
        queue, work = submitted.pop()
        queue.run(work, queue.service)
    for _ in range(3):
        internals(engine).group_commit.run_round()
    assert (engine.instance(id).status, engine.instance(id).variables) == ("completed", {"receipt": 2})
