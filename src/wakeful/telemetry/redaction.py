"""Masks reply tokens, which are credentials, in what is logged or shown."""

import logging
import re
from typing import Any

_IN_TEXT = re.compile(r"[BC][\w-]{16}[AQgw][A-D][\w-]{25}|[A-D](?<![\w-].)[\w-]{16}[AQgw][\w-]{26}(?![\w-])", re.ASCII)
"""The first letter comes from the time in the instance's id, and the 18th and 19th from the zeros that lead its visit.

So it is known even inside another word. From the 16 millionth visit on it must stand alone.
"""


def hidden(text: str) -> str:
    """An error may quote a request, and with it the token, which is a credential."""
    return _IN_TEXT.sub("***", text)


def without_tokens(value: Any) -> Any:
    match value:
        case str():
            return hidden(value)
        case bytes():
            return hidden(value.decode("latin-1")).encode("latin-1")
        case dict():
            return {without_tokens(key): without_tokens(item) for key, item in value.items()}
        case list() | tuple():
            return [without_tokens(item) for item in value]
    return value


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
