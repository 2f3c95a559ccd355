"""Reads the MODEL arguments before any database is touched."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wakeful.cli.text import Styled, say
from wakeful.errors import Finding, ModelError

if TYPE_CHECKING:
    from wakeful.formats import Reading


def survey(models: Sequence[str]) -> tuple[list[list["Reading"]], list[Finding]]:
    """The processes of each argument, none for one with errors, and the findings of all."""
    from wakeful.formats import read_source

    processes: list[list[Reading]] = []
    findings: list[Finding] = []
    firsts: dict[str, Reading] = {}
    for model in models:
        try:
            readings = read_source(model)
        except ModelError as error:
            readings = []
            findings += error.findings
        processes.append(readings)
        for reading in readings:
            findings += reading.warnings
            first = firsts.setdefault(reading.model.name, reading)
            if first is not reading:
                message = f"a process of this name is also defined at {first.file}:{first.model.line}"
                findings.append(Finding("error", message, reading.file, reading.model.line, reading.model.name))
    return processes, findings


def require_deployable(models: Sequence[str]) -> list[list["Reading"]]:
    # The engine reads each again, and would find a pipe empty.
    if pipes := [model for model in models if Path(model).is_fifo()]:
        raise ModelError(Finding("error", "a pipe cannot be deployed; save it to a file", pipe) for pipe in pipes)
    processes, findings = survey(models)
    if has_errors(findings):
        raise ModelError(findings)
    return processes


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def show_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        say(Styled(str(finding), "red" if finding.severity == "error" else "yellow"), err=True)
