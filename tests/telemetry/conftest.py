from bus.conftest import queues
from telemetry.support import exporter

__all__ = ["exporter", "queues"]
