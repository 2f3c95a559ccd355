"""`db`."""

import click

from wakeful.cli.options.app import open_engine
from wakeful.cli.options.common import Target, with_json, with_target
from wakeful.cli.output.json import emit
from wakeful.cli.output.text import say


@click.group()
def db() -> None:
    """Look after the database."""


@db.command()
@with_target
@with_json
def upgrade(target: Target, as_json: bool) -> None:
    """Create the database's tables, or bring them up to date.

    Every program does this as it opens the database, unless the setting `migrate` is off.
    """
    from wakeful.settings import without_password

    with open_engine(target, create=True, migrate=True) as engine:
        version = engine.schema_version()
        is_empty = not (as_json or next(engine.instances(), None))
    if as_json:
        emit({"schema": version})
    else:
        say(f"The database is up to date, with schema {version}.")
        if is_empty:  # A mistyped address makes a new database.
            say(f"{without_password(engine.settings.db)} has no instances.")
