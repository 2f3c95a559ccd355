"""A log record as a line for people, or as JSON."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from wakeful.cli.output.text import escape
from wakeful.telemetry.redaction import hidden
from wakeful.telemetry.running_call import facts_of, running_call

FIELDS = ("instance_id", "element", "service", "user", "trace_id", "method", "route", "status", "duration_ms")
"""A log call gives these as `extra`."""
log = logging.getLogger("wakeful")


class TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(record.created))
        first = f"{moment} {record.levelname:<7} {hidden(record.getMessage())}"
        return "\n".join(map(escape, [first, *_traceback(self, record).splitlines()]))


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line: dict[str, object] = {
            "time": moment.replace("+00:00", "Z"),
            "level": record.levelname,
            "logger": record.name,
            "message": hidden(record.getMessage()),
        }
        context = _context_fields()
        for name in FIELDS:
            if (value := getattr(record, name, context.get(name))) is not None:
                line[name] = value if isinstance(value, int | float) else hidden(str(value))
        if traceback := _traceback(self, record):
            line["exception"] = traceback
        return json.dumps(line)


def _context_fields() -> dict[str, str | None]:
    """What is known of the code that logs."""
    from wakeful.telemetry.tracing import current_trace_id

    call = running_call.get()
    return {"trace_id": current_trace_id()} | (facts_of(call) if call else {})


def _traceback(formatter: logging.Formatter, record: logging.LogRecord) -> str:
    return hidden(formatter.formatException(record.exc_info) if record.exc_info else record.exc_text or "")


@contextmanager
def logging_to_stderr(level: int, format: str = "text") -> Iterator[None]:
    """The warnings of other loggers take the same form, unless the app has given them a handler."""
    handler, for_others = logging.StreamHandler(), logging.StreamHandler()
    for each in (handler, for_others):
        each.setFormatter(JsonLines() if format == "json" else TextLines())
    for_others.setLevel(logging.WARNING)
    level_before, propagated, last_resort = log.level, log.propagate, logging.lastResort
    log.addHandler(handler)
    log.setLevel(level)
    # An app that calls logging.basicConfig would otherwise show each line again.
    log.propagate, logging.lastResort = False, for_others
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level_before)
        log.propagate, logging.lastResort = propagated, last_resort
