"""Mail is a one-way call to the service `mail`."""

from textwrap import dedent

from wakeful.expressions import Dialect, Expression
from wakeful.formats.findings import Report, line_of
from wakeful.formats.jpdl.vocabulary import MAIL_ATTRIBUTES
from wakeful.formats.xml import Element, child
from wakeful.model import MAIL, Assign, Notify, Request

_RECIPIENTS = ("to", "actors", "cc", "cc-actors", "bcc", "bcc-actors")
_NULL = Expression("#{null}")


def read_mail(element: Element, report: Report) -> Notify | None:
    """From a `mail` or a `mail-node`."""
    parts = {name: Expression(text) for name in MAIL_ATTRIBUTES if (text := _part(element, name))}
    # A template may know the recipients.
    deciding = tuple(name for name in (*_RECIPIENTS, "template") if name in parts)
    if not deciding:
        report.warning(element, "the mail has no recipient and no template, so nothing is sent")
        return None
    return _notify(parts, deciding, element)


def mail_to_assignee(template: str, at: Element) -> Notify:
    parts = {"actors": Expression("#{taskInstance.actorId}"), "template": Expression(template, Dialect.TEXT)}
    return _notify(parts, ("actors",), at)


def _part(element: Element, name: str) -> str:
    inner = child(element, name) if name in ("subject", "text") else None
    return element.get(name, "" if inner is None else dedent(inner.text or "")).strip()


def _notify(parts: dict[str, Expression], deciding: tuple[str, ...], at: Element) -> Notify:
    entries = {name: parts.get(name, _NULL) for name in MAIL_ATTRIBUTES}
    if "template" in parts:
        entries |= {"task": Expression("#{taskInstance}"), "variables": Expression("#{contextInstance.variables}")}
    request = Request(service=MAIL, mappings=tuple(Assign(name=name, value=value) for name, value in entries.items()))
    return Notify(request=request, needs_one_of=deciding, line=line_of(at))
