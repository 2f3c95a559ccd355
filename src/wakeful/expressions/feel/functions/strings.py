"""Functions of text."""

from base64 import b64decode, b64encode
from typing import Any

from wakeful.expressions import patterns
from wakeful.expressions.budget import spend_on_text
from wakeful.expressions.el.coercion import Number
from wakeful.expressions.feel.functions.forms import built_in, define
from wakeful.expressions.feel.functions.lists import part

define("string length(string: string)", len, reads_all=False)
define("upper case(string: string)", str.upper)
define("lower case(string: string)", str.lower)
define("trim(string: string)", str.strip)
define("is blank(string: string)", lambda text: not text.strip())
define("contains(string: string, match: string)", lambda text, sought: sought in text)
define("starts with(string: string, match: string)", str.startswith)
define("ends with(string: string, match: string)", str.endswith)
define("split(string: string, delimiter: string)", patterns.split)
define("extract(string: string, pattern: string)", patterns.extract)
define("to base64(value: string)", lambda text: b64encode(text.encode()).decode())
define("from base64(value: string)", lambda text: b64decode(text, validate=True).decode())


@built_in("substring(string: string, start position: number, length?: number)", reads_all=False)
def _substring(text: str, start: Number, length: Number | None) -> str:
    found = text[part(len(text), start, length)]
    spend_on_text(len(found))
    return found


@built_in("substring before(string: string, match: string)")
def _before(text: str, sought: str) -> str:
    return text[: max(text.find(sought), 0)]


@built_in("substring after(string: string, match: string)")
def _after(text: str, sought: str) -> str:
    return text.partition(sought)[2] if sought else text


@built_in("matches(input: string, pattern: string, flags?: string)")
def _matches(text: str, pattern: str, flags: str | None) -> bool:
    return patterns.matches(text, pattern, flags or "")


@built_in("replace(input: string, pattern: string, replacement: string, flags?: string)")
def _replace(text: str, pattern: str, replacement: str, flags: str | None) -> str:
    return patterns.replace(text, pattern, replacement, flags or "")


@built_in("string join(list: list, delimiter?: string, prefix?: string, suffix?: string)")
def _join(items: list[Any], delimiter: str | None, prefix: str | None, suffix: str | None) -> str | None:
    parts = [item for item in items if item is not None]
    if not all(isinstance(item, str) for item in parts):
        return None
    spend_on_text(sum(map(len, parts)) + len(delimiter or "") * len(parts))
    return (prefix or "") + (delimiter or "").join(parts) + (suffix or "")
