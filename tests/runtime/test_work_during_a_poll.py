"""Work that comes just after the database has answered a worker's poll does not wait for the next poll."""

import pytest
from support import calling, internals, kinds, threadless_worker


@pytest.fixture
def engine(connect):
    engine = connect(poll=3_600, lease=30_000)
    engine.service("pay")(lambda call: None)
    engine.deploy(calling("pay"))
    return engine


def once_after(monkeypatch, store, name, action):
    ask = getattr(store, name)

    def ask_and_act(*arguments):
        monkeypatch.setattr(store, name, ask)
        answer = ask(*arguments)
        action()
        return answer

    monkeypatch.setattr(store, name, ask_and_act)


def test_a_notification_is_not_forgotten(engine, connect, monkeypatch):
    worker, other = threadless_worker(engine), connect()
    once_after(monkeypatch, internals(engine).store.work, "poll", lambda: (other.start("p"), worker.look_now()))
    for _ in range(3):
        worker.tick()
    assert [each.status for each in other.instances()] == ["completed"]


@pytest.mark.parametrize("question", ["poll", "claim"])
def test_work_that_the_program_itself_leaves_is_not_forgotten(engine, connect, monkeypatch, question):
    worker, ids = threadless_worker(engine), []
    if question == "claim":
        connect().start("p")

    def start_and_leave_the_call():
        with monkeypatch.context() as patch:
            patch.setattr(worker.poller, "reserve", lambda changes: None)
            ids.append(engine.start("p"))

    once_after(monkeypatch, internals(engine).store.work, question, start_and_leave_the_call)
    for _ in range(3):
        worker.tick()
    internals(engine).group_commit.run_round()
    assert "replied" in kinds(engine, ids[0])
