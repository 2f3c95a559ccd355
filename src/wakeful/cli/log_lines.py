"""A log record as a line for people, or as JSON."""

import json
import logging
import time
from datetime import UTC, datetime

from wakeful.cli.text import escape
from wakeful.core.reply_tokens import hidden
from wakeful.runtime.tracing import facts_of, running_call
from wakeful.telemetry.contexts import current_trace_id

FIELDS = ("instance_id", "element", "service", "user", "trace_id", "method", "route", "status", "duration_ms")
"""A log call gives these as `extra`."""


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
        around = _around()
        for name in FIELDS:
            if (value := getattr(record, name, around.get(name))) is not None:
                line[name] = value if isinstance(value, int | float) else hidden(str(value))
        if traceback := _traceback(self, record):
            line["exception"] = traceback
        return json.dumps(line)


def _around() -> dict[str, str | None]:
    """What is known of the code that logs."""
    call = running_call.get()
    return {"trace_id": current_trace_id()} | (facts_of(call) if call else {})


def _traceback(formatter: logging.Formatter, record: logging.LogRecord) -> str:
    return hidden(formatter.formatException(record.exc_info) if record.exc_info else record.exc_text or "")
