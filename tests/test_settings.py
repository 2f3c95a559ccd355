from datetime import timedelta

import pytest

from wakeful import Engine, InvalidSetting
from wakeful.settings import flags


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
    ],
)
def test_a_password_in_a_bad_url_is_not_repeated(url):
    with pytest.raises(InvalidSetting) as refusal:
        Engine(url)
    assert "hunter2" not in str(refusal.value)


def test_a_broken_file_is_named(tmp_path):
    (tmp_path / "wakeful.toml").write_text("db = sqlite")
    with pytest.raises(InvalidSetting, match=r"wakeful\.toml.*line 1"):
        Engine()
