from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given
from hypothesis import strategies as st

from wakeful.schedules.record import Due, Entry, Timing, as_value, from_value

ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "Asia/Kolkata"]


def local(timing, start, count):
    zone = ZoneInfo(timing.timezone)
    moment = datetime.fromisoformat(start).replace(tzinfo=zone).astimezone(UTC)
    slots = timing.slots(timing.after(moment, moment), moment)
    return [f"{slot.astimezone(zone):%m-%d %H:%M %Z}" for slot in islice(slots, count)]


@pytest.mark.parametrize("cron", ["30 2 * * *", "0 30 2 * * *", "0 30 2 * * ?"])
def test_a_daily_slot_comes_once_on_both_clock_change_days(cron):
    timing = Timing(cron=cron, timezone="Europe/Berlin")
    assert local(timing, "2030-03-30", 3) == ["03-30 02:30 CET", "03-31 03:00 CEST", "04-01 02:30 CEST"]
    assert local(timing, "2030-10-26", 3) == ["10-26 02:30 CEST", "10-27 02:30 CEST", "10-28 02:30 CET"]


def test_an_interval_of_days_keeps_its_time_on_the_clock():
    timing = Timing(every="P1D", timezone="Europe/Berlin")
    assert local(timing, "2030-03-30T02:30", 2) == ["03-31 03:30 CEST", "04-01 02:30 CEST"]
    assert local(timing, "2030-10-26T02:30", 2) == ["10-27 02:30 CEST", "10-28 02:30 CET"]


@pytest.mark.parametrize("timing", [{"cron": "0 * * * *"}, {"cron": "0 0 * * * *"}, {"every": "PT1H"}])
def test_an_hourly_slot_comes_every_hour_that_passes(timing):
    timing = Timing(timezone="Europe/Berlin", **timing)
    assert local(timing, "2030-10-27T01:00", 3) == ["10-27 02:00 CEST", "10-27 02:00 CET", "10-27 03:00 CET"]
    assert local(timing, "2030-03-31T00:00", 3) == ["03-31 01:00 CET", "03-31 03:00 CEST", "03-31 04:00 CEST"]


def test_months_do_not_drift():
    assert local(Timing(every="P1M"), "2030-01-31", 3) == ["02-28 00:00 UTC", "03-31 00:00 UTC", "04-30 00:00 UTC"]


# cronsim drops slots after a change of half an hour.
@pytest.mark.parametrize("zone", [zone for zone in ZONES if "Lord_Howe" not in zone])
@pytest.mark.parametrize("cron", ["30 2 * * *", "0 0 * * *", "15,45 1-3 * * *", "*/30 2 * * *", "20 */4 * * *"])
def test_a_year_of_five_fields_is_as_cronsim_has_it(zone, cron):
    start = datetime(2030, 1, 1, tzinfo=UTC)
    theirs = (slot.astimezone(UTC) for slot in islice(CronSim(cron, start.astimezone(ZoneInfo(zone))), 2_200))
    expected = list(dict.fromkeys(slot for slot in theirs if slot.year == 2030))
    timing = Timing(cron=cron, timezone=zone)
    assert list(islice(timing.slots(timing.after(start, start), start), len(expected))) == expected


@given(
    st.sampled_from(ZONES),
    st.sampled_from([{"cron": "*/20 30 1-3 * * *"}, {"cron": "*/7 * * * *"}, {"every": "P2D"}, {"every": "P1MT1H"}]),
    st.datetimes(datetime(2020, 1, 1), datetime(2040, 1, 1), timezones=st.just(UTC)),
)
def test_slots_move_forward_and_do_not_depend_on_when_one_looks(zone, kind, moment):
    timing = Timing(timezone=zone, **kind)
    slots = list(islice(timing.slots(timing.after(moment, moment), moment), 30))
    for earlier, later in pairwise([moment, *slots]):
        assert earlier < later == timing.after(later - timedelta(microseconds=1), moment)


def test_a_requests_id_is_stored_under_the_name_that_the_first_release_gave_it():
    slot = datetime(2030, 1, 1, tzinfo=UTC)
    assert as_value(Due(slot, "ann", "r1")) == {"slot": slot, "asked_by": "ann", "order": "r1"}
    assert from_value({"slot": slot, "time": slot, "order": "r1"}, Entry).request == "r1"
