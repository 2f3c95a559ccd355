"""`check`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wakeful.cli.options.app import open_engine
from wakeful.cli.options.common import Target, with_json, with_target
from wakeful.cli.options.models import kind_of, show_findings, survey
from wakeful.cli.output.errors import REFUSED
from wakeful.cli.output.json import emit
from wakeful.cli.output.text import say
from wakeful.errors import Finding, InvalidArgument, has_errors
from wakeful.text import counted

if TYPE_CHECKING:
    from wakeful._exports import Registry
    from wakeful.formats import Reading

_STDOUT = "-"


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1)
@click.option(
    "--stubs",
    metavar="[FILE.py]",
    is_flag=False,
    flag_value=_STDOUT,
    help="Write the unbound names as a Python file to fill in.  [default: standard output]",
)
@with_target
@with_json
def check(models: tuple[str, ...], stubs: str | None, target: Target, as_json: bool) -> None:
    """Check models, and list the code that they need.

    A MODEL is a BPMN or jPDL file, an archive or a folder. The exit status is 0 if all can be deployed, and 1
    if not. With an app, names that it does not bind are marked. Your database is not touched.
    """
    from wakeful.cli.commands.check_needs import inspect, show_needs
    from wakeful.cli.commands.stubs import write_stubs

    if stubs is not None and stubs != _STDOUT and not stubs.endswith(".py") and Path(stubs).exists():
        # In `--stubs order.bpmn` the option has taken a MODEL for its value.
        models, stubs = (stubs, *models), _STDOUT
    if not models:
        raise click.UsageError("Missing argument 'MODEL...'.", click.get_current_context())
    groups, findings = survey(models)
    readings = [reading for group in groups for reading in group]
    findings = _with_advice(findings, readings)
    processes = inspect(readings, _app(target))
    code, count = ("", 0) if stubs is None else write_stubs(processes)
    if stubs is not None and stubs != _STDOUT and processes:
        _create(stubs, code)
        say(f"Wrote {counted(count, 'stub')} to {stubs}.", err=True)
    if as_json:
        documents = [asdict(finding) | {"kind": kind_of(finding)} for finding in findings]
        report = {"deployable": not has_errors(findings), "findings": documents, "processes": processes}
        emit(report if stubs is None else report | {"stubs": code})
    else:
        show_findings(findings)
        if stubs != _STDOUT:
            for process in processes:
                show_needs(process)
        elif processes:
            # Python source is UTF-8, whatever the terminal is.
            click.echo(code.encode(), nl=False)
    if has_errors(findings):
        raise click.exceptions.Exit(REFUSED)


def _with_advice(findings: list[Finding], readings: list["Reading"]) -> list[Finding]:
    from wakeful.model.checks.warnings import advise

    # What a reader has refused is missing from its model, and could be the very timer or branch.
    broken = {finding.file for finding in findings if finding.severity == "error"}
    advice = [
        each for reading in readings if reading.file not in broken for each in advise(reading.model, reading.file)
    ]
    files = {file: position for position, file in enumerate(dict.fromkeys(each.file for each in findings + advice))}
    return sorted(findings + advice, key=lambda finding: (files[finding.file], finding.line))


def _app(target: Target) -> "Registry | None":
    from tempfile import TemporaryDirectory

    from wakeful.settings import load_settings

    if load_settings(app=target.app).app is None:
        return None
    # An app may deploy as it is imported, so it gets a database that is thrown away.
    with (
        TemporaryDirectory() as folder,
        open_engine(replace(target, db=f"sqlite:///{folder}/check.db"), create=True) as engine,
    ):
        return engine


def _create(file: str, code: str) -> None:
    try:
        with Path(file).open("x", encoding="utf-8") as stream:
            stream.write(code)
    except FileExistsError:
        raise InvalidArgument(f"--stubs {file} exists already, and is never overwritten; name a new file") from None
    except OSError as error:
        raise InvalidArgument(f"--stubs {file} cannot be written: {error.strerror}") from None
