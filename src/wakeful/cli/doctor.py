"""`doctor` and `why`."""

import click

from wakeful.cli.engines import open_engine
from wakeful.cli.instance_json import full_document
from wakeful.cli.json_output import emit
from wakeful.cli.options import Target, with_json, with_target
from wakeful.cli.standing import show_outcome, standing_of

STATUSES = ("active", "suspended", "completed", "cancelled")


@click.command()
@click.argument("id")
@with_target
@with_json
def why(id: str, target: Target, as_json: bool) -> None:
    """Say what holds an instance up, and what would move it on."""
    with open_engine(target, create=False) as engine:
        standing = standing_of(id, engine, target)
    if as_json:
        called = list(map(full_document, standing.called))
        emit(full_document(standing.instance) | {"called": called, "tasks": list(standing.tasks.values())})
    else:
        show_outcome(standing)


COMMANDS = (why,)
