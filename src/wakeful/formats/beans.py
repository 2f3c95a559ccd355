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


def bean_call(text: str) -> tuple[str, list[str]] | None:
    """The dotted name and each argument's code, if the whole text is one call such as `${bean.method(a, b)}`."""
    call = _CALL.fullmatch(text.strip())
    if call is None or (arguments := _split(call[2])) is None:
        return None
    return call[1], arguments if call[2].strip() else []


def is_variable(argument: str) -> bool:
    return bool(re.fullmatch(_NAME, argument)) and argument not in _CONSTANTS


def _split(arguments: str) -> list[str] | None:
    """None if the quotes or the brackets do not pair up, as in what lies between the outer ones of `a.b(x).c(y)`."""
    found, start, depth = [], 0, 0
    for piece in _PIECE.finditer(arguments):
        depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
        if depth < 0 or piece[0] in ("'", '"'):
            return None
        if piece[0] == "," and depth == 0:
            found.append(arguments[start : piece.start()].strip())
            start = piece.end()
    return None if depth else [*found, arguments[start:].strip()]
