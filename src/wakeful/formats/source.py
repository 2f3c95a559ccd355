"""Reads whatever `deploy` is given into checked models."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from wakeful.errors import Finding, ModelError, has_errors
from wakeful.formats import bpmn, jpdl, xml
from wakeful.formats.documents import Document, Source, Upload, find_documents
from wakeful.formats.findings import line_of, refuse
from wakeful.formats.xml import Element
from wakeful.model import Model
from wakeful.model.checks.structure import check_together

__all__ = ["ReadResult", "Reading", "Source", "read_source", "read_with_findings"]

_Reader = Callable[[Element, str], tuple[list[Model], list[Finding]]]


@dataclass(frozen=True, slots=True)
class Reading:
    """One process, as read from a file."""

    model: Model
    file: str
    source: bytes
    """The XML as it was given; for an archive, that of the file inside it."""
    digest: str
    """SHA-256 of the canonical XML. Processes of one file share it."""
    warnings: tuple[Finding, ...] = ()
    """Those of a file with several processes are shared out by line: each appears once."""


@dataclass(frozen=True, slots=True)
class ReadResult:
    """All that could be read of a source, with the errors and warnings of every file."""

    readings: list[Reading]
    """The model of a file with errors may lack what the reader refused, and has no digest."""
    findings: list[Finding]


def read_source(source: Source) -> list[Reading]:
    """Reads a file, a folder, an archive, bytes or XML text.

    If anything in it is an error, raises ModelError with the errors and warnings of every file.
    """
    result = read_with_findings(source)
    if has_errors(result.findings):
        raise ModelError(result.findings)
    return result.readings


def read_with_findings(source: Source) -> ReadResult:
    readings: list[Reading] = []
    findings: list[Finding] = []
    for document in find_documents(source, findings):
        try:
            readings += _read_document(document, findings)
        except ModelError as error:
            findings += error.findings
    findings += check_together((reading.model, reading.file) for reading in readings)
    if not readings and not has_errors(findings):
        if isinstance(source, bytes | Upload):
            name, holder = "<bytes>" if isinstance(source, bytes) else source.name, "archive"
        else:
            name, holder = os.fspath(source), "folder" if Path(source).is_dir() else "archive"
        findings.append(Finding("error", f"the {holder} holds no BPMN or jPDL file", name))
    return ReadResult(readings, findings)


def _reader_for(root: Element) -> _Reader | None:
    if bpmn.is_root(root):
        return bpmn.read
    return jpdl.read if jpdl.is_root(root) else None


def _read_document(document: Document, findings: list[Finding]) -> list[Reading]:
    if document.incidental:
        # Decided before parsing, so that the size or the entities of some other XML are no obstacle.
        head = xml.peek_root(document.data)
        if head is not None and _reader_for(head) is None:
            return []
    root = xml.parse(document.data, document.file)
    read = _reader_for(root)
    if read is None:
        namespace = xml.namespace_of(root) or "no namespace"
        message = f"not a BPMN 2.0 or jPDL 3 file: its root is <{xml.tag_of(root)}> in {namespace}"
        refuse(document.file, message, line_of(root))
    models, found = read(root, document.file)
    findings += found
    digest = "" if has_errors(found) else xml.digest(root)
    warnings = _share_out([finding for finding in found if finding.severity == "warning"], models)
    return [
        Reading(model, document.file, document.data, digest, tuple(own))
        for model, own in zip(models, warnings, strict=True)
    ]


def _share_out(warnings: list[Finding], models: list[Model]) -> list[list[Finding]]:
    """Gives each warning to the last process that begins above it, or else to the first."""
    shares: list[list[Finding]] = [[] for _ in models]
    position = 0
    for warning in warnings if models else ():
        while position + 1 < len(models) and models[position + 1].line <= warning.line:
            position += 1
        shares[position].append(warning)
    return shares
