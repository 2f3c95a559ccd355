import json
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.msgpack import Ext, encode
from properties.effort import examples

from wakeful.errors import UnreadableState
from wakeful.json_values import as_json, read_json, with_types
from wakeful.values import decode_value, encode_value

OSLO = ZoneInfo("Europe/Oslo")
zones = (
    st.none()
    | st.sampled_from([OSLO, ZoneInfo("UTC"), ZoneInfo("America/St_Johns"), ZoneInfo("Pacific/Apia")])
    | st.integers(-86_399, 86_399).map(lambda seconds: timezone(timedelta(seconds=seconds)))
)
leaves = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.decimals()
    | st.dates()
    | st.datetimes(timezones=zones)
    | st.timedeltas()
    | st.uuids()
)
keys = st.text("a/~01", max_size=3) | st.text()
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))


def spelled(value):
    """All that tells two values apart, but for a `fold` that makes no difference."""
    match value:
        case dict():
            return [(key, spelled(item)) for key, item in value.items()], dict
        case list():
            return [spelled(item) for item in value]
        case datetime():
            return value.isoformat(), getattr(value.tzinfo, "key", None)
    return repr(value)


@examples(30)
@given(values)
def test_the_stored_form_loses_nothing(value):
    assert repr(decode_value(encode_value(value))) == repr(value)


@examples(40)
@given(values)
@example(datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=OSLO))
@example(datetime(2030, 3, 31, 2, 30, tzinfo=OSLO))
@example([datetime.min.replace(tzinfo=OSLO), datetime.max.replace(tzinfo=ZoneInfo("America/St_Johns"))])
@example([timedelta.min, timedelta.max, timedelta(0), timedelta(microseconds=-1)])
def test_json_with_types_loses_nothing(value):
    types = {}
    text = json.dumps(as_json(value, types), allow_nan=False)
    assert spelled(with_types(read_json(text), types)) == spelled(value)


def test_a_moment_whose_offset_is_not_that_of_its_zone_keeps_its_instant():
    moment = with_types("2030-01-01T12:00:00Z", {"": "datetime Europe/Oslo"})
    assert moment.isoformat() == "2030-01-01T13:00:00+01:00"


def test_an_integer_that_is_too_long_for_json_comes_back():
    types = {}
    assert with_types(as_json(-(10**5_000), types), types) == -(10**5_000)


plain = st.none() | st.integers(-(2**63), 2**63 - 1) | st.sampled_from(["", "2030-01-01", "Europe", "/"])
extensions = st.builds(Ext, st.integers(0, 7), st.binary() | (plain | st.lists(plain, max_size=4)).map(encode))


@examples(40)
@given(st.binary() | extensions.map(encode))
@example(encode(Ext(3, encode(None))))
@example(encode(Ext(3, encode(["2030-01-01", "Europe", 0]))))
@example(b"\x91" * 100_000)
def test_damaged_bytes_give_a_value_or_are_called_unreadable(data):
    try:
        decode_value(data)
    except UnreadableState as error:
        assert "a stored value cannot be read" in str(error)


def test_a_moment_with_a_zone_and_no_offset_is_on_the_clocks_of_that_zone():
    assert with_types("2030-01-01T12:00:00", {"": "datetime Europe/Oslo"}).isoformat() == "2030-01-01T12:00:00+01:00"
