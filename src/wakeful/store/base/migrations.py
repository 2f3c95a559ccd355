"""Numbered migrations, each a folder of scripts. Both databases have the same numbers."""

from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from wakeful.errors import StoreError
from wakeful.settings import Settings


@cache
def scripts(database: str) -> list[str]:
    folder = files(f"wakeful.store.{database}") / "migrations"
    return [joined(each) for each in _inside(folder)]


def joined(folder: Traversable) -> str:
    return "\n".join(file.read_text(encoding="utf-8") for file in _inside(folder))


def _inside(folder: Traversable) -> list[Traversable]:
    return sorted(folder.iterdir(), key=lambda entry: entry.name)


def refuse_newer(stored: int, latest: int) -> None:
    if stored > latest:
        raise StoreError(f"the database has schema {stored}, which needs a newer Wakeful; nothing was changed")


def is_due(stored: int, latest: int, settings: Settings, place: object) -> bool:
    """Whether to migrate on opening. Raises if the database cannot be used as it is, and may not be changed."""
    refuse_newer(stored, latest)
    if stored == 0 and not settings.create:
        raise StoreError(f"{place} is not a Wakeful database")
    if stored < latest and not settings.migrate:
        raise StoreError(f"{place} has schema {stored} and this release needs {latest}; run `wakeful db upgrade`")
    return stored < latest
