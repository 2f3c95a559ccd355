"""The engine's log, on stderr."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from wakeful.cli.text import escape

log = logging.getLogger("wakeful")


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(record.created))
        trace = self.formatException(record.exc_info).splitlines() if record.exc_info else []
        return "\n".join(map(escape, [f"{moment} {record.levelname:<7} {record.getMessage()}", *trace]))


@contextmanager
def logging_to_stderr(level: int) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    level_before, propagated = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(level)
    # An app that calls logging.basicConfig would otherwise show each line again.
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level_before)
        log.propagate = propagated
