"""A refusal throws its draft away, and the inputs before it may take another way when they are applied again."""

from contextlib import closing
from itertools import count

import pytest
from engine.models import message, process
from support import kinds, own_connection, sql

from wakeful import InstanceEnded, Process, UnreadableState


def answered_in_a_transaction(engine, url, failing_run, then=lambda id, connection: None):
    """The reply is stored, and would end the instance unless the handler fails."""
    runs, tokens = count(1), []
    engine.handler("fickle")(lambda ctx: 1 / (next(runs) != failing_run) and None)
    engine.service("ask")(lambda call: tokens.append(call.reply_token) or call.later())
    model = Process("p")
    model.call("ask")
    model.run("fickle")
    engine.deploy(model)
    id = engine.start("p")
    engine.run_until_idle()
    with closing(own_connection(url)) as connection:
        engine.reply(tokens[0], {}, connection=connection)
        then(id, connection)
        connection.commit()
    return id


def test_a_caller_is_not_told_of_an_end_that_was_never_stored(engine, url):
    id = answered_in_a_transaction(engine, url, failing_run=2)
    engine.cancel(id)
    assert (engine.instance(id).status, kinds(engine, id)[-2:]) == ("cancelled", ["incident", "cancelled"])


def test_a_stored_input_is_not_dropped_for_an_end_that_was_never_stored(engine, url):
    id = answered_in_a_transaction(engine, url, 2, lambda id, connection: engine.cancel(id, connection=connection))
    engine.run_until_idle()
    assert (engine.instance(id).status, "stale" in kinds(engine, id)) == ("cancelled", False)


def test_a_caller_is_told_of_an_end_that_is_stored(engine, url):
    id = answered_in_a_transaction(engine, url, failing_run=None)
    with pytest.raises(InstanceEnded):
        engine.cancel(id)
    assert engine.instance(id).status == "completed"


def test_a_stored_message_for_a_damaged_model_fails_no_other_input(engine, connect, url):
    engine.deploy(process("", name="bad", start=message("A")), process("", name="good"))
    with closing(own_connection(url)) as connection:
        engine.publish("A", key="k", connection=connection)
        connection.commit()
    sql(url, "UPDATE wakeful_definitions SET model = ? WHERE name = 'bad'", b"\xc1")
    fresh = connect()
    fresh.run_until_idle()
    assert [(each.status, "UnreadableState" in each.reason) for each in fresh.messages()] == [("refused", True)]
    assert fresh.instance(fresh.start("good")).status == "completed"
    with pytest.raises(UnreadableState):
        fresh.publish("A", key="k")
