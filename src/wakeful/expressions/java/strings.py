"""java.lang.String."""

from typing import Any

from wakeful.errors import ExpressionError
from wakeful.expressions import patterns
from wakeful.expressions.budget import spend_on_text
from wakeful.expressions.el.coercion import as_text
from wakeful.expressions.java.tables import as_integer, methods, sign


def _substring(text: str, start: Any, end: Any = None) -> str:
    first, last = as_integer(start), len(text) if end is None else as_integer(end)
    if not 0 <= first <= last <= len(text):
        raise ExpressionError(f"text of {len(text)} characters has no part from {first} to {last}")
    return text[first:last]


def _replace(text: str, old: Any, new: Any) -> str:
    sought, replacement = as_text(old), as_text(new)
    spend_on_text(len(text) + text.count(sought) * (len(replacement) - len(sought)))
    return text.replace(sought, replacement)


def _split(text: str, pattern: Any) -> list[str]:
    parts = patterns.split(text, as_text(pattern))
    while text and parts and not parts[-1]:
        parts.pop()
    return parts


methods((str,), 0, toLowerCase=str.lower, toUpperCase=str.upper, trim=str.strip, strip=str.strip)
methods((str,), 0, isBlank=lambda text: not text.strip())
methods(
    (str,),
    1,
    contains=lambda text, sought: sought is not None and as_text(sought) in text,
    startsWith=lambda text, start: text.startswith(as_text(start)),
    endsWith=lambda text, end: text.endswith(as_text(end)),
    equalsIgnoreCase=lambda text, other: other is not None and text.lower() == as_text(other).lower(),
    compareTo=lambda text, other: sign(text, as_text(other)),
    concat=lambda text, more: text + as_text(more),
    charAt=lambda text, position: _substring(text, position, as_integer(position) + 1),
    lastIndexOf=lambda text, sought: text.rfind(as_text(sought)),
    matches=lambda text, pattern: patterns.matches(text, as_text(pattern), whole=True),
    split=_split,
)
methods(
    (str,),
    1,
    2,
    substring=_substring,
    indexOf=lambda text, sought, start=0: text.find(as_text(sought), max(as_integer(start), 0)),
)
methods(
    (str,),
    2,
    replace=_replace,
    replaceAll=lambda text, pattern, new: patterns.replace(text, as_text(pattern), as_text(new)),
    replaceFirst=lambda text, pattern, new: patterns.replace(text, as_text(pattern), as_text(new), most=1),
)
