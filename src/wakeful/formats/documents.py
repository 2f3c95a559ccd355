"""Finds the XML documents in a source: text, bytes, a file, an archive or a folder."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wakeful.errors import Finding, InvalidArgument, ModelError
from wakeful.formats.limits import MAX_ARCHIVE_BYTES, MAX_XML_BYTES, MEGABYTE
from wakeful.formats.markup import TOO_LARGE
from wakeful.formats.report import refuse

Source = str | os.PathLike[str] | bytes

_MODEL_SUFFIXES = (".bpmn", ".bpmn2", ".bpmn20", ".jpdl", ".par", ".xml")
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_ARCHIVE_MEMBER = "processdefinition.xml"
_XML_TEXT = re.compile(r"[\s\ufeff]*<")
_DECLARATION = re.compile(r"[\s\ufeff]*<\?xml\s[^>]*\?>")


@dataclass(frozen=True, slots=True)
class Document:
    file: str
    data: bytes
    incidental: bool = False
    """Only found in a folder, under a name that any XML may have."""


def find_documents(source: Source, problems: list[Finding]) -> Iterator[Document]:
    """Yields what can be read, and adds to `problems` what cannot."""
    if not isinstance(source, str | os.PathLike | bytes):
        raise InvalidArgument(f"a model source is a path, XML text or bytes, not {type(source).__name__}")
    try:
        if isinstance(source, bytes):
            yield _unpack("<bytes>", source)
        elif isinstance(source, str) and _XML_TEXT.match(source):
            yield Document("<text>", _encode(source))
        elif source == "":
            refuse("", "the path of the model is empty")
        elif os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises for a name that is too long
            yield from _read_folder(Path(source), problems)
        else:
            yield _unpack(str(Path(source)), _read_file(Path(source)))
    except ModelError as error:
        problems += error.findings


def _encode(text: str) -> bytes:
    """Text is already decoded, so the encoding that it declares no longer holds."""
    if declaration := _DECLARATION.match(text):
        text = "\n" * declaration[0].count("\n") + text[declaration.end() :]
    return text.encode(errors="surrogatepass")


def _read_folder(folder: Path, problems: list[Finding]) -> Iterator[Document]:
    def unreadable(error: OSError) -> None:
        problems.append(Finding("error", f"cannot read the folder: {error.strerror}", str(error.filename)))

    paths: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in names if _is_model_name(name)]
    for path in sorted(paths):
        try:
            data = _read_file(path)
            if path.suffix.lower() == ".xml":
                yield Document(str(path), data, incidental=True)
            else:
                yield _unpack(str(path), data)
        except ModelError as error:
            problems += error.findings


def _is_model_name(name: str) -> bool:
    return name.lower().endswith(_MODEL_SUFFIXES) and not name.startswith(".")


def _read_file(path: Path) -> bytes:
    """Reads no further than is needed to see that a file is past its limit."""
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_XML_BYTES + 1)
            if data.startswith(_ZIP_SIGNATURES):
                data += stream.read(MAX_ARCHIVE_BYTES - MAX_XML_BYTES)
            return data
    except FileNotFoundError:
        refuse(str(path), "no such file or folder")
    except OSError as error:
        refuse(str(path), f"cannot read the file: {error.strerror}")
    except ValueError as error:
        refuse(repr(str(path)), f"not a valid path: {error}")


def _unpack(file: str, data: bytes) -> Document:
    if not data.startswith(_ZIP_SIGNATURES):
        return Document(file, data)
    if len(data) > MAX_ARCHIVE_BYTES:
        refuse(file, f"the archive is larger than the limit of {MAX_ARCHIVE_BYTES // MEGABYTE} MB")
    inner_file = f"{file}/{_ARCHIVE_MEMBER}"
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if _ARCHIVE_MEMBER not in archive.namelist():
                refuse(file, f"the archive has no {_ARCHIVE_MEMBER} at its top level")
            member = archive.getinfo(_ARCHIVE_MEMBER)
            if member.file_size > MAX_XML_BYTES:
                refuse(inner_file, TOO_LARGE)
            # zipfile bounds what it inflates for these two methods only, and Java writes no others.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                refuse(inner_file, "a process archive must be stored or deflated")
            with archive.open(_ARCHIVE_MEMBER) as stream:
                return Document(inner_file, stream.read(MAX_XML_BYTES + 1))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        refuse(file, f"cannot read the archive: {error}")
