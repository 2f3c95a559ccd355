"""The options that several commands share."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

Command = Callable[..., None]


@dataclass(frozen=True, slots=True)
class Target:
    """The database and the app, as far as flags name them."""

    db: str | None
    app: str | None

    def command(self, *words: str) -> str:
        """A command to paste into a shell, which reaches the same database and app. It leaves out a password."""
        from wakeful.settings import without_password

        db = self.db and without_password(self.db)
        given = [word for flag in (("--db", db), ("--app", self.app)) if flag[1] for word in flag if word]
        end = words.index("--") if "--" in words else len(words)
        return shlex.join(["wakeful", *words[:end], *given, *words[end:]])


def with_target(command: Command) -> Command:
    @click.option(
        "--db", metavar="URL", help="The database.  [default: WAKEFUL_DB, wakeful.toml, sqlite:///wakeful.db]"
    )
    @click.option("--app", metavar="APP", help="Your services and handlers: FILE.py or MODULE, with an optional :NAME.")
    @wraps(command)
    def with_flags(db: str | None, app: str | None, **arguments: Any) -> None:
        command(target=Target(db, app), **arguments)

    return with_flags


def with_variables(command: Command) -> Command:
    @click.option("--var", "pairs", metavar="NAME=VALUE", multiple=True, help="A variable: JSON, or else text.")
    @click.option("--vars", "file", metavar="FILE", help="A JSON object of variables; - reads standard input.")
    @wraps(command)
    def with_flags(pairs: tuple[str, ...], file: str | None, **arguments: Any) -> None:
        from wakeful.cli.options.variables import read_variables

        command(variables=read_variables(pairs, file), **arguments)

    return with_flags


with_json = click.option("--json", "as_json", is_flag=True, help="Write only JSON to standard output.")
with_user = click.option("--user", metavar="NAME", help="Who does it.  [default: the setting user, or your login name]")
with_key = click.option("--key", metavar="KEY", help="The business key, such as an order number.")
with_idempotency_key = click.option("--idempotency-key", metavar="KEY", help="A repeat with the same key does nothing.")
with_limit = click.option(
    "--limit", metavar="N", type=click.IntRange(0, 10**9), default=50, help="At most so many; 0 for all.  [default: 50]"
)
with_models = click.argument("models", metavar="MODEL...", nargs=-1, required=True)
