"""Reads BPMN 2.0 as Camunda 7 does, with the extensions of its relatives."""

from wakeful.formats.bpmn.reader import is_root, read

__all__ = ["is_root", "read"]
