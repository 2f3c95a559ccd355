"""A backup, made as docs/backup.md says, after which the world has moved on."""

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
