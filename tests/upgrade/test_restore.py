"""A backup, made as docs/operate/backup.md says, after which the world has moved on."""

from datetime import timedelta

import pytest
from support import only_on, sql, token_of

from wakeful import Engine, Process, UnknownToken


@only_on("sqlite")
def test_the_answer_to_a_call_made_since_does_not_end_another_that_has_its_number(engine, url, clock, tmp_path):
    process = Process("p")
    with process.call("check").on_timeout(timedelta(hours=1)):
        process.call("refund")
        process.end("refunded")
    process.call("charge")
    engine.deploy(process)
    id = engine.start("p")
    sql(url, "VACUUM INTO ?", str(tmp_path / "backup.db"))
    engine.reply(token_of(engine, id))
    (charge,) = engine.instance(id).waits
    clock.advance(timedelta(hours=2))
    with Engine(f"sqlite:///{tmp_path}/backup.db", clock) as restored:
        restored.run_until_idle()
        (refund,) = restored.instance(id).waits
        assert (refund.element, refund.id) == ("refund", charge.id)
        for answer in (restored.reply, lambda token: restored.fault(token, "Declined")):
            with pytest.raises(UnknownToken):
                answer(charge.reply_token)
        assert restored.reply(refund.reply_token) == "applied"


@only_on("sqlite")
def test_the_answer_for_one_run_of_a_loop_does_not_end_another(engine, url, clock, tmp_path):
    def payment(program, run):
        program.reply(program.instance(id).waits[run].reply_token)
        return next(wait for wait in program.instance(id).waits if wait.element == "pay")

    process = Process("p")
    with process.for_each("item", "items", parallel=True):
        process.call("check")
        process.call("pay")
    engine.deploy(process)
    id = engine.start("p", {"items": [1, 2]})
    for name in ("same", "other"):
        sql(url, "VACUUM INTO ?", str(tmp_path / name))
    lost = payment(engine, 0)
    with Engine(f"sqlite:///{tmp_path}/same", clock) as restored:
        payment(restored, 0)
        assert restored.reply(lost.reply_token) == "applied"
    with Engine(f"sqlite:///{tmp_path}/other", clock) as restored:
        other = payment(restored, 1)
        assert other.id == lost.id
        with pytest.raises(UnknownToken):
            restored.reply(lost.reply_token)
        assert restored.reply(other.reply_token) == "applied"


@only_on("sqlite")
@pytest.mark.parametrize("how", ["call", "notify"])
@pytest.mark.parametrize("in_loop", [False, True])
def test_a_key_goes_again_to_the_same_call_and_to_no_other(engine, url, clock, tmp_path, how, in_loop):
    def add_steps(name):
        process.call(f"check-{name}")
        getattr(process, how)("pay", id=f"pay-{name}")

    def first_payment(url, branch):
        with Engine(url, clock) as program:
            calls = []
            program.service("pay")(calls.append)
            program.reply(program.instance(id).waits[branch].reply_token)
            program.run_until_idle()
            return calls[0]

    process = Process("p")
    if in_loop:
        with process.for_each("item", "items", parallel=True):
            add_steps("a")
    else:
        with process.parallel():
            for name in "ab":
                with process.branch():
                    add_steps(name)
    engine.deploy(process)
    id = engine.start("p", {"items": [1, 2]})
    for name in ("same", "other"):
        sql(url, "VACUUM INTO ?", str(tmp_path / name))
    lost = first_payment(url, 0)
    same, other = first_payment(f"sqlite:///{tmp_path}/same", 0), first_payment(f"sqlite:///{tmp_path}/other", 1)
    assert lost.visit == other.visit
    assert lost.idempotency_key == same.idempotency_key != other.idempotency_key
