from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeful.errors import ExpressionError
from wakeful.expressions import BusinessCalendar, following, parse_duration, parse_moment

FRIDAY = "2030-01-04"
ALL_DAY = ((timedelta(0), timedelta(hours=24)),)


@pytest.mark.parametrize(
    ("start", "duration", "due"),
    [
        (f"{FRIDAY}T10:00", "90 business seconds", f"{FRIDAY}T10:01:30"),
        (f"{FRIDAY}T11:30", "1 business hour", f"{FRIDAY}T13:00"),
        (f"{FRIDAY}T12:10", "10 business minutes", f"{FRIDAY}T12:40"),
        (f"{FRIDAY}T06:00", "0 business hours", f"{FRIDAY}T09:00"),
        (f"{FRIDAY}T09:00", "1 business day", f"{FRIDAY}T17:00"),
        (f"{FRIDAY}T16:00", "1.5 business hours", "2030-01-07T09:30"),
        (f"{FRIDAY}T10:00", "1 business week", "2030-01-11T10:00"),
        (f"{FRIDAY}T10:00", "1 business month", "2030-02-04T10:00"),
        (f"{FRIDAY}T10:00", "1 business year", "2030-12-20T10:00"),
        ("2030-01-07T09:30", "- 1 business hour", f"{FRIDAY}T16:30"),
        ("2030-01-06T12:00", "-1 business day", f"{FRIDAY}T09:00"),
    ],
)
def test_the_default_calendar(start, duration, due):
    assert parse_duration(duration).after(parse_moment(start)) == parse_moment(due)


def test_hours_and_holidays_are_those_of_the_calendars_zone():
    calendar = BusinessCalendar(timezone=ZoneInfo("Pacific/Auckland"), holidays=frozenset({date(2030, 1, 7)}))
    due = following("1 business hour", parse_moment(f"{FRIDAY}T10:00"), calendar)
    assert due == parse_moment("2030-01-08T10:00@Pacific/Auckland")
    assert due.tzinfo is UTC


def test_a_shift_in_which_the_clocks_change_has_its_true_length():
    sundays = BusinessCalendar(timezone=ZoneInfo("Europe/Berlin"), hours=((),) * 6 + (ALL_DAY,))
    due = parse_duration("24 business hours").after(parse_moment("2030-03-30"), sundays)
    assert due == parse_moment("2030-04-07T01:00@Europe/Berlin")


@pytest.mark.parametrize(
    ("duration", "calendar", "problem"),
    [
        ("1 business hour", BusinessCalendar(hours=((),) * 7), "within 100 years"),
        ("500 business years", BusinessCalendar(), "within 100 years"),
        ("9" * 50 + " business years", BusinessCalendar(), "outside the years"),
    ],
)
def test_the_search_is_bounded(duration, calendar, problem):
    with pytest.raises(ExpressionError, match=problem):
        parse_duration(duration).after(parse_moment(FRIDAY), calendar)


@given(st.datetimes(datetime(2030, 1, 1), datetime(2031, 1, 1)), st.integers(1, 5000), st.integers(1, 5000))
def test_business_time_adds_up(start, first, second):
    def after(moment, minutes):
        return parse_duration(f"{minutes} business minutes").after(parse_moment(moment))

    assert after(after(start, first), second) == after(start, first + second)
    assert after(after(after(start, first), -first), first) == after(start, first)
