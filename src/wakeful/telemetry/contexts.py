"""A W3C trace context as it is stored and sent. Baggage is no part of it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry.context import Context, attach, detach, get_current
from opentelemetry.trace import format_trace_id, get_current_span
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
