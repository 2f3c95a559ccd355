"""Lengths of time, in ISO 8601 or as jPDL spells them."""

import re
from calendar import monthrange
from datetime import MAXYEAR, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import TypeVar

import isodate
from msgspec import Struct

from wakeful.errors import ExpressionError
from wakeful.expressions.quoting import describe, quote
from wakeful.expressions.time.calendar import DEFAULT_CALENDAR, BusinessCalendar

_Day = TypeVar("_Day", bound=date)

_MAX_LENGTH = 100
_MONTHS_IN = {"month": 1, "year": 12}
_MAX_MONTHS = 12 * MAXYEAR
_JPDL = re.compile(
    r"(?P<sign>[+-]?)\s*(?P<amount>\d+(?:\.\d*)?|\.\d+)\s*(?P<business>business\s+)?"
    r"(?P<unit>millisecond|second|minute|hour|day|week|month|year)s?",
    re.ASCII,
)


class Duration(Struct, frozen=True):
    """Calendar months, whose length depends on where they start, and then a fixed time."""

    months: int = 0
    delta: timedelta = timedelta(0)
    business: tuple[float, str] | None = None
    """Instead of those, an amount and a unit of working time, whose length the calendar gives."""

    @property
    def is_positive(self) -> bool:
        return self.business[0] > 0 if self.business else self.months > 0 or self.delta > timedelta(0)

    def after(self, moment: datetime, calendar: BusinessCalendar = DEFAULT_CALENDAR) -> datetime:
        """A month after 31 January is the last day of February."""
        try:
            if self.business:
                return calendar.add(moment, *self.business)
            return (add_months(moment, self.months) if self.months else moment) + self.delta
        except (OverflowError, ValueError) as error:
            raise ExpressionError(
                f"the duration leads from {moment.isoformat()} to a date outside the years 1 to 9999"
            ) from error


def add_months(moment: _Day, months: int) -> _Day:
    year, month_index = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    month = month_index + 1
    return moment.replace(year=year, month=month, day=min(moment.day, monthrange(year, month)[1]))


def parse_duration(value: object) -> Duration:
    """Reads a timedelta, ISO 8601 text such as `PT10S`, or jPDL text such as `10 seconds`."""
    if isinstance(value, timedelta):
        return Duration(delta=value)
    if isinstance(value, str) and len(text := value.strip()) <= _MAX_LENGTH:
        return _parse_text(text)
    raise _not_a_duration(value)


@lru_cache(maxsize=1024)
def _parse_text(text: str) -> Duration:
    try:
        spelled_out = _JPDL.fullmatch(text)
        return _from_jpdl(spelled_out) if spelled_out else _from_iso(text)
    except ArithmeticError as error:
        raise ExpressionError(f"the duration {quote(text)} is too long") from error
    except ValueError as error:
        raise _not_a_duration(text) from error


def _from_jpdl(match: re.Match[str]) -> Duration:
    amount, unit = Decimal(match["sign"] + match["amount"]), match["unit"]
    if match["business"]:
        if unit == "millisecond":
            raise _not_a_duration(match.string)
        return Duration(business=(float(amount), unit))
    if unit in _MONTHS_IN:
        return Duration(_whole_months(Fraction(amount) * _MONTHS_IN[unit], match.string))
    return Duration(delta=timedelta(**{f"{unit}s": float(amount)}))


def _from_iso(text: str) -> Duration:
    # isodate would read a bare "PT" as no time at all.
    if text.endswith("T"):
        raise _not_a_duration(text)
    parsed = isodate.parse_duration(text)
    if isinstance(parsed, timedelta):
        return Duration(delta=parsed)
    months = Fraction(parsed.years) * 12 + Fraction(parsed.months)
    return Duration(_whole_months(months, text), parsed.tdelta)


def _whole_months(months: Fraction, text: str) -> int:
    if months.denominator != 1:
        raise ExpressionError(f"{quote(text)}: a part of a month has no fixed length; use days")
    if abs(months) > _MAX_MONTHS:
        raise OverflowError("more months than the calendar has")
    return months.numerator


def _not_a_duration(value: object) -> ExpressionError:
    return ExpressionError(f"{describe(value)} is not a duration such as 'PT10M' or '10 minutes'")
