"""Reads a process-state, and the `variable` elements that it, a controller or a script has."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from wakeful.expressions import Dialect, Expression
from wakeful.formats.findings import Report
from wakeful.formats.xml import Element, attribute, child, children
from wakeful.model import CallProcess, Copy, Throw, Transfer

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


_VERSION = re.compile(r"[0-9]{1,9}")


def read_process_state(element: Element, report: Report) -> CallProcess | Throw:
    target = child(element, "sub-process")
    name = attribute(target, "name")
    if target is None or not name:
        problem = "the process-state names no sub-process"
        report.warning(element, f"{problem}, so a token fails here")
        return Throw(code="no-sub-process", message=Expression(problem, Dialect.TEXT))
    accesses = read_accesses(element, report)
    call = CallProcess(
        process=Expression(name, Dialect.TEXT),
        binding="deployment",
        inputs=(Transfer(mappings=copies_in(accesses)),),
        outputs=(Transfer(mappings=copies_out(accesses)),),
        copies_null=False,
    )
    binding, version = attribute(target, "binding"), attribute(target, "version")
    if binding.lower() == "late":
        if version:
            report.warning(target, "version has no effect with binding='late'")
        return replace(call, process=Expression(name), binding="latest")
    if binding.lower() not in ("", "early"):
        report.warning(target, f"binding is 'late' or left out, so {binding!r} has no effect")
    if "#{" in name or "${" in name:
        report.warning(target, f"{name!r} is taken as it stands: an expression needs binding='late'")
    if not version:
        return call
    if not _VERSION.fullmatch(version):
        report.error(target, f"the version of a sub-process is a whole number, not {version!r}")
    return replace(call, binding="version", version=Expression(version, Dialect.TEXT))
