"""Turns a parsed expression into nested closures."""

import operator
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from wakeful.errors import ExpressionError
from wakeful.expressions import arithmetic
from wakeful.expressions.asking import Compiled, Evaluator, constant
from wakeful.expressions.coercion import as_boolean, as_number
from wakeful.expressions.comparison import equal, ordered, unequal
from wakeful.expressions.expression import MISSING, Resolver
from wakeful.expressions.members import METHODS, is_empty, member
from wakeful.expressions.quoting import describe, quote
from wakeful.expressions.syntax import Code, parse

if TYPE_CHECKING:
    from lark import ParseTree, Token

_DEEPEST = 64
_ESCAPE = re.compile(r"""\\(['"\\])""")
_CONSTANTS = {"true": True, "false": False, "null": None, "void": None}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "negate": arithmetic.negate,
    "invert": lambda value: not as_boolean(value),
    "empty": is_empty,
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "equal": equal,
    "unequal": unequal,
    "less": partial(ordered, operator.lt),
    "greater": partial(ordered, operator.gt),
    "at_most": partial(ordered, operator.le),
    "at_least": partial(ordered, operator.ge),
    "add": arithmetic.add,
    "subtract": arithmetic.subtract,
    "multiply": arithmetic.multiply,
    "divide": arithmetic.divide,
    "remainder": arithmetic.remainder,
}


def compile_code(code: Code, *, strict: bool) -> Compiled:
    return Compiled(_Compiler(code, strict).compile(parse(code), depth=0))


class _Compiler:
    def __init__(self, code: Code, strict: bool) -> None:
        self._code = code
        self._strict = strict

    def compile(self, tree: "ParseTree", depth: int, probing: bool = False) -> Evaluator:
        """`probing` marks a path that is only tested for presence, so its name may be unknown."""
        if depth > _DEEPEST:
            raise self._code.error(f"an expression may be nested at most {_DEEPEST} deep")
        kind, depth = tree.data, depth + 1
        parts: list[Any] = tree.children
        match kind:
            case "name":
                return _name(str(parts[0]), required=self._strict and not probing)
            case "number":
                return constant(self._number(parts[0]))
            case "string":
                return constant(_ESCAPE.sub(r"\1", parts[0][1:-1]))
            case "dot":
                return _binary(member, self.compile(parts[0], depth, probing), constant(_key(parts[1])))
            case "index":
                return _binary(member, self.compile(parts[0], depth, probing), self.compile(parts[1], depth))
            case "method":
                owner = self.compile(parts[0], depth, probing)
                return self._method(owner, parts[1], [self.compile(part, depth) for part in parts[2:]])
            case "function":
                raise self._code.error(f"the function {parts[0]}() is not supported", parts[0].start_pos)
            case "choice":
                return _choice(*[self.compile(part, depth) for part in parts])
            case "either" | "both":
                return _logic([self.compile(part, depth) for part in parts], decisive=kind == "either")
            case _ if kind in _CONSTANTS:
                return constant(_CONSTANTS[kind])
            case _ if kind in _UNARY:
                return _unary(_UNARY[kind], self.compile(parts[0], depth, probing=kind == "empty"))
            case _:
                against_void = kind in ("equal", "unequal") and any(part.data == "void" for part in parts)
                return _binary(_BINARY[kind], *[self.compile(part, depth, against_void) for part in parts])

    def _number(self, token: "Token") -> Any:
        try:
            return as_number(str(token))
        except ExpressionError as error:
            raise self._code.error("the number is out of range", token.start_pos) from error

    def _method(self, owner: Evaluator, token: "Token", arguments: list[Evaluator]) -> Evaluator:
        name = _key(token)
        if name not in METHODS:
            problem = f"calling {name}() is not supported; the methods are {', '.join(METHODS)}"
            raise self._code.error(problem, token.start_pos)
        owners, argument_count, apply = METHODS[name]
        if len(arguments) != argument_count:
            wanted = "one argument" if argument_count else "no arguments"
            raise self._code.error(f"{name}() takes {wanted}", token.start_pos)

        def call(resolve: Resolver) -> Any:
            value = owner(resolve)
            if value is None:
                return None
            if not isinstance(value, owners):
                raise ExpressionError(f"{describe(value)} has no method {name}()")
            return apply(value, *[argument(resolve) for argument in arguments])

        return call


def _key(member_token: str) -> str:
    return member_token[1:].lstrip()


def _name(name: str, required: bool) -> Evaluator:
    def look_up(resolve: Resolver) -> Any:
        value = resolve(name)
        if value is not MISSING:
            return value
        if required:
            raise ExpressionError(f"there is no variable {quote(name)}")
        return None

    return look_up


def _unary(apply: Callable[[Any], Any], operand: Evaluator) -> Evaluator:
    return lambda resolve: apply(operand(resolve))


def _binary(apply: Callable[[Any, Any], Any], left: Evaluator, right: Evaluator) -> Evaluator:
    return lambda resolve: apply(left(resolve), right(resolve))


def _choice(condition: Evaluator, then: Evaluator, otherwise: Evaluator) -> Evaluator:
    return lambda resolve: then(resolve) if as_boolean(condition(resolve)) else otherwise(resolve)


def _logic(operands: list[Evaluator], decisive: bool) -> Evaluator:
    """Stops at the first operand that is `decisive`: true for `or`, false for `and`."""

    def combine(resolve: Resolver) -> bool:
        for operand in operands:
            if as_boolean(operand(resolve)) is decisive:
                return decisive
        return not decisive

    return combine
