"""Draws a process as SVG, with counts on its nodes or with one instance's path."""

from wakeful.diagrams.badges import Mark
from wakeful.diagrams.drawing import draw

__all__ = ["Mark", "draw"]
