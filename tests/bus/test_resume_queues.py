"""A resume job whose queues are on RabbitMQ."""

from datetime import timedelta

import pytest
from servers import free_port
from support import calling, eventually, kinds

from wakeful import Engine, InvalidSetting, ReturnCode

TRIGGER, RESPONSE, ERROR = (f"wakeful.resume.{name}" for name in ("trigger", "response", "error"))


@pytest.fixture
def routed(connect, queues):
    routes = {name: f"queue:{queues[name]}" for name in (TRIGGER, RESPONSE, ERROR)}
    return lambda **more: connect(routes=routes | more, **queues.settings)


@pytest.fixture
def ids(engine):
    engine.service("pay", retries=0)(lambda call: 1 / 0)
    engine.deploy(calling("pay"))
    ids = engine.start_many("p", [{}] * 5)
    engine.run_until_idle()
    engine.service("pay")(lambda call: None)
    return ids


@pytest.mark.parametrize("who", ["caller", "worker"])
def test_blocks_and_answers_go_through_the_broker(engine, ids, routed, queues, who):
    caller, worker = routed(), routed()
    {"caller": caller, "worker": worker}[who].include(engine)
    with worker.running() if who == "worker" else caller:
        preview = caller.resume(block_size=2)
        report = caller.resume(job=preview.job_id, simulate=False, block_size=2)
    assert (preview.would_resume, report.recovered, report.log.messages_sent) == (ids, ids, 3)
    assert [queues.size(name) for name in (TRIGGER, RESPONSE, "dead")] == [0, 0, 0]


def test_a_trigger_carries_the_jobs_id_and_its_repeat_does_nothing(engine, ids, routed, queues):
    worker = routed()
    worker.include(engine)
    job = worker.resume(simulate=False, wait=False).job_id
    worker.run_until_idle()
    trigger = queues.take(TRIGGER)
    assert trigger == {"message_id": f"{job}-0-1", "service": TRIGGER, "correlation_id": job, "body": {"block": 0}}
    for _ in range(3):
        queues.put(TRIGGER, trigger)
    with worker.running():
        eventually(lambda: engine.job_report(job).log.status == "finished")
    assert (engine.job_report(job).recovered, engine.job_report(job).unused) == (ids, [])
    assert {kinds(engine, id).count("resumed") for id in ids} == {1}


def test_answers_that_match_no_item_are_unused_and_nonsense_is_dead_lettered(engine, ids, routed, queues):
    job = engine.resume(ids[:1], simulate=False, wait=False).job_id
    stray = {"block": 0, "results": [{"id": ids[1], "code": 2, "reason": "whose?"}]}
    queues.put(ERROR, {"message_id": "m", "correlation_id": job, "body": stray})
    queues.put(RESPONSE, {"message_id": "n", "correlation_id": job, "body": {"block": 0, "results": [{"code": 9}]}})
    worker = routed()
    worker.include(engine)
    with worker.running():
        assert "no response of a resume job" in queues.dead_reason()
        queues.put(TRIGGER, {"message_id": "o", "correlation_id": "nope", "body": {"block": 0}})
        assert queues.dead_reason() == "there is no job 'nope'"
        (unused,) = eventually(lambda: engine.job_report(job).recovered and engine.job_report(job).unused)
    assert (unused.instance_id, unused.code, unused.reason, engine.job_report(job).return_code) == (
        ids[1],
        2,
        "whose?",
        0,
    )


def test_a_block_that_cannot_be_sent_fails_its_items_with_the_reason(engine, ids, connect):
    away = connect(amqp=f"amqp://127.0.0.1:{free_port()}/", routes={TRIGGER: {"queue": "t", "timeout": 0.2}})
    report = away.resume(simulate=False, block_size=2)
    assert (report.pending, report.return_code, report.log.messages_sent) == (ids, ReturnCode.NOT_SENT, 0)
    assert report.reasons[ids[0]].startswith("its block could not be sent: DeliveryError: cannot connect")
    assert engine.count(status="suspended") == 5


def test_an_answer_that_the_broker_refuses_reaches_the_job_by_the_error_queue(engine, ids, connect, queues, clock):
    full = queues.declare("full", **{"x-max-length": 0, "x-overflow": "reject-publish"})
    worker = connect(routes={RESPONSE: f"queue:{full}", ERROR: f"queue:{queues[ERROR]}"}, **queues.settings)
    job = worker.resume(wait=False).job_id
    for _ in range(10):
        assert queues.size(ERROR) == 0
        worker.run_until_idle()
        clock.advance(timedelta(seconds=1))
    assert queues.size(ERROR) == 1
    with worker.running():
        eventually(lambda: engine.job_report(job).would_resume == ids)


@pytest.mark.parametrize("routes", [{TRIGGER: "http://127.0.0.1/x"}, {TRIGGER: "queue:q", RESPONSE: "queue:q"}])
def test_a_route_that_cannot_work_is_refused(routes):
    with pytest.raises(InvalidSetting, match="own queues"):
        Engine(routes=routes, amqp="amqp://127.0.0.1/")
