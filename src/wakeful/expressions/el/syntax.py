"""Finds the `#{...}` parts of a text and parses them."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from wakeful.errors import ExpressionError
from wakeful.expressions.quoting import quote

if TYPE_CHECKING:
    from lark import Lark, ParseTree

_MAX_CODE = 10_000

_GRAMMAR = r"""
?value: either | either "?" value ":" value     -> choice
?either: both (("||" | "or") both)*
?both: equality (("&&" | "and") equality)*
?equality: ordering
    | equality ("==" | "eq") ordering           -> equal
    | equality ("!=" | "ne") ordering           -> unequal
?ordering: sum
    | ordering ("<" | "lt") sum                 -> less
    | ordering (">" | "gt") sum                 -> greater
    | ordering ("<=" | "le") sum                -> at_most
    | ordering (">=" | "ge") sum                -> at_least
?sum: product
    | sum "+" product                           -> add
    | sum "-" product                           -> subtract
?product: unary
    | product "*" unary                         -> multiply
    | product ("/" | "div") unary               -> divide
    | product ("%" | "mod") unary               -> remainder
?unary: path
    | "-" unary                                 -> negate
    | ("!" | "not") unary                       -> invert
    | "empty" unary                             -> empty
?path: atom
    | path MEMBER                               -> dot
    | path "[" value "]"                        -> index
    | path MEMBER "(" _arguments? ")"           -> method
?atom: "(" value ")"
    | NUMBER                                    -> number
    | STRING                                    -> string
    | "true"                                    -> true
    | "false"                                   -> false
    | "null"                                    -> null
    | "void"                                    -> void
    | NAME                                      -> name
    | (NAME | PREFIXED) "(" _arguments? ")"     -> function
_arguments: value ("," value)*

NAME: /(?:[^\W\d]|\$)[\w$]*/
// Such as `fn:length(`. But `a ? b:not(c)` holds no function.
PREFIXED.2: /[^\W\d]\w*:(?!(?:not|empty)\s*\()[^\W\d]\w*(?=\s*\()/
// One token with its dot, so that a key may be spelled like a keyword: `order.empty`.
MEMBER: /\.\s*/ NAME
NUMBER: /(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?/
STRING: /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"/s
%ignore /\s+/
"""

_OPENING = re.compile(r"\\?[#$]\{")
_CODE = re.compile(r"""(?:[^'"}]|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")*+""", re.DOTALL)


class Code(NamedTuple):
    """What stands between one pair of braces."""

    text: str
    """The whole expression, which messages quote."""
    start: int
    end: int

    def error(self, problem: str, offset: int | None = None) -> ExpressionError:
        column = self.start + (offset or 0) + 1
        return ExpressionError(f"cannot read {quote(self.text)} at column {column}: {problem}")


def has_braces(text: str) -> bool:
    return "#{" in text or "${" in text


def split(text: str) -> Iterator[str | Code]:
    """Yields the literal text and the code, in order."""
    position = 0
    while opening := _OPENING.search(text, position):
        if opening.start() > position:
            yield text[position : opening.start()]
        if opening[0].startswith("\\"):
            yield opening[0][1:]
            position = opening.end()
        else:
            code = _code_from(text, opening.end())
            yield code
            position = code.end + 1
    if position < len(text):
        yield text[position:]


def variable_names(text: str) -> set[str]:
    trees = [parse(part) for part in split(text) if isinstance(part, Code)]
    return {str(name.children[0]) for tree in trees for name in tree.find_data("name")}


def _code_from(text: str, start: int) -> Code:
    match = _CODE.match(text, start)
    assert match, "the pattern also matches no text at all"
    code = Code(text, start, match.end())
    if code.end == len(text):
        raise code.error("'}' is missing", code.end - start)
    if text[code.end] != "}":
        raise code.error("the quote is never closed", code.end - start)
    if code.end - start > _MAX_CODE:
        raise code.error(f"an expression may be at most {_MAX_CODE} characters long")
    return code


def parse(code: Code) -> "ParseTree":
    from lark import UnexpectedCharacters, UnexpectedToken

    try:
        return _parser().parse(code.text[code.start : code.end])
    except UnexpectedCharacters as error:
        hint = "; compare with '=='" if error.char == "=" else ""
        raise code.error(f"unexpected {quote(error.char)}{hint}", error.pos_in_stream) from error
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise code.error("the expression ends too early", code.end - code.start) from error
        raise code.error(f"unexpected {quote(str(error.token))}", error.pos_in_stream) from error


@cache
def _parser() -> "Lark":
    # Imported late: it is slow to load, and many programs never meet an expression.
    from lark import Lark

    # The contextual lexer would read `a order` as `a or der`.
    return Lark(_GRAMMAR, start="value", parser="lalr", lexer="basic")
