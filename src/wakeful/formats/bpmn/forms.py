"""Reads the form fields of a user task: `camunda:formData`, and Activiti's `formProperty`."""

import math
import re

from msgspec.structs import replace

from wakeful.expressions import Expression
from wakeful.formats.bpmn.document import Document
from wakeful.formats.bpmn.languages import lenient, problem_with
from wakeful.formats.bpmn.vocabulary import CAMUNDA, attribute, extensions, id_of, is_true
from wakeful.formats.xml import Element, children
from wakeful.model import FormField

_LIMITS = ("min", "max", "minlength", "maxlength")
_NUMBER = re.compile(r"-?[0-9]{1,18}(?:\.[0-9]+)?")
_PIECE = re.compile(r"(?P<letters>([A-Za-z])\2*)|'(?P<quoted>[^']*)'|.")
# By a run of letters, else by its letter.
_CODES = {"yy": "%y", "YY": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"} | {
    letter: f"%{code}" for letter, code in zip("yYMdHhmsSaEZX", "YYmdHHMSfpazz", strict=True)
}


def task_text(document: Document, at: Element, text: str) -> Expression | None:
    """A setting that cannot be read does not hold up the deployment."""
    if text and (problem := problem_with(lenient(text))):
        document.report.warning(at, f"this setting has no effect: {problem}")
        return None
    return lenient(text) if text else None


def read_form_fields(document: Document, task: Element) -> tuple[FormField, ...]:
    forms = extensions(task, CAMUNDA, "formData")
    fields = [_field(document, field) for form in forms for field in children(form, "formField")]
    fields += [_property(document, each) for each in extensions(task, CAMUNDA, "formProperty")]
    if not all(field.name for field in fields):
        document.report.warning(task, "a form field without an id has no effect")
    return tuple(field for field in fields if field.name)


def _field(document: Document, field: Element) -> FormField:
    kind = attribute(field, "type")
    constraints = {
        attribute(constraint, "name"): attribute(constraint, "config")
        for validation in children(field, "validation")
        for constraint in children(validation, "constraint")
    }
    limits = {name: float(text) for name, text in constraints.items() if name in _LIMITS and _NUMBER.fullmatch(text)}
    for name in constraints:
        if name not in (*limits, "required", "readonly"):
            document.report.warning(field, f"the constraint {name!r} of the field {id_of(field)!r} is not checked")
    # Camunda's `max` and `maxlength` exclude their bounds.
    if "maxlength" in limits:
        limits["maxlength"] -= 1
    if "max" in limits:
        limits["max"] = math.ceil(limits["max"]) - 1 if kind == "long" else math.nextafter(limits["max"], -math.inf)
    return replace(
        _typed(document, field, attribute(field, "defaultValue")),
        label=attribute(field, "label"),
        required="required" in constraints,
        readonly="readonly" in constraints,
        limits=limits,
    )


def _property(document: Document, field: Element) -> FormField:
    if attribute(field, "expression"):
        document.report.warning(field, f"the field {id_of(field)!r} sets a variable of its name, not its expression")
    return replace(
        _typed(document, field, attribute(field, "default")),
        name=attribute(field, "variable") or id_of(field),
        label=attribute(field, "name"),
        required=is_true(field.get("required")),
        readonly=not is_true(field.get("writable"), default=True),
    )


def _typed(document: Document, field: Element, default: str) -> FormField:
    """What both kinds of field write alike."""
    kind = attribute(field, "type") or "string"
    is_boolean = kind == "boolean" and default in ("true", "false")
    is_number = kind in ("long", "double") and _NUMBER.fullmatch(default)
    return FormField(
        name=id_of(field),
        type=kind,
        default=task_text(document, field, f"${{{default}}}" if is_boolean or is_number else default),
        options={id_of(value): attribute(value, "name") for value in children(field, "value")},
        pattern=_date_pattern(document, field) if kind == "date" else None,
    )


def _date_pattern(document: Document, field: Element) -> str | None:
    """Java's SimpleDateFormat, for `strptime`."""
    written = attribute(field, "datePattern") or "dd/MM/yyyy"
    pieces = [(match["letters"], match["quoted"], match[0]) for match in _PIECE.finditer(written)]
    # Models often have `hh` with no AM or PM, and mean the hour of the day.
    codes = _CODES | ({"h": "%I"} if any(letters == "a" for letters, _, _ in pieces) else {})
    translated = ""
    used = []
    for letters, quoted, text in pieces:
        if letters:
            used.append(codes.get(letters) or codes.get(letters[0]))
            translated += used[-1] or ""
        else:
            translated += (text if quoted is None else quoted or "'").replace("%", "%%")
    if None in used or len(set(used)) < len(used):
        message = f"the datePattern {written!r} of the field {id_of(field)!r} cannot be read, so it takes only ISO 8601"
        document.report.warning(field, message)
        return None
    return translated
