"""`deploy`."""

import click

from wakeful.cli.options.app import open_engine
from wakeful.cli.options.common import Target, with_json, with_models, with_target
from wakeful.cli.options.models import require_deployable, show_findings
from wakeful.cli.output.json import emit
from wakeful.cli.output.text import Styled, table


@click.command()
@with_models
@click.option("--force", is_flag=True, help="Add a version even if the latest has the same content.")
@with_target
@with_json
def deploy(models: tuple[str, ...], force: bool, target: Target, as_json: bool) -> None:
    """Store models: all of them, or none.

    A MODEL is a BPMN or jPDL file, an archive or a folder. Its content becomes the latest version, also if an older
    one had it. Running instances stay on their versions.
    """
    require_deployable(models)
    with open_engine(target) as engine:
        definitions = engine.deploy(*models, force=force, make_latest=True)
    if as_json:
        emit(definitions)
        return
    show_findings(warning for definition in definitions for warning in definition.warnings)
    outcomes = {True: Styled("deployed", "green"), False: Styled("already stored", dim=True)}
    table(((each.name, f"version {each.version}", outcomes[each.added], each.file) for each in definitions), "")
