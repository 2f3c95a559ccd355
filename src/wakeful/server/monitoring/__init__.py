"""Health, readiness, metrics and the access log."""

from wakeful.server.monitoring.metrics import metrics_of
from wakeful.server.monitoring.requests import Observing
from wakeful.server.monitoring.routes import router

__all__ = ["Observing", "metrics_of", "router"]
