"""`db upgrade`, `host`, and the other commands where there are servers and routes."""

import sys
from pathlib import Path

import pytest
from cli.support import databases, document, hinted, refusal, wakeful
from support import only_on


def test_with_migration_off_only_db_upgrade_makes_the_tables(url, monkeypatch):
    monkeypatch.setenv("WAKEFUL_MIGRATE", "false")
    assert "run `wakeful db upgrade`" in refusal("deploy", "order.bpmn", "--db", url)
    assert document("db", "upgrade", "--db", url) == {"schema": 2}
    assert "up to date" in wakeful("db", "upgrade", "--db", url).stdout
    wakeful("deploy", "order.bpmn", "--db", url)


def test_db_upgrade_names_a_database_that_is_empty():
    wakeful("deploy", "order.bpmn", "--db", "sqlite:///shop.db")
    wakeful("start", "order", "--db", "sqlite:///shop.db")
    assert "no instances" not in wakeful("db", "upgrade", "--db", "sqlite:///shop.db").stdout
    assert "sqlite:///sohp.db has no instances." in wakeful("db", "upgrade", "--db", "sqlite:///sohp.db").stdout


@only_on("postgres")
def test_a_password_is_in_no_output(url):
    secret = url.replace("test@", "test:hunter2@")
    assert "not a Wakeful database" in refusal("list", "--db", secret)
    ran = wakeful("run", "order.bpmn", "--app", "shop.py", "--db", secret)
    worked = wakeful("worker", "--until-idle", "--db", secret)
    assert hinted(ran) and "test:***@" in worked.stderr
    assert "hunter2" not in ran.output + worked.output


def test_check_counts_a_routed_service_as_bound():
    Path("wakeful.toml").write_text('routes.charge = "http://127.0.0.1/charge"')
    Path("empty.py").write_text("from wakeful import Registry\nregistry = Registry()")
    assert document("check", "order.bpmn", "--app", "empty.py")["processes"][0]["unbound"]["services"] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--app", "shop.py"], "needs a broker"),
        (["--amqp", "amqp://127.0.0.1:1/"], "no services"),
        (["--amqp", "amqp://127.0.0.1:1/", "--app", "shop.py", "ship"], "no service 'ship'"),
        (["--amqp", "localhost", "--app", "shop.py"], "write amqp://"),
    ],
)
def test_a_host_that_could_serve_nothing_is_refused(arguments, cause):
    assert cause in refusal("host", *arguments)
    assert databases() == []


@pytest.mark.parametrize(
    ("library", "ours", "setting", "extra"),
    [
        ("psycopg", "wakeful.store.postgres", ("WAKEFUL_DB", "postgresql:///x"), "[postgres]"),
        ("aiormq", "wakeful.bus.amqp.connection", ("WAKEFUL_AMQP", "amqp://127.0.0.1:1/"), "[amqp]"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, library, ours, setting, extra):
    for name in [name for name in sys.modules if name.startswith(ours)]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.setenv(*setting)
    assert extra in refusal("list")
