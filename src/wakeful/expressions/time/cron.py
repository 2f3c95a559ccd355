"""Cron as Unix, Quartz and Spring write it. cronsim does the searching; this translates for it."""

import re
from bisect import bisect_left
from calendar import SATURDAY, SUNDAY, monthrange
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache, partial
from typing import NamedTuple

from cronsim import CronSim, CronSimError

from wakeful.errors import ExpressionError
from wakeful.expressions.quoting import quote

_SHAPE = re.compile(r"@[a-z]+|[0-9*]\S*(?:\s+\S+){4,6}")
_MAX_LENGTH = 1000
_FARTHEST_YEARS = 50
_YEARS = range(1970, 2200)
_SECOND = timedelta(seconds=1)
_SOME_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)
_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_RANGE = re.compile(r"([0-9]+)-([0-9]+)(?:/([0-9]+))?")
_WEEKDAY_NUMBER = re.compile(r"(?<![#/0-9])[0-7](?![0-9])")
_YEAR_TERM = re.compile(r"(?:\*|([0-9]{4})(?:-([0-9]{4}))?)(?:/([1-9][0-9]*))?")
_RELATIVE_DAY = re.compile(r"(?:L-(?P<before_last>[12]?[0-9]|30)|(?P<day>[12][0-9]|3[01]|0?[1-9])(?=W))(?P<working>W)?")


class Cron(NamedTuple):
    fields: str
    """As cronsim reads them."""
    allows_day: Callable[[date], bool] | None = None
    """What cronsim cannot say about the day of the month."""
    years: tuple[int, ...] | None = None

    def after_in(self, moment: datetime, zone: tzinfo) -> datetime | None:
        """By the clocks of that zone, with the result in UTC. cronsim's own zones go wrong with six fields."""
        _, minute, hour, *_ = self.fields.split()
        search = self._by_elapsed_time if hour.startswith("*") or minute.startswith("*") else self._once_a_day
        try:
            return search(moment.astimezone(UTC), zone)
        except OverflowError:
            return None

    def _once_a_day(self, moment: datetime, zone: tzinfo) -> datetime | None:
        """A time that comes twice counts the first time, and one that is skipped counts when the clocks jump."""
        wall: datetime | None = moment + _offset(moment, zone)
        while wall and (wall := self.after(wall)):
            early, late = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            due = early if early <= late else _change_between(late, early, zone)
            if due > moment:
                return due
        return None

    def _by_elapsed_time(self, moment: datetime, zone: tzinfo) -> datetime | None:
        """What runs every hour or more often does so in a repeated hour too."""
        offset = _offset(moment, zone)
        while wall := self.after(moment + offset):
            if _offset(wall - offset, zone) == offset:
                return wall - offset
            change = _change_between(moment + _SECOND, wall - offset, zone, offset)
            moment, offset = change - _SECOND, _offset(change, zone)
        return None

    def after(self, moment: datetime) -> datetime | None:
        """In UTC."""
        moment = moment.astimezone(UTC)
        last_year = self.years[-1] if self.years else moment.year + _FARTHEST_YEARS
        try:
            while (due := next(CronSim(self.fields, moment), None)) and due.year <= last_year:
                if self.years and due.year not in self.years:
                    moment = datetime(due.year + 1, 1, 1, tzinfo=UTC) - _SECOND
                elif self.allows_day and not self.allows_day(due.date()):
                    moment = datetime.combine(due, time.max, UTC)
                else:
                    return due
        except OverflowError:
            return None
        return None


def _offset(moment: datetime, zone: tzinfo) -> timedelta:
    return moment.astimezone(zone).utcoffset() or timedelta(0)


