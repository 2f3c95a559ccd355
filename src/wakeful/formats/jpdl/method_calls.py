"""Reads the `expression` of an action, which under Seam is a call of a component's method."""

import re

from wakeful.expressions import Expression
from wakeful.formats import beans
from wakeful.model import Evaluate, Handle

_PIECE = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^'"()\[\]{},]+|.""", re.DOTALL)


def expression_action(text: str, line: int) -> Handle | Evaluate:
    name = beans.referenced_name(text)
    if name and "." in name:
        return Handle(name=name, line=line)
    if (call := beans.bean_call(text)) and (arguments := _split(call[1])) is not None:
        return Handle(name=call[0], arguments=tuple(Expression(f"#{{{each}}}") for each in arguments), line=line)
    return Evaluate(expression=Expression(text), line=line)


def _split(text: str) -> list[str] | None:
    """None if the brackets around `text` were not one pair, as in `a.b(x) + c(y)`."""
    arguments: list[list[str]] = [[]]
    depth = 0
    for piece in _PIECE.findall(text):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if depth < 0 or piece in ("'", '"'):
            return None
        if piece == "," and depth == 0:
            arguments.append([])
        else:
            arguments[-1].append(piece)
    return ["".join(pieces).strip() for pieces in arguments] if text else []
