"""The public facade."""

from wakeful.engine.aio import AsyncEngine
from wakeful.engine.facade import Engine

__all__ = ["AsyncEngine", "Engine"]
