"""The business calendar as a setting."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import pairwise
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from wakeful.errors import ExpressionError
from wakeful.expressions.time.calendar import DEFAULT_CALENDAR, BusinessCalendar, Shift
from wakeful.expressions.time.instants import time_zone

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAY_NUMBERS = {spelling: number for number, name in enumerate(_WEEKDAYS) for spelling in (name, name[:3])}
_SHIFT = re.compile(r"([0-9]{1,2}):([0-5][0-9])\s*-\s*([0-9]{1,2}):([0-5][0-9])")
_HOUR = timedelta(hours=1)
_MAX_HOLIDAYS = 100_000

_Week = tuple[tuple[Shift, ...], ...]


def _zone(value: object) -> tzinfo:
    try:
        return value if isinstance(value, tzinfo) else time_zone(str(value))
    except ExpressionError as error:
        raise ValueError(str(error)) from None


def _week(value: object) -> _Week:
    if not isinstance(value, Mapping):
        raise ValueError('give a table such as {"mon-fri": "9:00-17:00"}')
    week: dict[int, tuple[Shift, ...]] = {}
    for days, hours in value.items():
        for weekday in _weekdays(str(days)):
            if weekday in week:
                raise ValueError(f"{_WEEKDAYS[weekday]} is given twice")
            week[weekday] = _shifts(hours)
    if not any(week.values()):
        raise ValueError("no day has working hours")
    return tuple(week.get(weekday, ()) for weekday in range(7))


def _weekdays(text: str) -> list[int]:
    ends = [_WEEKDAY_NUMBERS.get(name.strip().lower(), -1) for name in text.split("-", 1)]
    if -1 in ends:
        raise ValueError(f"{text!r:.80} is not a weekday such as mon, or a range such as mon-fri")
    return [(ends[0] + distance) % 7 for distance in range((ends[-1] - ends[0]) % 7 + 1)]


def _shifts(value: object) -> tuple[Shift, ...]:
    parts = value if isinstance(value, list | tuple) else re.split("[,&]", str(value))
    shifts = sorted(_shift(text) for part in parts if (text := str(part).strip()))
    if any(later[0] < earlier[1] for earlier, later in pairwise(shifts)):
        raise ValueError(f"the hours {value!r:.80} overlap")
    return tuple(shifts)


def _shift(text: str) -> Shift:
    match = _SHIFT.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r:.80} is not a span of hours such as 9:00-17:00")
    opening, closing = (timedelta(hours=int(match[at]), minutes=int(match[at + 1])) for at in (1, 3))
    if not opening < closing <= timedelta(days=1):
        raise ValueError(f"{text!r} must end after it begins, and by 24:00")
    return opening, closing


def _holidays(value: object) -> frozenset[date]:
    if not isinstance(value, list | tuple | set | frozenset):
        raise ValueError('give a list such as ["2030-12-25", "2030-07-01/2030-07-14"]')
    days: set[date] = set()
    for entry in value:
        first, last = _holiday_range(entry)
        length = (last - first).days + 1
        if len(days) + length > _MAX_HOLIDAYS:
            raise ValueError(f"there may be at most {_MAX_HOLIDAYS:,} holidays")
        days.update(first + timedelta(days=distance) for distance in range(length))
    return frozenset(days)


def _holiday_range(entry: object) -> tuple[date, date]:
    parts = entry if isinstance(entry, list | tuple) else entry.split("/") if isinstance(entry, str) else [entry]
    problem = f"{entry!r:.80} is not a day such as 2030-12-25, or a range such as 2030-07-01/2030-07-14"
    if len(parts) not in (1, 2) or any(
        isinstance(part, datetime) or not isinstance(part, str | date) for part in parts
    ):
        raise ValueError(problem)
    try:
        days = [date.fromisoformat(str(part).strip()) for part in parts]
    except ValueError:
        raise ValueError(problem) from None
    if days[-1] < days[0]:
        raise ValueError(f"{entry!r:.80} ends before it begins")
    return days[0], days[-1]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True)

    timezone: Annotated[tzinfo, PlainValidator(_zone)] = UTC
    hours: Annotated[_Week, PlainValidator(_week)] = DEFAULT_CALENDAR.hours
    holidays: Annotated[frozenset[date], PlainValidator(_holidays)] = frozenset()
    hours_per_day: float | None = Field(default=None, gt=0, le=24)
    hours_per_week: float | None = Field(default=None, gt=0, le=168)
    days_per_month: float = Field(default=DEFAULT_CALENDAR.days_per_month, gt=0, le=31)
    days_per_year: float = Field(default=DEFAULT_CALENDAR.days_per_year, gt=0, le=366)


def _calendar(value: object) -> BusinessCalendar:
    if isinstance(value, BusinessCalendar):
        return value
    if not isinstance(value, dict):
        raise ValueError(f"give a table with any of {', '.join(_Table.model_fields)}")
    table = _Table.model_validate(value)
    weekly = sum((closing - opening) / _HOUR for shifts in table.hours for opening, closing in shifts)
    table.hours_per_day = table.hours_per_day or weekly / sum(map(bool, table.hours))
    table.hours_per_week = table.hours_per_week or weekly
    return BusinessCalendar(**dict(table))


CalendarSetting = Annotated[BusinessCalendar, PlainValidator(_calendar)]
