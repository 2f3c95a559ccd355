"""`set`, `skip`, `move` and `migrate`."""

from typing import Any

import click

from wakeful.cli.engines import open_engine
from wakeful.cli.instance_json import full_document
from wakeful.cli.json_output import emit
from wakeful.cli.options import Target, with_json, with_target, with_variables
from wakeful.cli.standing import show_outcome, standing_of

STATUSES = ("active", "suspended", "completed", "cancelled")


@click.command("set")
@click.argument("id")
@with_variables
@with_target
@with_json
def set_variables(id: str, variables: dict[str, Any], target: Target, as_json: bool) -> None:
    """Set an instance's variables, which its conditions then test."""
    if not variables:
        raise click.UsageError("Give a variable with --var or --vars.", click.get_current_context())
    with open_engine(target, create=False) as engine:
        engine.set_variables(id, variables)
        standing = standing_of(id, engine, target)
    if as_json:
        emit(full_document(standing.instance))
    else:
        show_outcome(standing)


COMMANDS = (set_variables,)
