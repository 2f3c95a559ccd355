"""Reads jPDL 3, with the two action handlers of JBossESB."""

from wakeful.formats.jpdl.reader import is_root, read

__all__ = ["is_root", "read"]
