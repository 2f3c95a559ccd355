"""Keeps reply tokens out of log records, whatever handler they go to."""

import logging

from wakeful.telemetry.redaction import hidden

_LOGGERS = (
    "wakeful",
    "wakeful.access",
    # These quote URLs, headers or frames.
    "aiormq.channel",
    "aiormq.connection",
    "httpcore.http11",
    "httpcore.http2",
    "httpx",
    "uvicorn.access",
    "uvicorn.error",
)
_format_exception = logging.Formatter().formatException


def hide_tokens_in_logs() -> None:
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_without_tokens)


def _without_tokens(record: logging.LogRecord) -> bool:
    """A record with no token is left as it is."""
    try:
        _mask_message(record)
    except Exception:
        # Its arguments do not fit its format. The handler reports that, where a filter would raise into the caller.
        return True
    if record.exc_info and (text := _format_exception(record.exc_info)) != hidden(text):
        # A formatter shows this text in place of the exception, which cannot be changed.
        record.exc_info, record.exc_text = None, hidden(text)
    return True


def _mask_message(record: logging.LogRecord) -> None:
    if not _has_token(record.getMessage()):
        return
    # Some formatters, such as uvicorn's, take the arguments apart.
    if isinstance(record.args, tuple):
        record.args = tuple(hidden(str(each)) if _has_token(str(each)) else each for each in record.args)
    if _has_token(message := record.getMessage()):
        record.msg, record.args = hidden(message), ()


def _has_token(text: str) -> bool:
    return hidden(text) != text
