"""Camunda's now() and dateTime(), with what Joda-Time, java.time and Date commonly do. All of it is in UTC."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Any

from wakeful.expressions.expression import current_time
from wakeful.expressions.java.tables import FUNCTIONS, Function, as_integer, methods, sign
from wakeful.expressions.time.durations import Duration
from wakeful.expressions.time.instants import parse_moment

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {
    "Years": Duration(months=12),
    "Months": Duration(months=1),
    "Weeks": Duration(delta=timedelta(weeks=1)),
    "Days": Duration(delta=timedelta(days=1)),
    "Hours": Duration(delta=timedelta(hours=1)),
    "Minutes": Duration(delta=timedelta(minutes=1)),
    "Seconds": Duration(delta=timedelta(seconds=1)),
    "Millis": Duration(delta=timedelta(milliseconds=1)),
}
_FIELDS = {
    "Year": "year",
    "MonthOfYear": "month",
    "DayOfMonth": "day",
    "HourOfDay": "hour",
    "MinuteOfHour": "minute",
    "SecondOfMinute": "second",
    "Hour": "hour",
    "Minute": "minute",
    "Second": "second",
}


def _of_moments(*counts: int, **by_name: Callable[..., Any]) -> None:
    def on_date(apply: Callable[..., Any], owner: date, *arguments: Any) -> Any:
        return apply(parse_moment(owner), *arguments)

    methods((date,), *counts, **{name: partial(on_date, apply) for name, apply in by_name.items()})


def _moved(unit: Duration, direction: int, moment: datetime, amount: Any) -> datetime:
    count = direction * as_integer(amount)
    return Duration(unit.months * count, unit.delta * count).after(moment)


def _field(field: str, moment: datetime) -> int:
    return int(getattr(moment, field))


def _with_field(field: str, moment: datetime, value: Any) -> datetime:
    changes: dict[str, Any] = {field: as_integer(value)}
    if field in ("year", "month"):
        # Joda keeps the day where it can, and otherwise takes the month's last.
        target = moment.replace(day=1, **changes)
        return Duration((target.year - moment.year) * 12 + target.month - moment.month).after(moment)
    return moment.replace(**changes)


def _with_time(moment: datetime, hour: Any = 0, minute: Any = 0, second: Any = 0, millis: Any = 0) -> datetime:
    clock = time(as_integer(hour), as_integer(minute), as_integer(second), as_integer(millis) * 1000)
    return datetime.combine(moment, clock, UTC)


def _milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def _is_before(moment: datetime, other: Any) -> bool:
    return moment < parse_moment(other)


def _is_after(moment: datetime, other: Any) -> bool:
    return moment > parse_moment(other)


FUNCTIONS["now"] = FUNCTIONS["dateTime"] = Function((0,), current_time)

for _name, _unit in _UNITS.items():
    _of_moments(1, **{f"plus{_name}": partial(_moved, _unit, 1), f"minus{_name}": partial(_moved, _unit, -1)})
for _name, _attribute in _FIELDS.items():
    _of_moments(0, **{f"get{_name}": partial(_field, _attribute)})
    _of_moments(1, **{f"with{_name}": partial(_with_field, _attribute)})
_of_moments(0, toDate=parse_moment, toInstant=parse_moment, toDateTime=parse_moment, toLocalDate=datetime.date)
_of_moments(0, getTime=_milliseconds, getMillis=_milliseconds, getDayOfWeek=datetime.isoweekday)
_of_moments(0, getMonthValue=partial(_field, "month"), getDayOfYear=lambda moment: moment.timetuple().tm_yday)
_of_moments(0, getWeekOfWeekyear=lambda moment: moment.isocalendar().week)
_of_moments(0, withTimeAtStartOfDay=_with_time)
_of_moments(1, before=_is_before, isBefore=_is_before, after=_is_after, isAfter=_is_after)
_of_moments(1, compareTo=lambda moment, other: sign(moment, parse_moment(other)))
_of_moments(4, withTime=_with_time)
