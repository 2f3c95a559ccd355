"""Trace context and spans, on OpenTelemetry's API alone."""
