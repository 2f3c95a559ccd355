"""Reads BPMN 2.0 and jPDL 3 files into models."""

from wakeful.formats.documents import Upload
from wakeful.formats.findings import Unsupported
from wakeful.formats.source import Reading, Source, Survey, read_source, survey_source

__all__ = ["Reading", "Source", "Survey", "Unsupported", "Upload", "read_source", "survey_source"]
