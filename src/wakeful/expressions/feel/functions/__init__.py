"""FEEL's built-in functions. Each module adds its own to BUILT_IN."""

from wakeful.expressions.feel.functions import contexts, general, lists, numeric, ranges, strings, times
from wakeful.expressions.feel.functions.forms import BUILT_IN

__all__ = ["BUILT_IN", "contexts", "general", "lists", "numeric", "ranges", "strings", "times"]
