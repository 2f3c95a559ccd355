"""The Engine's purge."""

from wakeful.engine.base import EngineBase


class Purging(EngineBase):
    pass
