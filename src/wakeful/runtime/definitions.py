"""Stored models, decoded once. A version never changes, so nothing here goes stale."""

from functools import lru_cache

from wakeful.errors import UnknownProcess
from wakeful.model import Graph, decode_model
from wakeful.store.interface import Store
from wakeful.values import check_name

CACHED_MODELS = 1_024


class Definitions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.graph = lru_cache(CACHED_MODELS)(self._load)

    def latest(self, process: str) -> int:
        """Asks the database each time, as another program may have deployed."""
        version = self._store.latest_version(check_name(process, "a process's name"))
        if version is None:
            raise UnknownProcess(f"no process named {process!r} is deployed")
        return version

    def _load(self, process: str, version: int) -> Graph:
        model = self._store.model(process, version)
        if model is None:
            raise UnknownProcess(f"version {version} of {process!r} is not in the database")
        return Graph(decode_model(model))
