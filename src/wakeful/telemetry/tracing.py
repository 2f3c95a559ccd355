"""A W3C trace context as it is stored and sent, without baggage, and spans, which only an application's SDK records."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

from opentelemetry import trace as api
from opentelemetry.context import Context, attach, detach, get_current
from opentelemetry.trace import Span, SpanKind, StatusCode, format_trace_id, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

Trace = str
"""A traceparent, and after a space any tracestate."""

HEADERS = PARENT, STATE = "traceparent", "tracestate"
MAX_STATE = 512
"""What the standard asks everyone to pass on."""

_W3C = TraceContextTextMapPropagator()


def current_trace() -> Trace | None:
    context = get_current()
    return _trace_in(context) if context else None


def current_trace_id() -> str | None:
    span = get_current_span().get_span_context()
    return format_trace_id(span.trace_id) if span.is_valid else None


def id_of(trace: Trace | None) -> str | None:
    return trace and trace.split("-")[1]


def from_headers(headers: Mapping[str, object]) -> Trace | None:
    """None if they hold no valid one, which as the standard has it is no error."""
    texts = {name: text for name in HEADERS if isinstance(text := headers.get(name), str) and text.isascii()}
    return _trace_in(_W3C.extract(texts)) if PARENT in texts else None


def as_headers(trace: Trace | None) -> dict[str, str]:
    return dict(zip(HEADERS, trace.split(" ", 1), strict=False)) if trace else {}


@contextmanager
def continuing(trace: Trace | None) -> Iterator[None]:
    """With None too, it hides the context around it: a task or a thread may have inherited a stranger's."""
    token = attach(_W3C.extract(as_headers(trace), Context()))
    try:
        yield
    finally:
        detach(token)


def _trace_in(context: Context) -> Trace | None:
    headers: dict[str, str] = {}
    _W3C.inject(headers, context)
    state = headers.get(STATE, "")
    if len(state) > MAX_STATE:
        state = state[: MAX_STATE + 1].rpartition(",")[0]
    return f"{headers[PARENT]} {state}" if state else headers.get(PARENT)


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
