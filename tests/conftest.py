import os
import sqlite3

import pytest

from wakeful import Engine
from wakeful.testing import Harness, ManualClock


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("WAKEFUL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "engine.db"


@pytest.fixture
def url(path):
    return f"sqlite:///{path}"


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def connect(url, clock):
    """Makes engines on the one database, as separate programs would."""
    engines = []

    def connect(**settings):
        engines.append(Engine(url, **{"clock": clock, "poll": 0.01} | settings))
        return engines[-1]

    yield connect
    for engine in engines:
        engine.close()


@pytest.fixture
def engine(connect):
    return connect()


@pytest.fixture
def harness():
    with Harness() as harness:
        yield harness


@pytest.fixture
def statements(monkeypatch):
    """Every statement that SQLite runs, on connections opened from now on."""
    seen = []
    real_connect = sqlite3.connect

    def traced(*args, **kwargs):
        db = real_connect(*args, **kwargs)
        db.set_trace_callback(seen.append)
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    return seen
