"""The Engine's watchdog."""

from wakeful.engine.base import EngineBase


class Watching(EngineBase):
    pass
