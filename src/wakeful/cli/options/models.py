"""Reads the MODEL arguments before any database is touched."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wakeful.cli.output.text import Styled, say
from wakeful.errors import Finding, ModelError, has_errors

if TYPE_CHECKING:
    from wakeful.formats import Reading


def survey(models: Sequence[str]) -> tuple[list[list["Reading"]], list[Finding]]:
    """The processes of each argument, as far as they could be read, and the findings of all."""
    from wakeful.formats import read_with_findings
    from wakeful.model.checks.structure import check_together

    surveys = [read_with_findings(model) for model in models]
    findings = [finding for each in surveys for finding in each.findings]
    findings += check_together((reading.model, reading.file) for each in surveys for reading in each.readings)
    return [each.readings for each in surveys], list(dict.fromkeys(findings))


def require_deployable(models: Sequence[str]) -> list[list["Reading"]]:
    # The engine reads each again, and would find a pipe empty.
    if pipes := [model for model in models if Path(model).is_fifo()]:
        raise ModelError(Finding("error", "a pipe cannot be deployed; save it to a file", pipe) for pipe in pipes)
    processes, findings = survey(models)
    if has_errors(findings):
        raise ModelError(findings)
    return processes


def kind_of(finding: Finding) -> str:
    from wakeful.formats import Unsupported

    return "unsupported" if isinstance(finding, Unsupported) else finding.severity


def show_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        place = f"{finding.file}:{finding.line}" if finding.file and finding.line else finding.file
        line = ": ".join(filter(None, (place, kind_of(finding), finding.element, finding.message)))
        say(Styled(line, "red" if finding.severity == "error" else "yellow"), err=True)
