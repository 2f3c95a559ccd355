"""Stored models, decoded once, as a version never changes."""

from functools import lru_cache

from wakeful.errors import UnknownProcess
from wakeful.model import Graph, decode_model
from wakeful.store.interface import Store

CACHED_MODELS = 1_024


class Definitions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.graph = lru_cache(CACHED_MODELS)(self._load)
        self.latest = lru_cache(CACHED_MODELS)(self._read_latest)
        """As last read. The commit of a start shows if there has been a deployment since."""

    def _read_latest(self, process: str) -> int:
        version = self._store.latest_version(process)
        if version is None:
            raise UnknownProcess(f"no process named {process!r} is deployed")
        return version

    def _load(self, process: str, version: int) -> Graph:
        model = self._store.model(process, version)
        if model is None:
            raise UnknownProcess(f"version {version} of {process!r} is not in the database")
        return Graph(decode_model(model))
