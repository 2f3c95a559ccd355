import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from psycopg.errors import InsufficientPrivilege
from support import calling, only_on, own_connection, sql

from wakeful import StoreError
from wakeful.store import migrations
from wakeful.store.postgres import commit, routines

LATEST = len(migrations.scripts("sqlite"))


@pytest.fixture
def release(monkeypatch):
    """Makes this the release that has one more migration."""
    released = migrations.scripts
    return lambda script: monkeypatch.setattr(migrations, "scripts", lambda database: [*released(database), script])


def test_both_databases_have_the_same_numbers():
    assert len(migrations.scripts("sqlite")) == len(migrations.scripts("postgres"))


def test_programs_can_create_and_migrate_the_database_at_once(connect, url, release):
    together = threading.Barrier(8)

    def deploy(engine):
        together.wait()
        return engine.deploy(calling("pay"))[0].added

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(deploy, [connect() for _ in range(8)])) == 1
        release("CREATE TABLE second (x integer);\nINSERT INTO second VALUES (1);\n")
        assert sum(pool.map(deploy, [connect() for _ in range(8)])) == 0
    assert sql(url, "SELECT version FROM wakeful_schema ORDER BY 1") == [(number,) for number in range(1, LATEST + 2)]
    assert sql(url, "SELECT * FROM second") == [(1,)]


def test_a_failed_migration_changes_nothing(engine, connect, url, release):
    engine.deploy(calling("pay"))
    release("CREATE TABLE second (x integer);\nnonsense;\n")
    with pytest.raises(StoreError):
        connect().count()
    release("CREATE TABLE second (x integer);\n")
    assert connect().instance(engine.start("p")).status == "active"
    assert sql(url, "SELECT max(version) FROM wakeful_schema") == [(LATEST + 1,)]


def test_with_migration_off_an_old_schema_is_refused_until_it_is_upgraded(engine, connect, release):
    engine.count()
    release("CREATE TABLE second (x integer);\n")
    careful = connect(migrate=False)
    with pytest.raises(StoreError, match=rf"has schema {LATEST} .* needs {LATEST + 1}; run `wakeful db upgrade`"):
        careful.count()
    connect().count()
    assert careful.count() == 0


def test_a_newer_schema_is_refused(engine, connect, url):
    engine.count()
    sql(url, "INSERT INTO wakeful_schema VALUES (99)")
    with pytest.raises(StoreError, match="newer Wakeful"):
        connect().count()


@only_on("postgres")
def test_a_role_gets_its_rights_on_the_tables_that_a_migration_adds(engine, connect, url, release):
    engine.count()
    schema = url.partition("=")[2]
    sql(url, f'CREATE ROLE "Day shift" LOGIN; GRANT USAGE ON SCHEMA {schema} TO "Day shift"')
    sql(url, f'GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA {schema} TO "Day shift"')
    release("CREATE TABLE wakeful_added (x serial);\n")
    connect().count()
    as_worker = url.replace("test@", "Day%20shift@")
    assert sql(as_worker, "INSERT INTO wakeful_added DEFAULT VALUES RETURNING x") == [(1,)]
    with pytest.raises(InsufficientPrivilege):
        sql(as_worker, "DELETE FROM wakeful_added")


@pytest.fixture
def other_functions(monkeypatch):
    """Makes this the release that has the same tables, and one more function."""
    released = routines.source()
    return lambda function: monkeypatch.setattr(routines, "source", lambda: f"{released}\nCREATE FUNCTION {function};")


@only_on("postgres")
def test_functions_are_replaced_when_nothing_else_has_changed(engine, connect, url, other_functions):
    engine.deploy(calling("pay"))
    other_functions("wakeful_added() RETURNS integer LANGUAGE sql AS 'SELECT 1'")
    with pytest.raises(StoreError, match="functions of another release; run `wakeful db upgrade`"):
        connect(migrate=False).count()
    connect().count()
    assert sql(url, "SELECT wakeful_added()") == [(1,)]
    other_functions("wakeful_added() RETURNS text LANGUAGE sql AS $$ SELECT 'another type' $$")
    connect().count()
    assert sql(url, "SELECT wakeful_added()") == [("another type",)]
    assert connect(migrate=False).instance(engine.start("p")).status == "active"


@only_on("postgres")
def test_a_role_keeps_its_right_to_run_the_functions(engine, connect, url, other_functions):
    engine.deploy(calling("pay"))
    schema = url.partition("=")[2]
    sql(url, f'CREATE ROLE "Night shift" LOGIN; GRANT USAGE ON SCHEMA {schema} TO "Night shift"')
    sql(url, f'GRANT ALL ON ALL TABLES IN SCHEMA {schema} TO "Night shift"')
    other_functions("wakeful_added() RETURNS integer LANGUAGE sql AS 'SELECT 1'")
    connect().count()
    sql(url, f"REVOKE ALL ON ALL ROUTINES IN SCHEMA {schema} FROM PUBLIC")
    assert sql(url.replace("test@", "Night%20shift@"), "SELECT wakeful_added()") == [(1,)]


@only_on("postgres")
def test_a_program_whose_rows_the_functions_would_misread_stores_nothing(engine, url, monkeypatch):
    engine.deploy(calling("pay"))
    monkeypatch.setattr(commit, "FORMAT", "that of another release")
    with pytest.raises(StoreError, match="another release of Wakeful has upgraded"):
        engine.start("p")
    with closing(own_connection(url)) as db, pytest.raises(StoreError, match="another release of Wakeful has upgraded"):
        engine.publish("paid", key="1", connection=db)
    assert (engine.count(), list(engine.messages())) == (0, [])


@only_on("postgres")
def test_a_program_whose_rows_the_functions_would_misread_takes_no_work(engine, url, monkeypatch):
    engine.deploy(calling("pay"))
    engine.start("p")
    calls = []
    engine.service("pay")(lambda call: calls.append(call.instance_id))
    monkeypatch.setattr(commit, "FORMAT", "that of another release")
    with pytest.raises(StoreError, match="another release of Wakeful has upgraded"):
        engine.run_until_idle()
    assert (calls, sql(url, "SELECT fence FROM wakeful_work")) == ([], [(None,)])


@only_on("postgres")
def test_an_older_release_leaves_the_functions_of_a_newer_alone(connect, url, other_functions, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "1.10.0")
    other_functions("wakeful_added() RETURNS text LANGUAGE sql AS $$ SELECT 'newer' $$")
    connect().count()
    monkeypatch.setattr("importlib.metadata.version", lambda _: "1.9.2")
    assert connect().count() == 0
    other_functions("wakeful_added() RETURNS text LANGUAGE sql AS $$ SELECT 'older' $$")
    for migrate in (True, False):
        with pytest.raises(StoreError, match=r"functions of release 1\.10\.0, .* newer Wakeful; nothing was changed"):
            connect(migrate=migrate).count()
    assert sql(url, "SELECT wakeful_added()") == [("newer",)]
