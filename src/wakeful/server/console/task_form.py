"""A task's form: a control for each field that can hold its present value, and the values that come back."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

from wakeful.errors import InvalidArgument
from wakeful.server.console.fields import shown, value_of
from wakeful.views.messages_and_tasks import Field, misfit_of

_NUMBER_TYPES = ("long", "integer", "int", "double", "number")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_ANSWERS = {"true": "Yes", "false": "No"}
_AS_IT_IS = "as it is"


@dataclass(frozen=True, slots=True)
class Control:
    field: Field
    kind: Literal["checkbox", "select", "number", "date", "textarea", "text"]
    text: str
    """What the browser sends if it is left alone."""
    options: dict[str, str]
    misfit: str | None


def control(field: Field) -> Control:
    """A browser empties a control that cannot hold its value, so such a value gets a plainer one."""
    value, misfit = field.value, None if field.readonly else misfit_of(field)
    text = _as_sent("" if value is None else value if type(value) is str else shown(value).text)
    if field.type == "boolean":
        if isinstance(value, bool | None):
            return Control(field, "checkbox", "true" if value else "", {}, None)
        return Control(field, "select", _AS_IT_IS, {_AS_IT_IS: f"{text} (as it is)"} | _ANSWERS, misfit)
    if field.options:
        text = str(value) if str(value) in field.options and value is not None else text
        options = {"": ""} | {each: label or each for each, label in field.options.items()}
        return Control(field, "select", text, options | {text: options.get(text, text)}, misfit)
    if field.type in _NUMBER_TYPES and not misfit and (not text or _NUMBER.fullmatch(text)):
        return Control(field, "number", text, {}, None)
    if field.type == "date" and isinstance(value, date | None):
        return Control(field, "date", value.isoformat()[:10] if value else "", {}, misfit)
    return Control(field, "textarea" if "\n" in text else "text", text, {}, misfit)


def changes(fields: list[Field], answers: Mapping[str, str]) -> dict[str, Any]:
    """A value that was left alone is left out, and so keeps what its control could not show of it."""
    values = {}
    for position, each in enumerate(map(control, fields)):
        is_box = each.kind == "checkbox"
        text = _as_sent(answers.get(f"field{position}", "" if is_box else each.text))
        if not each.field.readonly and (text != each.text or (is_box and each.field.value is None)):
            values[each.field.name] = _value_of(each.field, text)
    return values


def _as_sent(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")


def _value_of(field: Field, text: str) -> Any:
    """The engine makes numbers and dates of text itself, and checks the field's limits."""
    if field.type == "boolean":
        return text == "true"
    if not text:
        return None
    if field.type == "date" and isinstance(field.value, date):
        try:
            day = date.fromisoformat(text.strip())
        except ValueError:
            raise InvalidArgument(f"the field {field.name!r} must be a date such as 2030-01-31") from None
        return datetime.combine(day, field.value.timetz()) if isinstance(field.value, datetime) else day
    is_structured = isinstance(field.value, list | dict) or field.type != "string"
    if (
        field.type in (*_NUMBER_TYPES, "date")
        or field.options
        or isinstance(field.value, str | None)
        or not is_structured
    ):
        return text
    present = shown(field.value)
    return value_of(text, present.kind, present.types)
