"""Timers that repeat: ISO 8601 repeating intervals, and cron."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from wakeful.errors import ExpressionError
from wakeful.expressions.el.coercion import as_text
from wakeful.expressions.quoting import describe, quote
from wakeful.expressions.time.calendar import DEFAULT_CALENDAR, BusinessCalendar
from wakeful.expressions.time.cron import is_cron, parse_cron
from wakeful.expressions.time.durations import Duration, parse_duration
from wakeful.expressions.time.instants import parse_moment, read_datetime

# A zone's name has slashes too, but no part of it begins with a digit or looks like a duration.
_MOMENT = r"[0-9][^/]*(?:/(?!P[0-9T])[A-Za-z][^/]*){0,2}"
_CYCLE = re.compile(
    rf"R(?P<count>[0-9]{{0,9}})(?:/(?P<start>{_MOMENT}))?(?:/(?P<interval>-?P[^/]*))?(?:/(?P<end>{_MOMENT}))?"
)
_LONGEST_MONTH = timedelta(days=31)
_MAX_BUSINESS_STEPS = 1_000


class Slot(NamedTuple):
    steps: int
    """How many intervals lie between the origin and it."""
    due: datetime


class Cycle(Struct, frozen=True):
    count: int | None
    """How often it fires, which may be never. None is without end."""
    start: datetime | None
    """On the clock that it is counted by."""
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


def slot_after(interval: str, origin: datetime, moment: datetime, calendar: BusinessCalendar) -> Slot | None:
    """The first of the origin and its repeats that is later than `moment`. None if cron has no more."""
    if is_cron(interval):
        due = parse_cron(interval).after(moment)
        return Slot(1, due) if due else None
    step = parse_duration(interval)
    if not step.business:
        return step_after(step, origin, moment)
    # Working time can only be walked through, so after a long gap it is counted from its end.
    due, steps = origin, 0
    while due <= moment:
        steps += 1
        due = step.after(due if steps < _MAX_BUSINESS_STEPS else moment, calendar)
    return Slot(steps, due)


def step_after(step: Duration, origin: datetime, moment: datetime) -> Slot:
    """Each slot is counted from the origin, on its clock, so none drifts."""
    steps = max(0, (moment - origin.astimezone(UTC)) // (step.months * _LONGEST_MONTH + step.delta) - 1)
    while (due := parse_moment(Duration(step.months * steps, step.delta * steps).after(origin))) <= moment:
        steps += 1
    return Slot(steps, due)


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
    # Days and months keep their time on the start's clock. Hours are elapsed time, even 24 of them.
    if start and match["interval"] and "T" not in interval and (local := read_datetime(match["start"].strip())).tzinfo:
        start = local
    return Cycle(count, start, interval, end)
