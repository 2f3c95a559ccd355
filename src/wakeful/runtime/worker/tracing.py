"""The span around a try."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry.trace import SpanKind

from wakeful.errors import Fault
from wakeful.runtime.base.call import Call
from wakeful.telemetry.redaction import hidden
from wakeful.telemetry.spans import child_span, mark_failed

MAX_ATTRIBUTE = 200


@contextmanager
def span_of_try(call: Call) -> Iterator[None]:
    names = {"process": call.process, "instance": call.instance_id, "element": call.element, "service": call.service}
    attributes: dict[str, str | int] = {f"wakeful.{name}": _fit(text) for name, text in names.items() if text}
    attributes["wakeful.attempt"] = call.attempt
    kind = SpanKind.CONSUMER if call.message_id else SpanKind.INTERNAL
    with child_span(call.trace, _fit(call.service), kind, attributes) as span:
        try:
            yield
        except BaseException as error:
            mark_failed(span, _fit(error.code if isinstance(error, Fault) else type(error).__name__))
            raise


def _fit(text: str) -> str:
    """On a service host, all of these come from a message."""
    return hidden(text)[:MAX_ATTRIBUTE]
