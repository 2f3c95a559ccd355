"""Recognises the expressions that only name Java code, which is bound by that name instead."""

import re

_NAME = r"[^\W\d]\w*"
_DOTTED = rf"{_NAME}(?:\.{_NAME})+"
_REFERENCE = re.compile(rf"[#$]\{{\s*({_NAME}(?:\.{_NAME})*)\s*\}}")
_CALL = re.compile(rf"[#$]\{{\s*({_DOTTED})\s*\((.*)\)\s*\}}", re.DOTALL)
_PIECE = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^'"()\[\]{},]++|.""", re.DOTALL)
_CONSTANTS = frozenset({"true", "false", "null"})


def referenced_name(text: str) -> str | None:
    """`a.b` for `#{a.b}`, and `a` for `#{a}`."""
    reference = _REFERENCE.fullmatch(text.strip())
    return reference[1] if reference else None


def bean_call(text: str) -> tuple[str, str] | None:
    """The dotted name and the arguments of `${bean.method(arguments)}`, if that one call is the whole text."""
    call = _CALL.fullmatch(text.strip())
    return (call[1], call[2].strip()) if call and _split(call[2]) is not None else None


def split_arguments(arguments: str) -> list[str]:
    """The code of each argument that `bean_call` gave."""
    return (_split(arguments) or []) if arguments else []


def is_variable(argument: str) -> bool:
    return bool(re.fullmatch(_NAME, argument)) and argument not in _CONSTANTS


def _split(arguments: str) -> list[str] | None:
    """None if the brackets do not pair up, as in what lies between the outer ones of `a.b(x).c(y)`."""
    found, start, depth = [], 0, 0
    for piece in _PIECE.finditer(arguments):
        depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
        if depth < 0:
            return None
        if piece[0] == "," and depth == 0:
            found.append(arguments[start : piece.start()].strip())
            start = piece.end()
    return None if depth else [*found, arguments[start:].strip()]
