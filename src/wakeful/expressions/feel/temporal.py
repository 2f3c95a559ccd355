"""Reading, writing and shifting FEEL's dates, times and durations. Bad input raises ValueError."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from wakeful.errors import ExpressionError
from wakeful.expressions.el.coercion import as_text
from wakeful.expressions.feel.kinds import Months
from wakeful.expressions.time.durations import parse_duration
from wakeful.expressions.time.instants import read_datetime

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_CLOCK = re.compile(r"T?([0-9]{2}:[0-9]{2}.*)")
_MONTHS = re.compile(r"-?P(?:[0-9]+[YM]){1,2}")
# Lends a date to a time of day, for arithmetic and for the offset of a named zone.
_SOME_DAY = date(2001, 1, 15)


def read_temporal(text: str) -> date | time | timedelta | Months:
    """What an `@` literal means."""
    if text.startswith(("P", "-P")):
        return read_duration(text)
    if _DATE.fullmatch(text):
        return date.fromisoformat(text)
    return read_date_and_time(text) if _DATE.match(text) else read_time(text)


def read_date_and_time(text: str) -> datetime:
    if not _DATE.match(text):
        raise ValueError("not a date and time")
    try:
        return read_datetime(text)
    except ExpressionError as error:
        raise ValueError(str(error)) from error


def read_time(text: str) -> time:
    clock = _CLOCK.fullmatch(text)
    if not clock:
        raise ValueError("not a time")
    return read_date_and_time(f"{_SOME_DAY}T{clock[1]}").timetz()


def read_duration(text: str) -> timedelta | Months:
    try:
        duration = parse_duration(text)
    except ExpressionError as error:
        raise ValueError(str(error)) from error
    if _MONTHS.fullmatch(text):
        return Months(duration.months)
    if duration.months or "P" not in text:
        raise ValueError("a duration has either years and months, or days and time")
    return duration.delta


def instant(value: date | time) -> datetime:
    """For comparing and subtracting. No offset means UTC."""
    if isinstance(value, time):
        value = datetime.combine(_SOME_DAY, value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def shifted(value: date | time, delta: timedelta) -> date | time:
    """By elapsed time, also where the clocks change on the way."""
    if isinstance(value, time):
        return (datetime.combine(_SOME_DAY, value) + delta % timedelta(days=1)).timetz()
    if not isinstance(value, datetime):
        return (instant(value) + delta).date()
    return (instant(value) + delta).astimezone(value.tzinfo) if value.tzinfo else value + delta


def temporal_text(value: date | time | timedelta | Months) -> str:
    if isinstance(value, Months):
        years, months = divmod(abs(value.count), 12)
        parts = (f"{years}Y" if years else "") + (f"{months}M" if months else "")
        return f"{'-' if value.count < 0 else ''}P{parts or '0Y'}"
    if not isinstance(value, datetime | time):
        return as_text(value)
    local = value.replace(tzinfo=None).isoformat()
    written = local.rstrip("0") if value.microsecond else local
    if isinstance(value.tzinfo, ZoneInfo):
        return f"{written}@{value.tzinfo.key}"
    return written + value.isoformat().removeprefix(local).replace("+00:00", "Z")


def temporal_property(value: date | time | timedelta | Months, name: str) -> Any:
    if isinstance(value, Months):
        parts = {"years": abs(value.count) // 12, "months": abs(value.count) % 12}
        return parts[name] * (-1 if value.count < 0 else 1) if name in parts else None
    if isinstance(value, timedelta):
        days, seconds = abs(value).days, abs(value).seconds
        parts = {"days": days, "hours": seconds // 3600, "minutes": seconds // 60 % 60, "seconds": seconds % 60}
        return parts[name] * (-1 if value.days < 0 else 1) if name in parts else None
    properties: dict[str, Any] = {}
    if isinstance(value, date):
        properties |= {"year": value.year, "month": value.month, "day": value.day, "weekday": value.isoweekday()}
    if isinstance(value, datetime | time):
        zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
        properties |= {"hour": value.hour, "minute": value.minute, "second": value.second}
        properties |= {"time offset": value.utcoffset(), "timezone": zone}
    return properties.get(name)
