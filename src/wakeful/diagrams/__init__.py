"""Draws a process as SVG, with counts on its nodes or with one instance's path."""

from wakeful.diagrams.drawing import draw
from wakeful.diagrams.svg import Mark

__all__ = ["Mark", "draw"]
