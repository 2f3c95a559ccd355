"""Timers that repeat: ISO 8601 repeating intervals, and cron."""

import re
from datetime import datetime, timedelta

from msgspec import Struct

from wakeful.errors import ExpressionError
from wakeful.expressions.business import DEFAULT_CALENDAR, BusinessCalendar
from wakeful.expressions.coercion import as_text
from wakeful.expressions.cron import is_cron, parse_cron
from wakeful.expressions.durations import parse_duration
from wakeful.expressions.moments import parse_moment
from wakeful.expressions.quoting import describe, quote

# A zone's name has slashes too, but no part of it begins with a digit or looks like a duration.
_MOMENT = r"[0-9][^/]*(?:/(?!P[0-9T])[A-Za-z][^/]*){0,2}"
_CYCLE = re.compile(
    rf"R(?P<count>[0-9]{{0,9}})(?:/(?P<start>{_MOMENT}))?(?:/(?P<interval>-?P[^/]*))?(?:/(?P<end>{_MOMENT}))?"
)


class Cycle(Struct, frozen=True):
    count: int | None
    """How often it fires, which may be never. None is without end."""
    start: datetime | None
    interval: str
    """A positive ISO 8601 duration or a cron expression, for `following`."""
    end: datetime | None = None
    """It does not fire after this."""

    def first(self, now: datetime, calendar: BusinessCalendar = DEFAULT_CALENDAR) -> datetime | None:
        """None if it never fires."""
        if self.count == 0:
            return None
        due = self.start or following(self.interval, now, calendar)
        return None if due and self.end and due > self.end else due


def following(interval: str, previous: datetime, calendar: BusinessCalendar = DEFAULT_CALENDAR) -> datetime | None:
    """The firing after `previous`, by a duration or a cron expression. None if cron has no more."""
    if is_cron(interval):
        return parse_cron(interval).after(previous)
    return parse_duration(interval).after(previous, calendar)


def parse_cycle(value: object) -> Cycle:
    """Reads `R[count]/[start/]duration[/end]`, `R[count]/start/end` or cron."""
    text = value.strip() if isinstance(value, str) else ""
    if is_cron(text):
        parse_cron(text)
        return Cycle(None, None, text)
    match = _CYCLE.fullmatch(text)
    if not match or not (match["interval"] or match["end"]):
        raise ExpressionError(f"{describe(value)} is not a cycle such as 'R3/PT10M' or '0 0 9 * * MON'")
    count = int(match["count"]) if match["count"] else None
    start, end = (parse_moment(match[part]) if match[part] else None for part in ("start", "end"))
    interval = match["interval"]
    if not interval:
        # In ISO 8601 the two moments bound the first interval, not the repetition.
        interval, end = as_text(end - start if start and end else timedelta(0)), None
    if not parse_duration(interval).is_positive:
        raise ExpressionError(f"{quote(text)}: the interval of a cycle must be positive")
    return Cycle(count, start, interval, end)
