"""Turns a parsed expression into nested closures."""

import operator
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from wakeful.errors import ExpressionError
from wakeful.expressions.budget import budgeted
from wakeful.expressions.el import calls, operators
from wakeful.expressions.el.coercion import as_boolean, as_number
from wakeful.expressions.el.members import is_empty, member, required_member
from wakeful.expressions.el.operators import equal, ordered
from wakeful.expressions.el.syntax import Code, parse
from wakeful.expressions.expression import MISSING, Compiled, Dialect, Evaluator, Resolver, asked_by, constant
from wakeful.expressions.quoting import quote

if TYPE_CHECKING:
    from lark import ParseTree, Token

_MAX_DEPTH = 64
_ESCAPE = re.compile(r"""\\(['"\\])""")
_CONSTANTS = {"true": True, "false": False, "null": None, "void": None}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "negate": operators.negate,
    "invert": lambda value: not as_boolean(value),
    "empty": is_empty,
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "equal": equal,
    "unequal": lambda left, right: not equal(left, right),
    "less": partial(ordered, operator.lt),
    "greater": partial(ordered, operator.gt),
    "at_most": partial(ordered, operator.le),
    "at_least": partial(ordered, operator.ge),
    "add": operators.add,
    "subtract": operators.subtract,
    "multiply": operators.multiply,
    "divide": operators.divide,
    "remainder": operators.remainder,
}


def compile_code(code: Code, dialect: Dialect) -> Compiled:
    compiler = _Compiler(code, dialect)
    evaluator = compiler.compile(parse(code), depth=0)
    # Without a call, the work is bounded by the length of the text.
    return Compiled(budgeted(evaluator) if compiler.calls else evaluator, asked_by(compiler.calls))


class _Compiler:
    def __init__(self, code: Code, dialect: Dialect) -> None:
        self.calls: list[Compiled] = []
        self._code = code
        self._strict = dialect != Dialect.EL
        self._checks_members = dialect == Dialect.CHECKED_EL

    def compile(self, tree: "ParseTree", depth: int, probing: bool = False) -> Evaluator:
        """`probing` marks a path that is only tested for presence, so its name and members may be unknown."""
        if depth > _MAX_DEPTH:
            raise self._code.error(f"an expression may be nested at most {_MAX_DEPTH} deep")
        kind, depth = tree.data, depth + 1
        parts: list[Any] = tree.children
        read = required_member if self._checks_members and not probing else member
        match kind:
            case "name":
                return _name(str(parts[0]), required=self._strict and not probing)
            case "number":
                return constant(self._number(parts[0]))
            case "string":
                return constant(_ESCAPE.sub(r"\1", parts[0][1:-1]))
            case "dot" if parts[0].data == "name":
                owner = self.compile(parts[0], depth, probing)
                return calls.bean_property(str(parts[0].children[0]), owner, _key(parts[1]), read)
            case "dot":
                return _binary(read, self.compile(parts[0], depth, probing), constant(_key(parts[1])))
            case "index":
                return _binary(read, self.compile(parts[0], depth, probing), self.compile(parts[1], depth))
            case "method":
                return self._method(tree, depth, probing)
            case "function":
                return self._function(parts[0], parts[1:], depth)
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

    def _method(self, tree: "ParseTree", depth: int, probing: bool) -> Evaluator:
        parts: list[Any] = tree.children
        owner, token = self.compile(parts[0], depth, probing), parts[1]
        arguments = [self.compile(part, depth) for part in parts[2:]]
        required = self._checks_members and not probing
        return self._noted(token, lambda: calls.method(_route(parts[0]), owner, _key(token), arguments, required))

    def _function(self, token: "Token", trees: list["ParseTree"], depth: int) -> Evaluator:
        if calls.takes_a_variables_name(token) and trees and trees[0].data == "name":
            # Flowable reads `variables:get(total)` as `variables:get('total')`.
            arguments = [constant(str(trees[0].children[0])), *[self.compile(tree, depth) for tree in trees[1:]]]
        else:
            arguments = [self.compile(tree, depth) for tree in trees]
        return self._noted(token, lambda: calls.function(str(token), arguments))

    def _noted(self, token: "Token", compile_call: Callable[[], Compiled]) -> Evaluator:
        try:
            call = compile_call()
        except ExpressionError as error:
            raise self._code.error(str(error), token.start_pos) from error
        self.calls.append(call)
        return call.evaluator


def _route(tree: Any) -> calls.Route:
    names: list[str] = []
    plain = True
    while tree.data in ("dot", "index", "method"):
        plain = plain and tree.data == "dot"
        if tree.data != "index":
            names.append(_key(tree.children[1]))
        tree = tree.children[0]
    if tree.data not in ("name", "function"):
        return calls.Route((), plain=False)
    return calls.Route((str(tree.children[0]), *reversed(names)), plain and tree.data == "name")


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
