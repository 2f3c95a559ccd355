"""Health, readiness, metrics and the access log."""

from wakeful.server.monitoring.requests import RequestTelemetry
from wakeful.server.monitoring.routes import Probe, router

__all__ = ["Probe", "RequestTelemetry", "router"]
