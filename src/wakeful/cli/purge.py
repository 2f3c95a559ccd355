"""`purge`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
