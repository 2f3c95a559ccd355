"""`diagram`."""

import os
from pathlib import Path

import click

from wakeful.cli.options.app import open_engine
from wakeful.cli.options.common import Target, with_json, with_target
from wakeful.cli.output.json import emit
from wakeful.errors import InvalidArgument

_FILE_ENDINGS = (".bpmn", ".bpmn2", ".xml", ".par", ".zip")
_MOST_NAMES = 10


@click.command()
@click.argument("subject", metavar="[MODEL | PROCESS]", required=False)
@click.option("--process", metavar="NAME", help="Which process of a MODEL that has several.")
@click.option("--version", metavar="N", type=click.IntRange(1, 10**9), help="Of a PROCESS.  [default: the latest]")
@click.option("--instance", metavar="ID", help="Draw the path of this instance, and where it waits.")
@click.option("-o", "--output", metavar="FILE", default="-", help="Where to write.  [default: standard output]")
@with_target
@with_json
def diagram(
    subject: str | None,
    process: str | None,
    version: int | None,
    instance: str | None,
    output: str,
    target: Target,
    as_json: bool,
) -> None:
    """Draw a process as SVG.

    A MODEL is a BPMN or jPDL file, an archive or a folder, and needs no database. A PROCESS is the name of a
    deployed one, which is drawn with the counts of what waits and what has failed.
    """
    if instance is not None:
        _require(subject is None and process is None and version is None, "--instance goes with no model or version.")
        with open_engine(target) as engine:
            svg = engine.instance_diagram(instance)
    elif subject is not None and _is_model(subject, process):
        _require(version is None, f"--version is for a deployed process, and {subject} is a file.")
        _require(not _is_same_file(subject, output), "--output would overwrite the model.")
        svg = _of_file(subject, process)
    else:
        name = process if subject is None else subject
        _require(name is not None, "Missing a MODEL, a PROCESS or --instance.")
        with open_engine(target) as engine:
            svg = engine.diagram(str(name), version)
    if output != "-":
        _write(output, svg)
    if as_json:
        emit({"svg": svg} if output == "-" else {"file": output})
    elif output == "-":
        # An SVG file is UTF-8, whatever the terminal is.
        click.echo(svg.encode())


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise click.UsageError(message, click.get_current_context())


def _is_model(subject: str, process: str | None) -> bool:
    """A folder must be written with a slash, as it is often named after its process."""
    is_file = os.path.isfile(subject)  # noqa: PTH113 - Path.is_file raises for a name that is too long
    has_slash = "/" in subject or os.sep in subject
    is_there = os.path.exists(subject)  # noqa: PTH110
    return process is not None or is_file or (has_slash and is_there) or subject.lower().endswith(_FILE_ENDINGS)


def _is_same_file(model: str, output: str) -> bool:
    return os.path.realpath(model) == os.path.realpath(output)


def _of_file(model: str, process: str | None) -> str:
    from wakeful.diagrams import draw
    from wakeful.formats import read_source

    readings = {reading.model.name: reading for reading in read_source(Path(model))}
    names = ", ".join(list(readings)[:_MOST_NAMES]) + (", …" if len(readings) > _MOST_NAMES else "")
    if process is None and len(readings) > 1:
        raise InvalidArgument(f"{model} has several processes; choose one with --process: {names}")
    if process is not None and process not in readings:
        raise InvalidArgument(f"{model} has no process {process!r}; it has {names}")
    reading = next(iter(readings.values())) if process is None else readings[process]
    return draw(reading.model, reading.source)


def _write(file: str, svg: str) -> None:
    try:
        Path(file).write_bytes(f"{svg}\n".encode())
    except OSError as error:
        raise InvalidArgument(f"--output {file} cannot be written: {error.strerror}") from None
