from datetime import date, timedelta

import pytest

from wakeful import Engine, InvalidSetting
from wakeful.expressions import BusinessCalendar, parse_duration, parse_moment
from wakeful.settings import flags, without_password


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_flags_beat_arguments_beat_the_environment_beats_the_file(tmp_path, monkeypatch):
    assert Engine().settings.db == "sqlite:///wakeful.db"
    (tmp_path / "wakeful.toml").write_text('db = "sqlite:///file.db"\r\nlease = "PT2M"', encoding="utf-8-sig")
    assert Engine().settings.db == "sqlite:///file.db"
    monkeypatch.setenv("WAKEFUL_DB", "sqlite:///environment.db")
    assert Engine().settings.db == "sqlite:///environment.db"
    assert Engine("sqlite:///argument.db").settings.db == "sqlite:///argument.db"
    with flags(db="sqlite:///flag.db", lease=None):
        settings = Engine("sqlite:///argument.db").settings
    assert (settings.db, settings.lease) == ("sqlite:///flag.db", timedelta(minutes=2))


def test_a_time_may_be_seconds(monkeypatch):
    monkeypatch.setenv("WAKEFUL_LEASE", "1.5")
    assert Engine().settings.lease == timedelta(seconds=1.5)


def test_constructing_an_engine_touches_no_database(tmp_path):
    Engine().close()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lease": 0}, "lease"),
        ({"lease": "30s"}, "lease.*seconds, or an ISO 8601 duration"),
        ({"url": "sqlite:///~nobody9/x.db"}, "no such home folder"),
        ({"batsh": 1}, "batsh.*no such setting"),
        ({"url": "orders.db"}, "sqlite:///relative.db"),
        ({"url": "sqlite:///:memory:"}, "not durable"),
        ({"url": "postgresql://db/x?schema=My-Own"}, "bad schema"),
        ({"url": "postgresql://db/x?colour=red"}, "colour"),
    ],
)
def test_a_bad_setting_is_named(arguments, message):
    with pytest.raises(InvalidSetting, match=message):
        Engine(**arguments)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://ann:hunter2@db/x",
        "postgresql://ann:hunter2%zz@db/x",
        "postgresql://db?password=hunter2&a=b",
        "password=hunter2",
        "postgresql://ann:x@hunter2@db/x",
        "postgresql://ann:hunter2/x@db/x",
        "postgresql://ann:x?y@hunter2@db/x",
        "postgresql://ann:x hunter2@db/x",
        "postgresql://ann@srv:hunter2@db/x",
        "postgresql://db/x?sslpassword=hunter2&a=b",
        "postgresql:/ann:hunter2@db/x",
        "ann:hunter2@db/x",
        "sqlite:///shop.db?password=hunter2",
    ],
)
def test_a_password_in_a_bad_url_is_not_repeated(url):
    with pytest.raises(InvalidSetting) as refusal:
        Engine(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ann@db:5432/x?schema=shop", "postgresql://ann@db:5432/x?schema=shop"),
        ("postgresql://ann:hunter2@db/x?password=hunter2&a=b", "postgresql://ann:***@db/x?password=***&a=b"),
        ("postgresql://ann@db:5432/x?password=hun@ter2&a=b", "postgresql://ann@db:***&a=b"),
        ("postgresql://ann:hun?password=ter2@db/x", "postgresql://ann:***"),
        ("postgresql://db/x?pass%77ord=hunter2", "postgresql://db/x?pass%77ord=***"),
    ],
)
def test_no_part_of_a_password_is_shown(url, shown):
    assert without_password(url) == shown


def test_a_broken_file_is_named(tmp_path):
    (tmp_path / "wakeful.toml").write_text("db = sqlite")
    with pytest.raises(InvalidSetting, match=r"wakeful\.toml.*line 1"):
        Engine()


def test_the_calendar_is_jbpms_unless_it_is_set():
    assert Engine().settings.calendar == Engine(calendar={}).settings.calendar == BusinessCalendar()
    assert Engine(calendar=BusinessCalendar(hours_per_day=8)).settings.calendar.hours_per_day == 8


def test_the_calendar_is_gathered_from_every_source(tmp_path, monkeypatch):
    (tmp_path / "wakeful.toml").write_text(
        """
        [calendar]
        holidays = [2030-01-06, "2030-01-07/2030-01-08"]
        hours = { sun-wed = "8:00-12:00 & 13:00-17:00", Thursday = ["8:00-11:00"], fri = "" }
        """
    )
    monkeypatch.setenv("WAKEFUL_CALENDAR", '{"timezone": "Asia/Dubai"}')
    calendar = Engine(calendar={"days_per_month": 20}).settings.calendar
    assert calendar.holidays == {date(2030, 1, day) for day in (6, 7, 8)}
    assert (calendar.hours_per_day, calendar.hours_per_week, calendar.days_per_month) == (7, 35, 20)
    due = parse_duration("1 business day").after(parse_moment("2030-01-04"), calendar)
    assert due == parse_moment("2030-01-09T16:00+04:00")


def test_working_hours_are_taken_whole_from_one_source(tmp_path):
    (tmp_path / "wakeful.toml").write_text('calendar.hours.mon-fri = "9:00-17:00"')
    assert Engine(calendar={"hours": {"mon": "9:00-10:00"}}).settings.calendar.hours_per_week == 1


@pytest.mark.parametrize(
    ("calendar", "problem"),
    [
        ("weekdays", "calendar: give a table"),
        ({"zone": "UTC"}, "calendar.zone: there is no such setting"),
        ({"timezone": "Mars/Olympus"}, "calendar.timezone: 'Mars/Olympus' is not a time zone"),
        ({"hours": "9:00-17:00"}, "calendar.hours: give a table"),
        ({"hours": {"someday": "9:00-17:00"}}, "not a weekday"),
        ({"hours": {"mon": "9-17"}}, "not a span of hours"),
        ({"hours": {"mon": "22:00-6:00"}}, "must end after it begins"),
        ({"hours": {"mon": "9:00-13:00, 12:00-17:00"}}, "overlap"),
        ({"hours": {"mon-fri": "9:00-17:00", "fri": "9:00-12:00"}}, "friday is given twice"),
        ({"hours": {}}, "no day has working hours"),
        ({"holidays": "2030-01-01"}, "give a list"),
        ({"holidays": ["25/12/2030"]}, "not a day"),
        ({"holidays": ["2030-02-01/2030-01-01"]}, "ends before it begins"),
        ({"holidays": ["0001-01-01/9999-01-01"]}, "at most 100,000"),
        ({"hours_per_day": 0}, "calendar.hours_per_day: .* greater than 0"),
    ],
)
def test_a_bad_calendar_is_refused(calendar, problem):
    with pytest.raises(InvalidSetting, match=problem):
        Engine(calendar=calendar)


def test_the_calendars_variable_must_be_json(monkeypatch):
    monkeypatch.setenv("WAKEFUL_CALENDAR", "weekdays")
    with pytest.raises(InvalidSetting, match="WAKEFUL_CALENDAR must be a JSON object"):
        Engine()
