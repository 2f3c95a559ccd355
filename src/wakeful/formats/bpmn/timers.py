"""Reads timer definitions, in ISO 8601, cron, an expression, or jBPM's short form."""

import re
from collections.abc import Callable

from wakeful.errors import ExpressionError
from wakeful.expressions import Expression, is_literal, parse_cycle, parse_duration, parse_moment
from wakeful.expressions.time.cron import first_weekdays, with_monday_first
from wakeful.formats.bpmn.document import Document, Target
from wakeful.formats.bpmn.expressions import feel, has_el, plain_value, strict
from wakeful.formats.bpmn.languages import evaluable, handled, is_inline, source_of, stated_language
from wakeful.formats.bpmn.vendors import setting
from wakeful.formats.bpmn.vocabulary import parts
from wakeful.formats.findings import line_of
from wakeful.formats.xml import Element, tag_of, text_of
from wakeful.model import Timer

# In the order in which Camunda 7 looks for them.
_PARSERS: dict[str, Callable[[str], object]] = {
    "timeDate": parse_moment,
    "timeCycle": parse_cycle,
    "timeDuration": parse_duration,
}
_SPAN = re.compile(r"(?:R\d*/|(?P<start>\d[^/]*)/)?(?P<span>P[^/]+)")
_ENDLESS = re.compile(r"R/|[0-9*@]")
_SHORT = re.compile(r"(?:(\d{1,9})d)?\s*(?:(\d{1,9})h)?\s*(?:(\d{1,9})m)?\s*(?:(\d{1,9})s)?\s*(?:(\d{1,15})(?:ms)?)?")


def read_timer(document: Document, definition: Element, name: str) -> Timer | None:
    times = [time for tag in _PARSERS for time in parts(definition, tag) if source_of(time)]
    if not times:
        document.report.error(definition, "a timer needs one of timeDate, timeDuration and timeCycle")
        return None
    time, tag, line = times[0], tag_of(times[0]), line_of(definition)
    if len(times) > 1:
        document.report.warning(definition, f"the timer has several times, and only its {tag} counts")
    if setting(time, "endDate"):
        document.report.unsupported(time, "the endDate of a cycle")
    if document.target is Target.JBPM and tag != "timeDate" and (spans := _short_form(text_of(time))):
        return Timer(name=name, duration=spans[0], repeat=spans[-1] if tag == "timeCycle" else None, line=line)
    value = _as_one_span(time) or {tag: _value(document, time)}
    cycle = value.get("timeCycle")
    return Timer(
        name=name,
        date=value.get("timeDate"),
        duration=value.get("timeDuration"),
        cycle=cycle,
        line=line,
        monday_first=bool(cycle and document.monday_first and not is_literal(cycle)),
        counts_firings=bool(cycle and document.target is Target.ZEEBE and not _ENDLESS.match(cycle.text)),
    )


def _as_one_span(time: Element) -> dict[str, Expression]:
    """Camunda 7 also takes a duration as a date, and as a duration `R3/PT1H`, which fires once, or `DATE/PT1H`."""
    match, tag = _SPAN.fullmatch(text_of(time)), tag_of(time)
    if not match or tag == "timeCycle" or (tag == "timeDate" and match["span"] != match[0]):
        return {}
    texts = {"timeDate": match["start"], "timeDuration": match["span"]}
    texts = {kind: text for kind, text in texts.items() if text}
    if any(_problem(kind, text) for kind, text in texts.items()):
        return {}
    return {kind: strict(text) for kind, text in texts.items()}


def _value(document: Document, time: Element) -> Expression:
    text = source_of(time)
    if text.startswith("="):
        return feel(text)
    if tag_of(time) == "timeCycle" and not has_el(text):
        text = _with_its_weekdays(document, time, text)
    problem = None if has_el(text) else _problem(tag_of(time), text)
    if problem is None and is_inline(time):
        return strict(text)
    if stated_language(time).lower() not in ("", "cron") or document.target is Target.SPIFF or not is_inline(time):
        return evaluable(document, time) or plain_value(text) or handled(document, time, "", text)
    if "(" in text:
        return evaluable(document, time) or handled(document, time, "", text)
    document.report.error(time, problem or "")
    return strict("${null}")


def _with_its_weekdays(document: Document, time: Element, text: str) -> str:
    """Cron, spelled so that its weekday numbers mean what they do to the file's engine."""
    quartz, spring = first_weekdays(text) or (None, None)
    if document.target is Target.ZEEBE or (spring and document.monday_first):
        return with_monday_first(text)
    if spring and document.monday_first is None:
        if _problem("timeCycle", text):  # Only Spring has a weekday 0.
            return with_monday_first(text)
        document.report.warning(
            time,
            f"in {text!r} the first weekday is read as {quartz}, as Quartz and Camunda up to 7.23 do; Spring and "
            f"Camunda from 7.24 on read it as {spring}. Write the weekdays by name to say which is meant",
        )
    return text


def _problem(tag: str, text: str) -> str | None:
    try:
        _PARSERS[tag](text)
    except ExpressionError as error:
        return str(error)
    return None


def _short_form(text: str) -> list[Expression]:
    """`1h30m`, or a delay and a period as in `1d###12h`. Nothing if the text is something else."""
    spans = []
    for piece in text.split("###", 1):
        match = _SHORT.fullmatch(" ".join(piece.split()))
        if not match or not match[0]:
            return []
        days, hours, minutes, seconds, milliseconds = (int(number or 0) for number in match.groups())
        whole, rest = divmod(seconds * 1000 + milliseconds, 1000)
        spans.append(strict(f"P{days}DT{hours}H{minutes}M{whole}.{rest:03}S"))
    return spans
