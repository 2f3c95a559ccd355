"""Reads the models in a zip file: a jPDL .par, an Activiti .bar, or a zipped folder."""

import io
import zipfile
import zlib
from collections.abc import Iterator

from wakeful.formats.findings import refuse
from wakeful.formats.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_MODELS, MAX_XML_BYTES, MEGABYTE
from wakeful.formats.xml import TOO_LARGE

XML_SUFFIXES = (".bpmn", ".bpmn2", ".bpmn20", ".jpdl", ".xml")
PAR_MEMBER = "processdefinition.xml"

_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_LIMIT = f"the limit of {MAX_ARCHIVE_BYTES // MEGABYTE} MB"


def is_archive(data: bytes) -> bool:
    return data.startswith(_SIGNATURES)


def members(file: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and content of each that may be a model. Nothing is written to disk."""
    if len(data) > MAX_ARCHIVE_BYTES:
        refuse(file, f"the archive is larger than {_LIMIT}")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in _chosen(file, archive):
                with archive.open(member.filename) as stream:
                    yield member.filename, stream.read(member.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        refuse(file, f"cannot read the archive: {error}")


def _chosen(file: str, archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    names = set(archive.namelist())
    chosen = [archive.getinfo(name) for name in sorted({PAR_MEMBER} & names or filter(_is_model_name, names))]
    if len(chosen) > MAX_ARCHIVE_MODELS:
        refuse(file, f"the archive has more XML files than the limit of {MAX_ARCHIVE_MODELS:,}")
    for member in chosen:
        if member.file_size > MAX_XML_BYTES:
            refuse(f"{file}/{member.filename}", TOO_LARGE)
        # zipfile bounds what it inflates for these two methods only, and Java writes no others.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            refuse(f"{file}/{member.filename}", "a process archive must be stored or deflated")
    if sum(member.file_size for member in chosen) > MAX_ARCHIVE_BYTES:
        refuse(file, f"the XML files in the archive come to more than {_LIMIT}")
    return chosen


def _is_model_name(name: str) -> bool:
    hidden = any(part.startswith(".") and part != "." for part in name.split("/"))
    return name.lower().endswith(XML_SUFFIXES) and not hidden
