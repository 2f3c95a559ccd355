from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeful.errors import ExpressionError
from wakeful.expressions import Cycle, Duration, as_text, parse_cycle, parse_duration, parse_moment

START = datetime(2028, 1, 31, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("value", "months", "delta"),
    [
        (timedelta(seconds=3), 0, timedelta(seconds=3)),
        ("PT0S", 0, timedelta(0)),
        (" PT1H30M\n", 0, timedelta(minutes=90)),
        ("PT0.25S", 0, timedelta(milliseconds=250)),
        ("P2W", 0, timedelta(days=14)),
        ("P1Y2M3D", 14, timedelta(days=3)),
        ("-P1M1D", -1, timedelta(days=-1)),
        ("10 seconds", 0, timedelta(seconds=10)),
        ("1 millisecond", 0, timedelta(milliseconds=1)),
        ("1.5 hours", 0, timedelta(minutes=90)),
        ("- 2 days", 0, timedelta(days=-2)),
        ("+1 week", 0, timedelta(days=7)),
        ("3 months", 3, timedelta(0)),
        ("-2 years", -24, timedelta(0)),
    ],
)
def test_durations(value, months, delta):
    assert parse_duration(value) == Duration(months, delta)


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        *[(value, "not a duration") for value in ("", "P", "PT", "P1H", "10", "t + 5s", 10, None, [])],
        ("4 business milliseconds", "not a duration"),
        ("1.5 months", "part of a month"),
        ("P0.5M", "part of a month"),
        ("9999999999999 days", "too long"),
        ("P9999999999999D", "too long"),
        ("P99999Y", "too long"),
    ],
)
def test_bad_durations(value, problem):
    with pytest.raises(ExpressionError, match=problem):
        parse_duration(value)


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("P1M", date(2028, 2, 29)),
        ("P1M1D", date(2028, 3, 1)),
        ("11 months", date(2028, 12, 31)),
        ("P1Y1M", date(2029, 2, 28)),
        ("-2 months", date(2027, 11, 30)),
    ],
)
def test_months_follow_the_calendar(text, day):
    assert parse_duration(text).after(START) == datetime.combine(day, START.timetz())


@pytest.mark.parametrize("text", ["P9000Y", "-P9000Y", "9000000 days"])
def test_a_due_date_beyond_the_calendar_is_refused(text):
    duration = parse_duration(text)
    with pytest.raises(ExpressionError, match="outside the years"):
        duration.after(START)


@given(st.timedeltas(timedelta(days=-100_000), timedelta(days=100_000)))
def test_a_timedelta_survives_being_written_as_text(delta):
    assert parse_duration(as_text(delta)).after(START) == START + delta


@pytest.mark.parametrize(
    "value",
    [
        "2030-01-31",
        " 2030-01-31T00:00:00Z ",
        "2030-01-31T02:00+02:00",
        date(2030, 1, 31),
        datetime(2030, 1, 31),
        datetime(2030, 1, 30, 19, tzinfo=timezone(timedelta(hours=-5))),
    ],
)
def test_moments_are_in_utc(value):
    assert parse_moment(value).isoformat() == "2030-01-31T00:00:00+00:00"


@pytest.mark.parametrize("value", ["", "tomorrow", "2030-02-30", "0001-01-01T00:00+05:00", "PT1H", 5, None])
def test_bad_moments(value):
    with pytest.raises(ExpressionError, match="not a date"):
        parse_moment(value)


@pytest.mark.parametrize(
    ("text", "cycle"),
    [
        ("R/PT5M", Cycle(None, None, "PT5M")),
        ("R0/PT1H", Cycle(0, None, "PT1H")),
        (" R24/P1M ", Cycle(24, None, "P1M")),
        ("R3/2028-01-31T10:00:00+01:00/P1D", Cycle(3, START, "P1D")),
    ],
)
def test_cycles(text, cycle):
    assert parse_cycle(text) == cycle


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("R/PT0S", "must be positive"),
        ("R/-P1M", "must be positive"),
        ("R/2030-13-01/P1D", "not a date"),
        ("R/P1X", "not a duration"),
        *[(value, "not a cycle") for value in ("PT1H", "R3", "R/10 seconds", None)],
    ],
)
def test_bad_cycles(value, problem):
    with pytest.raises(ExpressionError, match=problem):
        parse_cycle(value)
