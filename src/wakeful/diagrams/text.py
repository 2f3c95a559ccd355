"""Breaks names into lines. The reader's font is unknown, so widths are those of a rather wide sans."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from wakeful.diagrams.scene import Box, Label

LEADING = 1.25
SIZE, SMALL = 12, 11

_MAX_TEXT = 600
_EMS = {
    letter: width
    for letters, width in (("iljI.,:;'|! ", 0.28), ('ftr()[]/-"1', 0.4), ("mwMW@%…", 0.9))
    for letter in letters
}
_JOINTS = re.compile(r"(?<=[-_./:,])(?=\w)|(?<=[a-z])(?=[A-Z])")


@lru_cache(4096)
def _ems(letter: str) -> float:
    if letter in _EMS:
        return _EMS[letter]
    if unicodedata.combining(letter):
        return 0
    if unicodedata.east_asian_width(letter) in "WF":
        return 1.05
    return 0.69 if letter.isupper() else 0.59


def width_of(text: str, size: float = SIZE) -> float:
    return size * sum(map(_ems, text))


def wrap(text: str, width: float, most: int, size: float = SIZE) -> tuple[str, ...]:
    """At most so many lines. If there is more, the last ends in an ellipsis."""
    lines: list[str] = []
    for word in text[:_MAX_TEXT].split():
        for position, piece in enumerate(_pieces(word, width, size)):
            joined = f"{lines[-1]}{'' if position else ' '}{piece}" if lines else ""
            if joined and width_of(joined, size) <= width:
                lines[-1] = joined
            else:
                lines.append(piece)
    if len(lines) > most or (lines and len(text) > _MAX_TEXT):
        *lines, last = lines[:most]
        while last and width_of(f"{last}…", size) > width:
            last = last[:-1]
        lines.append(f"{last.rstrip()}…")
    return tuple(lines)


def _pieces(word: str, width: float, size: float) -> list[str]:
    """A word that is too long is broken where an identifier has its joints, and else anywhere."""
    if width_of(word, size) <= width:
        return [word]
    return [piece for part in _JOINTS.split(word) for piece in ([part] if width_of(part, size) <= width else part)]


def widest_part(text: str) -> float:
    """How wide a label must be to break only at spaces and joints."""
    return max((width_of(part) for word in text[:_MAX_TEXT].split() for part in _JOINTS.split(word)), default=0)


def label(
    text: str, width: float, most: int, size: float = SIZE, anchor: Literal["start", "middle", "end"] = "middle"
) -> Label | None:
    """With its top left corner at the origin."""
    lines = wrap(text, width, most, size)
    if not lines:
        return None
    return Label(
        lines, Box(0, 0, max(width_of(line, size) for line in lines), len(lines) * size * LEADING), anchor, size
    )


def centred(text: str, box: Box) -> Label | None:
    """In smaller letters, if that lets it fit."""
    for size in (SIZE, SMALL, 10):
        made = label(text, box.width, max(1, int(box.height / (size * LEADING))), size)
        if made is None:
            return None
        if not made.lines[-1].endswith("…") and widest_part(text) * size / SIZE <= box.width:
            break
    assert made
    return made.moved(box.centre[0] - made.box.width / 2, box.centre[1] - made.box.height / 2)


def heading(text: str, frame: Box) -> Label | None:
    made = label(text, max(frame.width - 24, 40), 1, anchor="start")
    return made and made.moved(frame.x + 12, frame.y + 8)
