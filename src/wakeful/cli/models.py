"""`check` and `deploy`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import click

from wakeful.cli.engines import open_engine
from wakeful.cli.json_output import emit
from wakeful.cli.options import Target, with_json, with_models, with_target
from wakeful.cli.refusals import REFUSED
from wakeful.cli.sources import has_errors, require_deployable, show_findings, survey
from wakeful.cli.text import Piece, Styled, say, table

if TYPE_CHECKING:
    from wakeful.api import Registry
    from wakeful.formats import Reading


@dataclass(frozen=True, slots=True)
class _Names:
    services: tuple[str, ...]
    handlers: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Checked:
    name: str
    file: str
    needs: _Names
    unbound: _Names | None
    """None without an app."""


@click.command()
@with_models
@with_target
@with_json
def check(models: tuple[str, ...], target: Target, as_json: bool) -> None:
    """Check models, and list the code that they need.

    A MODEL is a BPMN or jPDL file, a .par archive or a folder. The exit status is 0 if all can be deployed, and 1
    if not. With an app, names that it does not bind are marked. Your database is not touched.
    """
    readings, findings = survey(models)
    app = _app(target)
    processes = [_check(reading, app) for group in readings for reading in group]
    if as_json:
        emit({"deployable": not has_errors(findings), "findings": findings, "processes": processes})
    else:
        show_findings(findings)
        for process in processes:
            _show_needs(process)
    if has_errors(findings):
        raise click.exceptions.Exit(REFUSED)


@click.command()
@with_models
@click.option("--force", is_flag=True, help="Add a version even if the same content is stored already.")
@with_target
@with_json
def deploy(models: tuple[str, ...], force: bool, target: Target, as_json: bool) -> None:
    """Store models: all of them, or none.

    A MODEL is a BPMN or jPDL file, a .par archive or a folder. Running instances stay on their versions.
    """
    require_deployable(models)
    with open_engine(target) as engine:
        definitions = engine.deploy(*models, force=force)
    if as_json:
        emit(definitions)
        return
    show_findings(warning for definition in definitions for warning in definition.warnings)
    outcomes = {True: Styled("deployed", "green"), False: Styled("already stored", dim=True)}
    table(((each.name, f"version {each.version}", outcomes[each.added], each.file) for each in definitions), "")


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


def _check(reading: "Reading", app: "Registry | None") -> _Checked:
    from wakeful.core.handlers import as_proxy
    from wakeful.model.checks import needs

    needed = needs(reading.model)
    unbound = None
    if app is not None:
        # A state proxy can stand in for the service of a task.
        served = {*app.served(), *(name for name, handler in app.handlers.items() if as_proxy(handler))}
        unbound = _Names(
            tuple(name for name in needed.services if name not in served),
            tuple(name for name in needed.handlers if name not in app.handlers),
        )
    return _Checked(reading.model.name, reading.file, _Names(needed.services, needed.handlers), unbound)


def _show_needs(process: _Checked) -> None:
    say(Styled(process.name, bold=True), f"  {process.file}")
    unbound = process.unbound or _Names((), ())
    rows: list[tuple[Piece, ...]] = [
        (kind, name, Styled("unbound", "yellow") if name in missing else "")
        for kind, names, missing in (
            ("service", process.needs.services, unbound.services),
            ("handler", process.needs.handlers, unbound.handlers),
        )
        for name in names
    ]
    table(rows or [("needs no services or handlers",)])
