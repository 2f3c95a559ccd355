"""The Engine: its operations, and the parts that carry them out."""

from wakeful.engine.engine import AsyncEngine, Engine

__all__ = ["AsyncEngine", "Engine"]
