"""Reads the `variable` elements of a process-state, a controller or a script."""

import re
from typing import NamedTuple

from wakeful.formats.findings import Report
from wakeful.formats.xml import Element, children
from wakeful.model import Copy

_WORDS = {"read", "write", "required", "lock"}


class Access(NamedTuple):
    name: str
    """What the process calls it."""
    mapped_name: str
    words: frozenset[str]


def read_accesses(holder: Element, report: Report) -> list[Access]:
    accesses = []
    for variable in children(holder, "variable"):
        name = variable.get("name", "")
        words = frozenset(re.findall(r"[^\s,]+", variable.get("access", "read,write").lower()))
        for word in sorted(words - _WORDS):
            report.warning(variable, f"access is read, write or required, so {word!r} has no effect")
        if name:
            accesses.append(Access(name, variable.get("mapped-name") or name, words))
        else:
            report.warning(variable, "a <variable> without a name has no effect")
    return accesses


def copies_in(accesses: list[Access]) -> tuple[Copy, ...]:
    return tuple(Copy(source=(each.name,), target=(each.mapped_name,)) for each in accesses if "read" in each.words)


def copies_out(accesses: list[Access]) -> tuple[Copy, ...]:
    return tuple(Copy(source=(each.mapped_name,), target=(each.name,)) for each in accesses if "write" in each.words)
