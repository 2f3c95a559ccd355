"""Warns of the properties of jBPM's own objects that Wakeful lacks, which would read as null."""

import re

from wakeful.formats.jpdl.vocabulary import holds_configuration
from wakeful.formats.markup import Element, attributes_of, tag_of
from wakeful.formats.report import Report

_PROPERTIES = {
    "token": ("id", "name"),
    "processInstance": ("id", "key"),
    "processDefinition": ("name", "version"),
    "contextInstance": ("variables",),
    "taskMgmtInstance": ("swimlaneInstances",),
    "taskInstance": ("id", "name", "description", "actorId", "assignee", "pooledActors", "dueDate", "priority"),
}
_WITH_EXPRESSIONS_AS_TEXT = ("condition", "subject", "text", "description")
_EXPRESSION = re.compile(r"[#$]\{([^{}]*)\}")
_QUOTED = re.compile(r"""(?:'[^']*'|"[^"]*")""")
_PROPERTY = re.compile(rf"(?<![\w.])({'|'.join(_PROPERTIES)})\.(\w++)(?!\s*\()")


def warn_of_lacking(element: Element, report: Report) -> None:
    """Looks at every expression in the element and below it."""
    texts = list(attributes_of(element).values())
    if tag_of(element) in _WITH_EXPRESSIONS_AS_TEXT:
        texts.append(element.text or "")
    for text in texts:
        for code in _EXPRESSION.findall(text):
            warn_if_lacking(code, element, report)
    if not holds_configuration(element):
        for inner in element:
            warn_of_lacking(inner, report)


def warn_if_lacking(code: str, at: Element, report: Report) -> None:
    for owner, name in _PROPERTY.findall(_QUOTED.sub("", code)):
        if name not in _PROPERTIES[owner]:
            known = ", ".join(_PROPERTIES[owner])
            report.warning(at, f"{owner}.{name} is null, unless a variable gives it: {owner} has only {known}")
