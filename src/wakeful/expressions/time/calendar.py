"""Working hours, and counting time in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from wakeful.errors import ExpressionError

Shift = tuple[timedelta, timedelta]
"""An opening and a closing, as the wall clock's time since midnight."""

_FARTHEST_YEARS = 100
_OFFICE_DAY = ((timedelta(hours=9), timedelta(hours=12)), (timedelta(hours=12.5), timedelta(hours=17)))


@dataclass(frozen=True, slots=True)
class BusinessCalendar:
    """The defaults are jBPM's, in UTC."""

    timezone: tzinfo = UTC
    hours: tuple[tuple[Shift, ...], ...] = (_OFFICE_DAY,) * 5 + ((), ())
    """For each weekday from Monday, its shifts in order."""
    holidays: frozenset[date] = frozenset()
    hours_per_day: float = 7.5
    hours_per_week: float = 37.5
    days_per_month: float = 21
    days_per_year: float = 250

    def add(self, moment: datetime, amount: float, unit: str) -> datetime:
        """The moment at which that much working time has passed since `moment`, or is left until it."""
        left = timedelta(hours=abs(amount) * self._hours_in(unit))
        backwards = amount < 0
        for opening, closing in self._shifts(moment.astimezone(self.timezone).date(), backwards):
            start, end = (opening, min(closing, moment)) if backwards else (max(opening, moment), closing)
            if start >= end:
                continue
            if left <= end - start:
                return (end - left if backwards else start + left).astimezone(UTC)
            left -= end - start
        raise ExpressionError(
            f"{amount:g} business {unit}s do not pass within {_FARTHEST_YEARS} years of {moment.isoformat()}"
        )

    def _hours_in(self, unit: str) -> float:
        return {
            "second": 1 / 3600,
            "minute": 1 / 60,
            "hour": 1,
            "day": self.hours_per_day,
            "week": self.hours_per_week,
            "month": self.days_per_month * self.hours_per_day,
            "year": self.days_per_year * self.hours_per_day,
        }[unit]

    def _shifts(self, first: date, backwards: bool) -> Iterator[tuple[datetime, datetime]]:
        """In UTC, so that a shift during which the clocks change has its true length."""
        direction = -1 if backwards else 1
        for distance in range(_FARTHEST_YEARS * 366):
            day = first + timedelta(days=distance * direction)
            if day not in self.holidays:
                midnight = datetime.combine(day, time(), self.timezone)
                for opening, closing in self.hours[day.weekday()][::direction]:
                    yield (midnight + opening).astimezone(UTC), (midnight + closing).astimezone(UTC)


DEFAULT_CALENDAR = BusinessCalendar()