def _change_between(first: datetime, last: datetime, zone: tzinfo, before: timedelta | None = None) -> datetime:
    """The first second at which the zone no longer has the offset from before."""
    first, before = first.replace(microsecond=0), _offset(first, zone) if before is None else before
    seconds = range((last - first) // _SECOND + 1)
    return first + _SECOND * bisect_left(seconds, True, key=lambda n: _offset(first + n * _SECOND, zone) != before)


def is_cron(text: str) -> bool:
    return bool(_SHAPE.fullmatch(text.strip()))


def with_monday_first(text: str) -> str:
    """Spelled so that it is read as Spring does, which allows a `?` too but has Monday as 1."""
    return text.replace("?", "*") if is_cron(text) and len(text.split()) == 6 else text


def first_weekdays(text: str) -> tuple[str, str] | None:
    """If Quartz and Spring read its weekdays differently: what the first number names for each."""
    fields = text.split()
    if with_monday_first(text) == text or not (number := _WEEKDAY_NUMBER.search(fields[5])):
        return None
    day = int(number[0])
    return _WEEKDAYS[day - 1], _WEEKDAYS[day % 7]


@lru_cache(maxsize=256)
def parse_cron(text: str) -> Cron:
    try:
        if len(text) > _MAX_LENGTH:
            raise ValueError(f"it may be at most {_MAX_LENGTH} characters long")
        cron = _translate(_MACROS.get(text.strip(), text).upper().split())
        CronSim(cron.fields, _SOME_MOMENT)
    except (CronSimError, ValueError, TypeError) as error:
        raise ExpressionError(f"{quote(text)} is not a cron expression: {str(error).lower()}") from error
    return cron


def _translate(fields: list[str]) -> Cron:
    if len(fields) == 1:
        raise ValueError(f"the macros are {', '.join(_MACROS)}")
    unix = len(fields) == 5
    second, minute, hour, day, month, weekday, *year = ["0", *fields] if unix else fields
    # Quartz demands a `?`, which Spring's users seldom write.
    quartz = not unix and (bool(year) or "?" in (day, weekday))
    day, weekday = ("*" if field == "?" else field for field in (day, weekday))
    weekday = _quartz_weekdays(weekday) if quartz else weekday if unix else weekday.replace("*/", "1-7/")
    day = _unwrapped(day, 1, 31)
    allows_day: Callable[[date], bool] | None = None
    if relative := _RELATIVE_DAY.fullmatch(day):
        allows_day, day = partial(_is_relative_day, relative), "*"
    elif not unix and "*" not in (day, weekday):
        # Unix is content with either field; Spring wants both.
        allows_day, day = CronSim(f"0 0 {day} * *", _SOME_MOMENT).match_dom, "*"
    translated = (
        _unwrapped(second, 0, 59),
        _unwrapped(minute, 0, 59),
        _unwrapped(hour, 0, 23),
        day,
        _unwrapped(_numbered(month, _MONTHS, 1), 1, 12),
        _unwrapped(_numbered(weekday, _WEEKDAYS, 0), 0, 6),
    )
    return Cron(" ".join(translated), allows_day, _years(year[0]) if year and year != ["*"] else None)


def _numbered(field: str, names: tuple[str, ...], first: int) -> str:
    return re.sub("|".join(names), lambda name: str(names.index(name[0]) + first), field)


def _quartz_weekdays(field: str) -> str:
    """Quartz counts from Sunday as 1."""

    def lowered(number: re.Match[str]) -> str:
        if not 1 <= int(number[0]) <= 7:
            raise ValueError("beside a '?' the weekdays are 1 (sunday) to 7")
        return str(int(number[0]) - 1)

    numbers = _numbered("7" if field == "L" else field, _WEEKDAYS, 1)
    return re.sub(r"(?<![-0-9])([0-6])/", r"\1-6/", re.sub(r"(?<![#/0-9])[0-9]+", lowered, numbers))


def _unwrapped(field: str, lowest: int, highest: int) -> str:
    """Spells out the ranges that run over the end, such as 22-2."""

    def spelled_out(span: re.Match[str]) -> str:
        start, end, step = int(span[1]), int(span[2]), int(span[3] or 1)
        if not (lowest <= end < start <= highest and step):
            return span[0]
        return ",".join(map(str, [*range(start, highest + 1), *range(lowest, end + 1)][::step]))

    return _RANGE.sub(spelled_out, field)


def _years(field: str) -> tuple[int, ...]:
    years: set[int] = set()
    for term in field.split(","):
        match = _YEAR_TERM.fullmatch(term)
        if not match:
            raise ValueError("bad year")
        first = int(match[1] or _YEARS[0])
        last = int(match[2] or (_YEARS[-1] if match[3] or not match[1] else first))
        if not _YEARS[0] <= first <= last <= _YEARS[-1]:
            raise ValueError(f"the years are {_YEARS[0]} to {_YEARS[-1]}")
        years.update(range(first, last + 1, int(match[3] or 1)))
    return tuple(sorted(years))


def _is_relative_day(form: re.Match[str], day: date) -> bool:
    """`L-3` is three days before the last. `15W` is the weekday nearest to the 15th, in the same month."""
    last = monthrange(day.year, day.month)[1]
    target = int(form["day"]) if form["day"] else last - int(form["before_last"])
    if not 1 <= target <= last:
        return False
    weekday = day.replace(day=target).weekday()
    if form["working"] and weekday == SATURDAY:
        target += -1 if target > 1 else 2
    elif form["working"] and weekday == SUNDAY:
        target += 1 if target < last else -2
    return day.day == target
