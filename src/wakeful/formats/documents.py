"""Finds the XML documents in a source: text, bytes, a file, an archive or a folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wakeful.errors import Finding, InvalidArgument, ModelError
from wakeful.formats.archives import PAR_MEMBER, XML_SUFFIXES, is_archive, members
from wakeful.formats.decoding import from_text
from wakeful.formats.findings import refuse
from wakeful.formats.limits import MAX_ARCHIVE_BYTES, MAX_XML_BYTES


@dataclass(frozen=True, slots=True)
class Upload:
    """A file's bytes with its name, which is only shown and never opened."""

    name: str
    data: bytes


Source = str | os.PathLike[str] | bytes | Upload

_MODEL_SUFFIXES = (*XML_SUFFIXES, ".par")
_XML_TEXT = re.compile(r"[\s\ufeff]*<")


@dataclass(frozen=True, slots=True)
class Document:
    file: str
    data: bytes
    incidental: bool = False
    """Only found in a folder or an archive, under a name that any XML may have."""


def find_documents(source: Source, problems: list[Finding]) -> Iterator[Document]:
    """Yields what can be read, and adds to `problems` what cannot."""
    if not isinstance(source, str | os.PathLike | bytes | Upload):
        raise InvalidArgument(f"a model source is a path, XML text or bytes, not {type(source).__name__}")
    try:
        if isinstance(source, bytes):
            yield from _unpack("<bytes>", source)
        elif isinstance(source, Upload):
            yield from _unpack(source.name, source.data)
        elif isinstance(source, str) and _XML_TEXT.match(source):
            yield Document("<text>", from_text(source))
        elif source == "":
            refuse("", "the path of the model is empty")
        elif os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises for a name that is too long
            yield from _read_folder(Path(source), problems)
        else:
            yield from _unpack(str(Path(source)), _read_file(Path(source)))
    except ModelError as error:
        problems += error.findings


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
                yield from _unpack(str(path), data)
        except ModelError as error:
            problems += error.findings


def _is_model_name(name: str) -> bool:
    return name.lower().endswith(_MODEL_SUFFIXES) and not name.startswith(".")


def _read_file(path: Path) -> bytes:
    """Reads no further than is needed to see that a file is past its limit."""
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_XML_BYTES + 1)
            if is_archive(data):
                data += stream.read(MAX_ARCHIVE_BYTES - MAX_XML_BYTES)
            return data
    except FileNotFoundError:
        refuse(str(path), "no such file or folder")
    except OSError as error:
        refuse(str(path), f"cannot read the file: {error.strerror}")
    except ValueError as error:
        refuse(repr(str(path)), f"not a valid path: {error}")


def _unpack(file: str, data: bytes) -> Iterator[Document]:
    if not is_archive(data):
        yield Document(file, data)
        return
    for name, content in members(file, data):
        yield Document(f"{file}/{name}", content, incidental=name != PAR_MEMBER and name.lower().endswith(".xml"))
