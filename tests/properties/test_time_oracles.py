from datetime import UTC, datetime, time, timedelta
from itertools import count, product

from hypothesis import given
from hypothesis import strategies as st
from properties.effort import examples

from wakeful.errors import ExpressionError
from wakeful.expressions import following, parse_cycle, parse_duration, parse_moment

MOMENTS = st.datetimes(datetime(2020, 1, 1), datetime(2040, 1, 1), timezones=st.just(UTC))
AMOUNTS = st.integers(0, 400)


def months_later(moment, months):
    first = moment.replace(day=1)
    for _ in range(months):
        first = (first + timedelta(days=31)).replace(day=1)
    days = (first + timedelta(days=n) for n in range(moment.day))
    return max(day for day in days if day.month == first.month)


@examples(25)
@given(MOMENTS, st.integers(0, 5), AMOUNTS, AMOUNTS, AMOUNTS, AMOUNTS, st.integers(0, 99_999))
def test_an_iso_duration_agrees_with_counting(moment, years, months, days, hours, minutes, millis):
    text = f"P{years}Y{months}M{days}DT{hours}H{minutes}M{millis // 1000}.{millis % 1000:03}S"
    rest = timedelta(days=days, hours=hours, minutes=minutes, milliseconds=millis)
    assert parse_duration(text).after(moment) == months_later(moment, 12 * years + months) + rest


MILLIS_IN = {"millisecond": 1, "second": 1_000, "minute": 60_000, "hour": 3_600_000, "day": 86_400_000}


@examples(20)
@given(st.sampled_from(["", "+", "-", "- "]), AMOUNTS, st.integers(0, 9), st.sampled_from(list(MILLIS_IN)))
def test_a_spelled_out_duration_agrees_with_counting(sign, whole, tenths, unit):
    length = timedelta(microseconds=(10 * whole + tenths) * 100 * MILLIS_IN[unit])
    assert parse_duration(f"{sign}{whole}.{tenths} {unit}s").delta == (-length if "-" in sign else length)


@examples(20)
@given(MOMENTS, st.none() | AMOUNTS, st.none() | MOMENTS, st.integers(1, 10**6), st.none() | MOMENTS)
def test_a_cycle_has_the_parts_that_were_written(now, times, start, seconds, end):
    parts = [
        f"R{'' if times is None else times}",
        start and start.isoformat(),
        f"PT{seconds}S",
        end and end.isoformat(),
    ]
    cycle = parse_cycle("/".join(filter(None, parts)))
    first = start or now + timedelta(seconds=seconds)
    assert (cycle.count, cycle.start, cycle.end) == (times, start, end)
    assert cycle.first(now) == (None if times == 0 or (end and first > end) else first)


def field(lowest, highest, highest_named=None):
    """A cron field, and the numbers that it stands for."""
    every, number = range(lowest, highest + 1), st.integers(lowest, highest_named or highest)

    def span(first, last, step):
        numbers = [*every, *every][first - lowest :]
        return f"{first}-{last}/{step}", set(numbers[: numbers.index(last) + 1][::step])

    spans = st.tuples(number, number, st.integers(1, 4)).filter(lambda each: each[0] != each[1])
    terms = st.lists(number.map(lambda n: (str(n), {n})) | spans.map(lambda each: span(*each)), min_size=1, max_size=2)
    lists = terms.map(lambda terms: (",".join(text for text, _ in terms), set().union(*(each for _, each in terms))))
    return st.just(("*", set(every))) | lists


def first_match(moment, allows_day, *clock):
    for day in filter(allows_day, (moment.date() + timedelta(days=n) for n in count())):
        for parts in product(*map(sorted, clock)):
            if (due := datetime.combine(day, time(*parts), UTC)) > moment:
                return due
    raise AssertionError


@examples(30)
@given(
    MOMENTS, st.integers(0, 59), field(0, 59), field(0, 23), field(1, 31, 28), field(1, 12), field(0, 6), field(1, 7)
)
def test_cron_agrees_with_trying_each_day(moment, second, minute, hour, day, month, weekday, quartz_weekday):
    def fires(text, allows_day, second):
        expected = first_match(moment, lambda at: at.month in month[1] and allows_day(at), hour[1], minute[1], {second})
        assert following(text, moment) == expected, text

    def matches(at):
        return at.day in day[1], at.isoweekday() % 7 in weekday[1]

    unix = f"{minute[0]} {hour[0]} {day[0]} {month[0]} {weekday[0]}"
    fires(unix, lambda at: (all if "*" in (day[0], weekday[0]) else any)(matches(at)), 0)
    fires(f"{second} {unix}", lambda at: all(matches(at)), second)
    quartz = f"{second} {minute[0]} {hour[0]} ? {month[0]} {quartz_weekday[0]}"
    fires(quartz, lambda at: at.isoweekday() % 7 + 1 in quartz_weekday[1], second)


def joined(words, **sizes):
    return st.lists(st.sampled_from(words), **sizes).map("".join)


NUMBERS = ["0", "1", "2", "7", "31", "2030", "9" * 20, "٣", "²"]
TIMES = [
    *NUMBERS,
    *"PTYMWDHSRZ/-+.,:@[] ",
    "business ",
    "days",
    "years",
    "2030-01-31",
    "0001-01-01",
    "9999-12-31",
    "UTC",
]
CRON_FIELD = st.just("*") | joined([*NUMBERS, *"*?/-,#LW", "MON", "FEB"], min_size=1, max_size=3)
TEXTS = (
    st.text()
    | st.builds(str.__add__, st.sampled_from(["", "P", "PT", "R/", "R2/P", "2030-01-31T"]), joined(TIMES, max_size=6))
    | st.lists(CRON_FIELD, min_size=5, max_size=7).map(" ".join)
)


@examples(60)
@given(TEXTS, MOMENTS | st.sampled_from([datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)]))
def test_any_text_gives_a_time_or_a_refusal(text, now):
    for read in (
        lambda: parse_duration(text).after(now),
        lambda: parse_cycle(text).first(now),
        lambda: parse_moment(text),
    ):
        try:
            due = read()
        except ExpressionError as error:
            assert len(str(error).splitlines()) == 1
        else:
            assert due is None or due.utcoffset() == timedelta(0)
