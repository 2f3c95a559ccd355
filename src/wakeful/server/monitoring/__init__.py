"""Health, readiness, metrics and the access log."""

from wakeful.server.monitoring.requests import Observing
from wakeful.server.monitoring.routes import Probe, router

__all__ = ["Observing", "Probe", "router"]
