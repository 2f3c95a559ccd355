"""The report of a command that was given `--json`."""

import json

import click


def emit(document: object) -> None:
    from wakeful.json_values import as_json

    click.echo(json.dumps(as_json(document), indent=2))
