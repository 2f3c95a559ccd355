"""What reading a model has found."""

from collections.abc import Iterable

from wakeful.cli.output.text import Styled, say
from wakeful.errors import Finding


def kind_of(finding: Finding) -> str:
    from wakeful.formats import Unsupported

    return "unsupported" if isinstance(finding, Unsupported) else finding.severity


def show_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        place = f"{finding.file}:{finding.line}" if finding.file and finding.line else finding.file
        line = ": ".join(filter(None, (place, kind_of(finding), finding.element, finding.message)))
        say(Styled(line, "red" if finding.severity == "error" else "yellow"), err=True)
