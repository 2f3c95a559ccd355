"""Spans, which are recorded only if the application has set up an SDK."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

from opentelemetry import trace as api
from opentelemetry.context import get_current
from opentelemetry.trace import Span, SpanKind, StatusCode

from wakeful.telemetry.contexts import Trace, continuing

_tracer = api.get_tracer("wakeful")


def is_idle() -> bool:
    """There is no SDK to record a span, and no context to hide."""
    # The public question reads the environment each time, at ten times the cost. Should this name go, we are only slow.
    return getattr(api, "_TRACER_PROVIDER", True) is None and not get_current()


@contextmanager
def child_span(parent: Trace | None, name: str, kind: SpanKind, attributes: Mapping[str, str | int]) -> Iterator[Span]:
    """It records no exception by itself, as the text of one may quote variables or a reply token."""
    with continuing(parent):
        span = _tracer.start_span(name, kind=kind, attributes=attributes)
        # With no SDK, older releases of the API give an invalid span, which would hide the parent.
        is_valid = span.get_span_context().is_valid
        quiet = {"record_exception": False, "set_status_on_exception": False}
        with api.use_span(span, end_on_exit=True, **quiet) if is_valid else nullcontext():
            yield span


def mark_failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, kind)
