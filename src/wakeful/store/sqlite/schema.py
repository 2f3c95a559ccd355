"""Reading and raising the schema's version."""

import sqlite3
from collections.abc import Iterator

from wakeful.store.base import migrations
from wakeful.store.base.records import fit_key
from wakeful.store.upgrades import regroup_incidents


def stored_version(db: sqlite3.Connection) -> int:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'wakeful_schema'").fetchall():
        return 0
    return int(db.execute("SELECT coalesce(max(version), 0) FROM wakeful_schema").fetchone()[0])


def migrate(db: sqlite3.Connection, scripts: list[str]) -> None:
    """Reads the version again under the write lock, as several programs may start at once."""
    db.create_function("wakeful_fitted", 1, fit_key)
    db.execute("BEGIN IMMEDIATE")
    with db:
        done = stored_version(db)
        migrations.refuse_newer(done, len(scripts))
        db.execute("CREATE TABLE IF NOT EXISTS wakeful_schema (version INTEGER PRIMARY KEY)")
        for version, script in enumerate(scripts[done:], done + 1):
            for statement in _statements(script):
                db.execute(statement)
            db.execute("INSERT INTO wakeful_schema VALUES (?)", (version,))
        if done == 1:
            regroup_incidents(lambda sql, arguments: db.execute(sql, arguments).fetchall())


def _statements(script: str) -> Iterator[str]:
    # executescript would commit the open transaction first.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
