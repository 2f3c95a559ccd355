"""Makes expressions of text, in each dialect that a BPMN file can have."""

import re
from collections.abc import Iterable

from wakeful.errors import ExpressionError
from wakeful.expressions import Dialect, Expression, compile_expression
from wakeful.formats import beans

_EL_WORDS = frozenset("and or not eq ne lt gt le ge div mod empty void".split())  # noqa: SIM905
_QUOTED = re.compile(r"""'([^'\\]*)'|"([^"\\]*)\"""")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")
NULL = Expression("${null}", Dialect.STRICT_EL)


def strict(text: str) -> Expression:
    return Expression(text, Dialect.STRICT_EL)


def lenient(text: str) -> Expression:
    return Expression(text, Dialect.EL)


def literal(text: str) -> Expression:
    return Expression(text, Dialect.TEXT)


def feel(text: str) -> Expression:
    return Expression(text.strip().removeprefix("=").strip(), Dialect.FEEL)


def list_of(items: Iterable[Expression]) -> Expression:
    return Expression("", Dialect.LIST, tuple(items))


def feel_or_text(text: str) -> Expression:
    """A value as Zeebe writes it."""
    return feel(text) if text.startswith("=") else literal(text)


def feel_or_el(text: str) -> Expression:
    """A name, where the file may be for either Camunda."""
    return feel(text) if text.startswith("=") else strict(text)


def has_el(text: str) -> bool:
    return "${" in text or "#{" in text


def is_computed(text: str) -> bool:
    return text.startswith("=") or has_el(text)


def problem_with(expression: Expression) -> str | None:
    try:
        compile_expression(expression)
    except ExpressionError as error:
        return str(error)
    return None


def variable_code(name: str) -> str:
    """EL that reads a variable, whose name may be any text."""
    if beans.is_variable(name) and name not in _EL_WORDS:
        return name
    return "execution.getVariable('{}')".format(re.sub(r"['\\]", r"\\\g<0>", name))


def variable(name: str, dialect: Dialect = Dialect.EL) -> Expression:
    return Expression(f"${{{variable_code(name)}}}", dialect)


def plain_value(text: str) -> Expression | None:
    """A quoted text, a number or a variable, which read alike in every language."""
    if quoted := _QUOTED.fullmatch(text):
        return literal(quoted[1] or quoted[2] or "")
    if _NUMBER.fullmatch(text) or text.lower() in ("true", "false"):
        return strict(f"${{{text.lower()}}}")
    if text in ("None", "null"):
        return NULL
    return variable(text, Dialect.STRICT_EL) if beans.is_variable(text) else None
