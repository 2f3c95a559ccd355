"""A registry of Prometheus metrics for one engine. It is not the global one, so a program can have several."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Histogram, start_http_server
from starlette.applications import Starlette

from wakeful.engine import Engine
from wakeful.errors import InvalidSetting
from wakeful.server.monitoring.stored import StoredGauges

_STEP_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_TRY_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class _Timings:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._steps = Histogram(
            "wakeful_step_seconds",
            "Rounds of this program's step loop, each of which interprets a batch of inputs and commits it.",
            buckets=_STEP_SECONDS,
            registry=registry,
        )
        self._inputs = Counter("wakeful_step_inputs", "Inputs that those rounds have dealt with.", registry=registry)
        self._tries = Histogram(
            "wakeful_service_try_seconds",
            "Tries of services in this program.",
            ("service", "outcome"),
            buckets=_TRY_SECONDS,
            registry=registry,
        )

    def round_ended(self, seconds: float, inputs: int) -> None:
        self._steps.observe(seconds)
        self._inputs.inc(inputs)

    def try_ended(self, service: str, seconds: float, outcome: str) -> None:
        self._tries.labels(service, outcome).observe(seconds)


def new_metrics(engine: Engine) -> CollectorRegistry:
    """Its timings begin now."""
    registry = CollectorRegistry()
    registry.register(StoredGauges(engine))
    engine.monitor.observe(_Timings(registry))
    return registry


def metrics_of(app: Starlette) -> CollectorRegistry:
    if not hasattr(app.state, "metrics"):
        app.state.metrics = new_metrics(app.state.engine)
    registry: CollectorRegistry = app.state.metrics
    return registry


@contextmanager
def serving_metrics(engine: Engine, host: str, port: int) -> Iterator[int]:
    """With no login. Gives the port, which 0 leaves to the system."""
    try:
        server, _ = start_http_server(port, host, new_metrics(engine))
    except (OSError, UnicodeError) as error:
        raise InvalidSetting(f"cannot serve metrics on {host!r:.80}, port {port}: {error}") from error
    with server:
        try:
            yield server.server_port
        finally:
            server.shutdown()
