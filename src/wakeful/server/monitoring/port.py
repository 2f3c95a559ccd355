"""The metrics alone, for a worker that has no server."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import start_http_server

from wakeful.engine import Engine
from wakeful.errors import InvalidSetting
from wakeful.server.monitoring.metrics import new_metrics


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
