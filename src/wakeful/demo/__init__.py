"""A shop whose payment service goes down. It is written against the public API alone, as an application would be."""

from wakeful.demo.account import Account
from wakeful.demo.living import open_shop
from wakeful.demo.story import Narrator, play

__all__ = ["Account", "Narrator", "open_shop", "play"]
