"""The Engine: its operations, and the parts that carry them out."""

from wakeful.engine.aio import AsyncEngine
from wakeful.engine.engine import Engine

__all__ = ["AsyncEngine", "Engine"]
