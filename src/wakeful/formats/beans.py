"""Recognises the expressions that only name Java code, which is bound by that name instead."""

import re

_NAME = r"[^\W\d]\w*"
_DOTTED = rf"{_NAME}(?:\.{_NAME})+"
_REFERENCE = re.compile(rf"[#$]\{{\s*({_NAME}(?:\.{_NAME})*)\s*\}}")
_CALL = re.compile(rf"[#$]\{{\s*({_DOTTED})\s*\((.*)\)\s*\}}", re.DOTALL)
_PLAIN_ARGUMENTS = re.compile(rf"\s*(?:{_NAME}\s*(?:,\s*{_NAME}\s*)*)?")
_CONSTANTS = frozenset({"true", "false", "null"})


def referenced_name(text: str) -> str | None:
    """`a.b` for `#{a.b}`, and `a` for `#{a}`."""
    reference = _REFERENCE.fullmatch(text.strip())
    return reference[1] if reference else None


def bean_call(text: str) -> tuple[str, str] | None:
    """The dotted name and the arguments of `${bean.method(arguments)}`."""
    call = _CALL.fullmatch(text.strip())
    return (call[1], call[2].strip()) if call else None


def passes_only_variables(arguments: str) -> bool:
    """Bound code sees every variable, so dropping such arguments loses nothing."""
    names = {name.strip() for name in arguments.split(",")}
    return bool(_PLAIN_ARGUMENTS.fullmatch(arguments)) and not names & _CONSTANTS
