"""Reads BPMN 2.0 and jPDL 3 files into models."""

from wakeful.formats.findings import Unsupported
from wakeful.formats.source import Reading, ReadResult, Source, Upload, read_source, read_with_findings

__all__ = ["ReadResult", "Reading", "Source", "Unsupported", "Upload", "read_source", "read_with_findings"]
