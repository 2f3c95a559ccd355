"""Wakeful: a durable process engine.

The public names are those of `wakeful._exports`. They load on first use, so that `wakeful --help` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wakeful._exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # Importing a submodule asks for its name here first, and must not load everything.
        if name[0].isupper() or name in ("__all__", "pipeline"):
            api = import_module("wakeful._exports")
            if hasattr(api, name):
                return getattr(api, name)
        raise AttributeError(f"module 'wakeful' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return import_module("wakeful._exports").__all__
