"""Reads the MODEL arguments before any database is touched."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wakeful.errors import Finding, ModelError, has_errors

if TYPE_CHECKING:
    from wakeful.formats import Reading


def read_models(models: Sequence[str]) -> tuple[list[list["Reading"]], list[Finding]]:
    """The processes of each argument, as far as they could be read, and the findings of all."""
    from wakeful.formats import read_with_findings
    from wakeful.model.checks.structure import check_together

    results = [read_with_findings(model) for model in models]
    findings = [finding for each in results for finding in each.findings]
    findings += check_together((reading.model, reading.file) for each in results for reading in each.readings)
    return [each.readings for each in results], list(dict.fromkeys(findings))


def require_deployable(models: Sequence[str]) -> list[list["Reading"]]:
    # The engine reads each again, and would find a pipe empty.
    if pipes := [model for model in models if Path(model).is_fifo()]:
        raise ModelError(Finding("error", "a pipe cannot be deployed; save it to a file", pipe) for pipe in pipes)
    processes, findings = read_models(models)
    if has_errors(findings):
        raise ModelError(findings)
    return processes
