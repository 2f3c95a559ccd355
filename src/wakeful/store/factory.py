"""Chooses the store for a database URL."""

import re
from pathlib import Path

from wakeful.errors import InvalidSetting
from wakeful.settings import Settings, needing_extra, without_password
from wakeful.store.sqlite.database import Database
from wakeful.store.sqlite.store import SqliteStore
from wakeful.store.store import Store

SQLITE = "sqlite:///"
POSTGRES = ("postgresql://", "postgres://", "postgresql+psycopg://", "postgresql+psycopg2://")


def store_for(settings: Settings) -> Store:
    """Checks the URL, but touches no database."""
    url = settings.db
    if url.startswith(POSTGRES):
        with needing_extra("postgres", "PostgreSQL"):
            from wakeful.store.postgres.store import PostgresStore
        return PostgresStore(settings)
    if not url.startswith(SQLITE) or url == SQLITE or "\0" in url:
        scheme, has_scheme, _ = url.partition("://")
        # The rest may hold a password.
        shown = f"{scheme}://..." if has_scheme and ":" not in scheme else re.split("[=:@]", url)[0]
        raise InvalidSetting(
            f"bad database URL {shown!r:.80}; write sqlite:///relative.db, sqlite:////absolute.db"
            " or postgresql://user@host/database"
        )
    return SqliteStore(Database(_sqlite_path(url), settings))


def _sqlite_path(url: str) -> Path:
    file = url.removeprefix(SQLITE)
    if file == ":memory:":
        raise InvalidSetting("an in-memory database is not durable; name a file, or use wakeful.testing")
    if "?" in file:
        raise InvalidSetting(f"bad database URL {without_password(url)!r:.80}: it takes no options after '?'")
    try:
        return Path(file).expanduser().absolute()
    except RuntimeError:
        raise InvalidSetting(f"bad database URL {url!r:.80}: there is no such home folder") from None
