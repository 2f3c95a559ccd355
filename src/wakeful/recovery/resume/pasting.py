"""Finds the instances that pasted text names, by their ids or their business keys."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from urllib.parse import unquote, unquote_plus

from wakeful.arguments import ID_FORM
from wakeful.errors import InvalidArgument
from wakeful.values import MAX_NAME, check_name

MAX_SELECTED = 1_000_000
MAX_PIECES = 3 * MAX_SELECTED
"""Leaves room for what stands between the ids."""
LOOKUP_BATCH = MAX_ADDRESS = 2_000

_QUOTES = "\"'\ufeff\u200b\u2018\u2019\u201c\u201d"
_ID = re.compile(rf"(?<![0-9a-f]){ID_FORM}(?![0-9a-f])")
_LIST_MARK = re.compile(r"^\s*\d{1,7}[.)]\s+(?=\S)")
_PUNCTUATION_AROUND = re.compile(r"^[\W_]+|(?<![\W_])[\W_]+$")
_SEARCH = re.compile(r"://[^?]*\?(?:[^&]*&)*q=([^&#)>]+)")
_LINE = re.compile(r"[^\r\n]+")
_CELL, _WORD = re.compile(rf"[^,;|\t\[\]{_QUOTES}]+"), re.compile(r"\S+")

ByKey = Callable[[Sequence[str]], Mapping[str, list[str]]]
_Found = str | list[str]
"""A text, or the ids that it has turned out to stand for."""


def parse_ids(given: object, by_key: ByKey = lambda keys: {}) -> list[str]:
    """In their order, with no repeats. A word that names no instance is kept, so that the report tells of it."""
    # A key may itself hold spaces or punctuation, so a text is cut ever finer until its pieces are keys.
    found = _looked_up(_lines(given), by_key)
    for pieces in (_CELL, _WORD):
        found = _looked_up(_cut(found, pieces), by_key)
    found = _looked_up((each if isinstance(each, list) else _bare(each) for each in found), by_key)
    selected: dict[str, None] = {}
    for each in found:
        for id in each if isinstance(each, list) else _ids_or_itself(each):
            selected[id] = None
            if len(selected) > MAX_SELECTED:
                raise InvalidArgument(f"one resume takes at most {MAX_SELECTED:,} ids")
    return list(selected)


def _lines(given: object) -> Iterator[str]:
    for text in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if not isinstance(text, str):
            raise InvalidArgument(f"an id is text, not {type(text).__name__}")
        yield from (_LIST_MARK.sub("", line[0]).strip() for line in _LINE.finditer(text))


def _cut(found: Iterable[_Found], pieces: re.Pattern[str]) -> Iterator[_Found]:
    for each in found:
        yield from [each] if isinstance(each, list) else (piece[0].strip() for piece in pieces.finditer(each))


def _looked_up(found: Iterable[_Found], by_key: ByKey) -> list[_Found]:
    result: list[_Found] = []
    rest = iter(found)
    while some := list(islice(rest, LOOKUP_BATCH)):
        texts = {each for each in some if isinstance(each, str)}
        ids = {text: [text.lower()] for text in texts if len(text) <= MAX_NAME and _ID.fullmatch(text.lower())}
        if keys := [text for text in texts - ids.keys() if 0 < len(text) <= MAX_NAME and text.isprintable()]:
            ids |= by_key(keys)
        result += (ids.get(each, each) if isinstance(each, str) else each for each in some)
        if len(result) > MAX_PIECES:
            raise InvalidArgument(f"one resume takes at most {MAX_SELECTED:,} ids")
    return result


def _bare(word: str) -> str:
    """Of the address of a search in the console, what it searches for."""
    search = _SEARCH.search(word) if len(word) <= MAX_ADDRESS else None
    return unquote_plus(search[1]) if search else _PUNCTUATION_AROUND.sub("", word)


def _ids_or_itself(word: str) -> list[str]:
    return _ID.findall(unquote(word).lower()) or ([check_name(word.lower(), "an id")] if word else [])
