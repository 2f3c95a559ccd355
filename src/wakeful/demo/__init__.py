"""A shop whose payment service goes down. It is written against the public API alone, as an application would be."""

from wakeful.demo.story import Narrator, Reconciliation, play
from wakeful.demo.traffic import open_shop

__all__ = ["Narrator", "Reconciliation", "open_shop", "play"]
