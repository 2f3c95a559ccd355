import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest

from wakeful.bus import envelope
from wakeful.bus.envelope import Envelope
from wakeful.errors import BadMessage

VALUES = {
    "plain": [None, True, 1, 2.5, "Åse", 10**30, {"": {}}],
    "a/b~c": Decimal("19.90"),
    "times": [
        date(2030, 1, 2),
        datetime(2030, 1, 2, 3, 4, 5, 6),
        datetime(2030, 1, 2, tzinfo=UTC),
        datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
        timedelta(days=-1, microseconds=5),
        timedelta(0),
    ],
    "others": [uuid4(), b"\0\xff", float("inf")],
}


def receive(data):
    return envelope.decode(envelope.read(data)).body


def test_values_come_back_as_they_left():
    assert repr(receive(envelope.encode(Envelope(body=VALUES)))) == repr(VALUES)
    assert receive(envelope.encode(Envelope(body=-(2**20_000)))) == -(2**20_000)


def test_a_reader_that_knows_nothing_of_types_sees_plain_json():
    data = envelope.encode(Envelope("m-1", "pay", {"total": Decimal("19.90"), "n": 1}))
    assert json.loads(data) == {
        "message_id": "m-1",
        "service": "pay",
        "body": {"total": "19.90", "n": 1},
        "types": {"/total": "decimal"},
    }


def test_an_echoed_list_of_types_and_unknown_fields_do_no_harm():
    assert receive(b'{"body": {"total": 5}, "types": {"/total": "decimal", "/gone": "date"}, "new": 1}') == {"total": 5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_no_digit_and_no_letter_is_lost(encoding):
    data = '{"body": ["Åse", 0.1, 0.1234567890123456789]}\r\n'.encode(encoding)
    assert receive(data) == ["Åse", 0.1, Decimal("0.1234567890123456789")]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[1]", "Expected `object`"),
        (b'{"fault": "no"}', r"\$.fault"),
        (b'{"body": "x", "types": {"": "decimal"}}', "not of the type 'decimal'"),
        (b'{"body": "x", "types": {"": "pickle"}}', "not of the type 'pickle'"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * (envelope.MAX_BYTES + 1), "larger than the limit"),
    ],
    ids=range(8),
)
def test_what_is_no_envelope_is_named(data, cause):
    with pytest.raises(BadMessage, match=cause):
        receive(data)
