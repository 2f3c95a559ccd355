"""The Engine's holds."""

from wakeful.engine.base import EngineBase


class Holding(EngineBase):
    pass
