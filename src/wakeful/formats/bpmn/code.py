"""Reads what a task or a listener runs: a delegate, an expression or a script."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from wakeful.expressions import Expression, asked_names
from wakeful.formats import beans
from wakeful.formats.bpmn.document import Document
from wakeful.formats.bpmn.languages import feel, has_el, is_el, is_feel, lenient, problem_with, strict
from wakeful.formats.bpmn.vocabulary import attribute
from wakeful.formats.findings import line_of
from wakeful.formats.xml import Element, child, text_of
from wakeful.model import Evaluate, Handle

Code = Handle | Evaluate
"""A task makes a service of the `Handle`."""

_SETTER = re.compile(r"(?:task|(?:task\.)?execution(?:\.processInstance)?)\.setVariable(Local)?")
_NAME_IN_QUOTES = re.compile(r"""(['"])([^'"]+)\1""")
_FIRST_CALL = re.compile(r"[#$]\{\s*(\w+(?:\.\w+)+)\s*\(")


def bound_script(document: Document, at: Element, role: str, source: str) -> Handle:
    return Handle(name=document.name_code(at, role), source=source, line=line_of(at))


def read_delegate(document: Document, at: Element, role: str, text: str) -> Handle:
    """The bean that a delegateExpression names. One that computes its bean binds as a script does."""
    name = beans.referenced_name(text)
    return Handle(name=name, line=line_of(at)) if name else bound_script(document, at, role, text)


def read_expression(document: Document, at: Element, role: str, text: str) -> Code:
    name, written = beans.bean_call(text) or ("", "")
    arguments, action = beans.split_arguments(written), Evaluate(expression=strict(text), line=line_of(at))
    setter = _SETTER.fullmatch(name)
    if setter and len(arguments) == 2 and (target := _NAME_IN_QUOTES.fullmatch(arguments[0])):
        action = replace(action, expression=strict(f"${{{arguments[1]}}}"), result=target[2], local=bool(setter[1]))
    elif name and not name.startswith("execution."):
        return Handle(name=name, arguments=tuple(map(_argument, arguments)), line=line_of(at))
    return bound_script(document, at, role, text) if _is_a_program(action.expression) else action


def _is_a_program(expression: Expression) -> bool:
    """Whether it drives Camunda's own objects, or makes a chain of calls on a bean, rather than computing a value."""
    first = _FIRST_CALL.match(expression.text)
    prefixes = ("execution.", f"{first[1]}.") if first else ("execution.",)
    return not problem_with(expression) and any(name.startswith(prefixes) for name in asked_names(expression))


def _argument(code: str) -> Expression:
    # A bare name may be one of Java's objects, such as `task`, which the bound code does without.
    return lenient(f"${{{code}}}") if beans.is_variable(code) else strict(f"${{{code}}}")


def read_inline_script(document: Document, at: Element, role: str, language: str, text: str) -> Code:
    if is_feel(language):
        return Evaluate(expression=feel(text), line=line_of(at))
    # JUEL is Camunda's default, but other engines also leave their language unsaid.
    if is_el(language) or (not language and text.startswith(("${", "#{"))):
        return read_expression(document, at, role, text)
    return bound_script(document, at, role, text)


def read_fields(document: Document, fields: Iterable[Element]) -> dict[str, str | Expression]:
    """The values of `camunda:field` elements."""
    values: dict[str, str | Expression] = {}
    for field in fields:
        name = attribute(field, "name")
        text = field.get("expression") or text_of(child(field, "expression"))
        if not name:
            document.report.error(field, "a field needs a name")
        elif has_el(text):
            values[name] = strict(text)
        else:
            values[name] = text or field.get("stringValue") or text_of(child(field, "string"))
    return values
