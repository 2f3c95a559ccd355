import dataclasses
import enum
from collections import OrderedDict
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeful import InvalidArgument, UnstorableValue
from wakeful.values import MAX_VALUE_BYTES, decode_value, decode_variables, encode_value, encode_variables

leaves = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.decimals()
    | st.dates()
    | st.datetimes(timezones=st.none() | st.just(UTC) | st.sampled_from([ZoneInfo("Europe/Oslo")]))
    | st.timedeltas()
    | st.uuids()
)
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4))


@given(values)
def test_values_come_back_exactly(value):
    assert repr(decode_value(encode_value(value))) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        Decimal("1.10"),
        2**63,
        -(2**63) - 1,
        10**400,
        -0.0,
        datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
        datetime(2030, 1, 1, tzinfo=timezone(timedelta(hours=5, minutes=45))),
        date.min,
        timedelta.max,
        "a\0b",
    ],
    ids=lambda value: type(value).__name__,
)
def test_edges_come_back_exactly(value):
    assert repr(decode_value(encode_value(value))) == repr(value)


class Colour(enum.Enum):
    RED = "red"


class Size(enum.StrEnum):
    LARGE = "large"


@dataclasses.dataclass
class Line:
    price: Decimal
    colour: Colour
    tags: tuple[str, ...]


class Order(pydantic.BaseModel):
    lines: list[Line]
    day: date


def test_records_become_mappings():
    order = Order(lines=[Line(Decimal("9.90"), Colour.RED, ("new",))], day=date(2030, 1, 2))
    expected = {"lines": [{"price": Decimal("9.90"), "colour": "red", "tags": ["new"]}], "day": date(2030, 1, 2)}
    assert decode_value(encode_value(order)) == expected
    assert decode_variables(encode_variables(order)) == expected


def test_subclasses_that_equal_a_plain_value_are_stored_as_it():
    assert repr(decode_value(encode_value(OrderedDict(size=Size.LARGE)))) == "{'size': 'large'}"


def loop():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"lines": [1, {"x": object()}]}, r"variables\.order\.lines\[1\]\.x cannot be stored: its type is object"),
        ({1, 2}, "its type is set; use a list"),
        ((1, 2), "its type is tuple; use a list"),
        ({1: "a"}, "its key 1 is not text"),
        ("\ud800", "not valid Unicode"),
        (Line, "its type is type"),
        (loop(), "contains itself"),
        (b"x" * MAX_VALUE_BYTES, "the limit is"),
    ],
    ids=range(8),
)
def test_anything_else_is_refused_by_its_path(value, message):
    with pytest.raises(UnstorableValue, match=message):
        encode_variables({"order": value})


@pytest.mark.parametrize("name", [1, "", "a\nb", "x" * 256])
def test_a_name_is_one_short_line(name):
    with pytest.raises(InvalidArgument):
        encode_variables({name: 1})
