"""Databases, behind one interface."""

from pathlib import Path

from wakeful.errors import InvalidSetting
from wakeful.settings import Settings
from wakeful.store.interface import Store
from wakeful.store.sqlite.database import Database
from wakeful.store.sqlite.store import SqliteStore

SQLITE = "sqlite:///"


def store_for(settings: Settings) -> Store:
    """Checks the URL, but touches no database."""
    url = settings.db
    scheme, has_scheme, _ = url.partition("://")
    if scheme in ("postgresql", "postgres") and has_scheme:
        raise InvalidSetting("PostgreSQL is not supported yet; use sqlite:///FILE")
    if not url.startswith(SQLITE) or url == SQLITE or "\0" in url:
        # The rest of a URL may hold a password.
        shown = f"{scheme}://..." if has_scheme else url
        raise InvalidSetting(f"bad database URL {shown!r:.80}; write sqlite:///relative.db or sqlite:////absolute.db")
    file = url.removeprefix(SQLITE)
    if file == ":memory:":
        raise InvalidSetting("an in-memory database is not durable; name a file, or use wakeful.testing")
    if "?" in file:
        raise InvalidSetting(f"bad database URL {url!r:.80}: it takes no options after '?'")
    try:
        path = Path(file).expanduser().absolute()
    except RuntimeError:
        raise InvalidSetting(f"bad database URL {url!r:.80}: there is no such home folder") from None
    return SqliteStore(Database(path, create=settings.create, lock_timeout=settings.lock_timeout))
