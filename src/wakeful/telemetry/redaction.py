"""Masks reply tokens, which are credentials, in what is logged or shown."""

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
