"""The span of each try, with the real SDK."""

import pytest
from opentelemetry import trace
from support import calling, only_on
from telemetry.support import PARENT, SPAN_ID, TRACE_ID, ids, within

from wakeful import Fault

pytestmark = only_on("sqlite")


@pytest.mark.parametrize("is_async", [False, True])
def test_each_try_is_a_child_of_the_start(engine, exporter, is_async):
    tokens = []

    def pay(call):
        tokens.append(call.reply_token)
        with trace.get_tracer("shop").start_as_current_span("query"):
            pass
        if call.attempt == 1:
            raise ConnectionError(f"{call.variables} for {call.reply_token}")

    async def pay_async(call):
        pay(call)

    engine.service("pay", backoff=0)(pay_async if is_async else pay)
    engine.deploy(calling("pay"))
    with within():
        id = engine.start("p", {"card": "visa-gold"})
    engine.run_until_idle()
    inner, failed, _, passed = spans = exporter.get_finished_spans()
    assert [ids(span.parent) for span in (failed, passed)] == [(TRACE_ID, SPAN_ID)] * 2
    assert (inner.name, inner.parent.span_id, failed.name) == ("query", failed.context.span_id, "pay")
    place = {"wakeful.process": "p", "wakeful.instance": id, "wakeful.element": "pay", "wakeful.service": "pay"}
    assert dict(failed.attributes) == place | {"wakeful.attempt": 1, "error.type": "ConnectionError"}
    assert dict(passed.attributes) == place | {"wakeful.attempt": 2}
    assert [span.status.status_code.name for span in (failed, passed)] == ["ERROR", "UNSET"]
    recorded = "".join(span.to_json() for span in spans)
    assert tokens[0] not in recorded and "visa-gold" not in recorded


def test_with_no_context_each_try_begins_a_trace(engine, exporter):
    @engine.service("pay")
    def pay(call):
        raise Fault("DECLINED", "the card of Ann")

    engine.deploy(calling("pay"))
    engine.start("p")
    engine.run_until_idle()
    (span,) = exporter.get_finished_spans()
    assert (span.parent, span.attributes["error.type"], span.status.description) == (None, "DECLINED", "DECLINED")


def test_a_start_that_was_not_sampled_records_nothing(engine, exporter):
    engine.service("pay")(lambda call: None)
    engine.deploy(calling("pay"))
    with within(PARENT[:-1] + "0"):
        id = engine.start("p")
    engine.run_until_idle()
    assert (engine.instance(id).status, exporter.get_finished_spans()) == ("completed", ())
