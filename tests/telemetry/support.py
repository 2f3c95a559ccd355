"""Trace contexts, an SDK, and a reader of metrics."""

from contextlib import contextmanager

import pytest
from opentelemetry import context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from prometheus_client.parser import text_string_to_metric_families

from wakeful.telemetry import tracing

TRACE_ID, SPAN_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PARENT = f"00-{TRACE_ID}-{SPAN_ID}-01"
OTHER_PARENT = f"00-{'7' * 32}-{'8' * 16}-01"


@contextmanager
def within(traceparent=PARENT, **headers):
    token = context.attach(TraceContextTextMapPropagator().extract({"traceparent": traceparent, **headers}))
    try:
        yield
    finally:
        context.detach(token)


def current_headers():
    headers = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers


def ids(span_context):
    return f"{span_context.trace_id:032x}", f"{span_context.span_id:016x}"


@pytest.fixture
def exporter(monkeypatch):
    """The API takes a provider only once for each program, and other tests need to have none."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    monkeypatch.setattr(tracing, "_tracer", trace.get_tracer("wakeful"))
    return exporter


def read_metrics(text):
    """By name, and then by the values of the labels in the order of their names."""
    found = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            labels = tuple(value for _, value in sorted(sample.labels.items()))
            found.setdefault(sample.name.removeprefix("wakeful_"), {})[labels] = sample.value
    return found
