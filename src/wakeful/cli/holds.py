"""`hold`, `release` and `holds`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
