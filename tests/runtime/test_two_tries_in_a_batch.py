"""A try that has lost its lease can end in the same batch as the try that holds it now."""

from types import SimpleNamespace

from support import calling, sql

from wakeful.runtime.worker.worker import Worker


def test_the_later_try_counts_and_does_not_wait_out_its_lease(engine, url):
    tries, submitted, environment = [], [], engine._environment

    @engine.service("pay")
    def pay(call):
        tries.append(call)
        if len(tries) == 1:
            sql(url, "UPDATE wakeful_work SET fence = NULL, lease_until = NULL")
            worker._poll(None)
        return {"receipt": len(tries)}

    engine.deploy(calling("pay"))
    executor = SimpleNamespace(submit=lambda lane, job: submitted.append((lane, job)))
    worker = Worker(environment, engine._host.stepper, executor, engine._host.resumer)
    id = engine.start("p")
    for _ in range(2):
        lane, job = submitted.pop()
        lane.run(job, lane.service)
    for _ in range(3):
        engine._host.stepper.step()
    assert (engine.instance(id).status, engine.instance(id).variables) == ("completed", {"receipt": 2})
