"""Reads BPMN 2.0 and jPDL 3 files into models."""

from wakeful.formats.source import Reading, Source, read_source

__all__ = ["Reading", "Source", "read_source"]
