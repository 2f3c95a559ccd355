import pytest

from wakeful.errors import ExpressionError
from wakeful.expressions import Cycle, following, parse_cycle, parse_moment

TUESDAY = parse_moment("2030-01-01T10:00")


def firings(text, count):
    cycle = parse_cycle(text)
    found = [cycle.first(TUESDAY)]
    while len(found) < count:
        found.append(following(cycle.interval, found[-1]))
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("R/PT1H", ["2030-01-01T11:00", "2030-01-01T12:00"]),
        ("R2/2030-02-01/2030-02-03", ["2030-02-01", "2030-02-03"]),
        ("R/2030-02-01T09:00:00+01:00[Europe/Paris]/P1D", ["2030-02-01T08:00", "2030-02-02T08:00"]),
        ("R0/PT1H", [None]),
        ("R/PT1H/2030-01-01T11:00", ["2030-01-01T11:00"]),
        ("R/PT1H/2030-01-01T10:59", [None]),
        ("@daily", ["2030-01-02", "2030-01-03"]),
        ("30 9 * * 0", ["2030-01-06T09:30"]),
        ("0 0 3 * MON", ["2030-01-03", "2030-01-07"]),
        ("0/20 * * * * ?", ["2030-01-01T10:00:20", "2030-01-01T10:00:40", "2030-01-01T10:01"]),
        ("0 0 23-1 * * ?", ["2030-01-01T23:00", "2030-01-02T00:00", "2030-01-02T01:00", "2030-01-02T23:00"]),
        # Quartz.
        ("0 0 0 ? * 1", ["2030-01-06"]),
        ("0 0 0 ? * 6-7", ["2030-01-04", "2030-01-05", "2030-01-11"]),
        ("0 0 0 ? * 2/2", ["2030-01-02", "2030-01-04", "2030-01-07"]),
        ("0 0 0 ? * sat-mon", ["2030-01-05", "2030-01-06", "2030-01-07", "2030-01-12"]),
        ("0 0 0 ? * 2#3", ["2030-01-21", "2030-02-18"]),
        ("0 0 0 ? * 6L", ["2030-01-25"]),
        ("0 0 0 ? * L", ["2030-01-05"]),
        ("0 0 0 L * ?", ["2030-01-31", "2030-02-28"]),
        ("0 0 0 L-2 * ?", ["2030-01-29", "2030-02-26"]),
        ("0 0 0 LW MAR ?", ["2030-03-29"]),
        ("0 0 0 5W JAN,MAY ?", ["2030-01-04", "2030-05-06"]),
        ("0 0 0 1W JUN ?", ["2030-06-03"]),
        ("0 0 0 31W MAR ?", ["2030-03-29"]),
        ("0 0 0 1 1 ? 2032-2034/2,2190", ["2032-01-01", "2034-01-01", "2190-01-01", None]),
        ("* * * * * ? 2020", [None]),
        ("0 0 0 31W FEB ?", [None]),
        # Spring.
        ("0 0 0 * * 1", ["2030-01-07"]),
        ("0 0 0 * * 7", ["2030-01-06"]),
        ("0 0 0 * * SAT-SUN", ["2030-01-05", "2030-01-06", "2030-01-12"]),
        ("0 0 0 * * FRIL", ["2030-01-25"]),
        ("0 0 0 13 * FRI", ["2030-09-13", "2030-12-13"]),
    ],
)
def test_firings(text, expected):
    assert firings(text, len(expected)) == [moment and parse_moment(moment) for moment in expected]


def test_only_a_duration_can_be_followed_by_an_end():
    start, end = parse_moment("2030-02-01"), parse_moment("2030-03-01")
    assert parse_cycle("R/2030-02-01/P1D/2030-03-01") == Cycle(None, start, "P1D", end)
    assert parse_cycle("R3/2030-02-01/2030-03-01") == Cycle(3, start, "P28D", None)


def test_cron_ends_with_the_calendar():
    assert following("@yearly", parse_moment("9999-06-01")) is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("@often", "the macros are"),
        ("0 61 * * * ?", "bad minute"),
        ("0 0 0 ? * 0", r"1 \(sunday\) to 7"),
        ("0 0 0 30 2 ?", "bad day-of-month"),
        ("0 0 0 * * ? 99", "bad year"),
        ("0 0 0 * * ? 1900", "the years are"),
        ("0/0 * * * * ?", "bad second"),
        ("0," * 600 + "0 * * * *", "at most 1000 characters"),
        ("R/2030-02-01/2030-01-01", "must be positive"),
        ("R/2030-02-01", "not a cycle"),
    ],
)
def test_bad_cycles(text, problem):
    with pytest.raises(ExpressionError, match=problem):
        parse_cycle(text)


@pytest.mark.parametrize("zone", ["+01:00[Europe/Berlin]", "[Europe/Berlin]", "@Europe/Berlin", "+01:00[Asia/Tokyo]"])
def test_a_moment_may_name_its_zone(zone):
    assert parse_moment(f"2030-01-01T11:00:00{zone}") == TUESDAY


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../x", "Europe"])
def test_an_unknown_zone_is_named(zone):
    with pytest.raises(ExpressionError, match="is not a time zone"):
        parse_moment(f"2030-01-01T11:00:00@{zone}")
