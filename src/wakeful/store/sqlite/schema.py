"""Numbered migrations."""

import sqlite3
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from wakeful.errors import StoreError


@cache
def migrations() -> list[str]:
    folder = files("wakeful.store.sqlite") / "migrations"
    return [file.read_text(encoding="utf-8") for file in sorted(folder.iterdir(), key=lambda file: file.name)]


def stored_version(db: sqlite3.Connection) -> int:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'wakeful_schema'").fetchall():
        return 0
    version: int = db.execute("SELECT coalesce(max(version), 0) FROM wakeful_schema").fetchone()[0]
    if version > len(migrations()):
        raise StoreError(f"the database has schema {version}, which needs a newer Wakeful; nothing was changed")
    return version


def migrate(db: sqlite3.Connection) -> None:
    """Reads the version again under the write lock, as several programs may start at once."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        done = stored_version(db)
        db.execute("CREATE TABLE IF NOT EXISTS wakeful_schema (version INTEGER PRIMARY KEY)")
        for version, script in enumerate(migrations()[done:], done + 1):
            for statement in _statements(script):
                db.execute(statement)
            db.execute("INSERT INTO wakeful_schema VALUES (?)", (version,))


def _statements(script: str) -> Iterator[str]:
    # executescript would commit the open transaction first.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
