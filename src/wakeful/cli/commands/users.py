"""`users`: who may use the server."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from wakeful.cli.commands.common import open_engine
from wakeful.cli.options.common import Target, reporting
from wakeful.cli.output.text import emit, emit_or_say, fields_of, header, say, table
from wakeful.errors import WakefulError
from wakeful.text import moment_text

if TYPE_CHECKING:
    from wakeful.access import Accounts, ApiToken, User

_ROLES = click.Choice(["viewer", "worker", "operator", "admin"])
_with_stdin = click.option("--password-stdin", is_flag=True, help="Read the password from standard input.")


@click.group()
def users() -> None:
    """Manage the server's users and their API tokens."""


@users.command()
@click.argument("name")
@click.option("--role", type=_ROLES, required=True)
@_with_stdin
@click.option("--no-password", is_flag=True, help="For a technical user, who has only API tokens.")
@reporting
def add(name: str, role: str, password_stdin: bool, no_password: bool, target: Target, as_json: bool) -> None:
    """Add a user. Without a flag, it asks for the password."""
    if password_stdin and no_password:
        raise click.UsageError("give --password-stdin or --no-password, not both")
    password = None if no_password else _password(password_stdin)
    with _changing(target, "add-user", name, f"role {role}", create=None) as accounts:
        user = accounts.add_user(name, role, password)
    _report(user, as_json)


@users.command("list")
@reporting
def list_users(target: Target, as_json: bool) -> None:
    """List the users, each with their API tokens."""
    from wakeful.access import Accounts

    with open_engine(target) as engine:
        accounts = Accounts(engine)
        found: list[tuple[User, list[ApiToken]]] = []
        while page := accounts.users(found[-1][0].name if found else ""):
            found += [(user, accounts.tokens(user.name)) for user in page]
    if as_json:
        emit([fields_of(user) | {"tokens": tokens} for user, tokens in found])
        return
    rows = []
    for user, tokens in found:
        held = ", ".join(f"{token.id} {token.label}".strip() for token in tokens)
        rows.append(
            [user.name, user.role, "yes" if user.has_password else "no", moment_text(user.created_at), held or "-"]
        )
    table([header("NAME", "ROLE", "PASSWORD", "ADDED", "TOKENS"), *rows]) if rows else say("There are no users.")


@users.command()
@click.argument("name")
@click.option("--role", type=_ROLES)
@click.option("--password", "asks", is_flag=True, help="Ask for a new password.")
@_with_stdin
@reporting
def change(name: str, role: str | None, asks: bool, password_stdin: bool, target: Target, as_json: bool) -> None:
    """Give a user another role or password. A new password ends their logins."""
    if not (role or asks or password_stdin):
        raise click.UsageError("give --role, --password or --password-stdin")
    password = _password(password_stdin) if asks or password_stdin else None
    what = ", ".join(filter(None, (role and f"role {role}", password and "password")))
    with _changing(target, "change-user", name, what) as accounts:
        user = accounts.change_user(name, role=role, password=password)
    _report(user, as_json)


@users.command()
@click.argument("name")
@reporting
def remove(name: str, target: Target, as_json: bool) -> None:
    """Remove a user, with their logins and API tokens."""
    with _changing(target, "remove-user", name) as accounts:
        accounts.remove_user(name)
    emit_or_say(as_json, {"removed": name}, f"{name} is removed.")


@users.command()
@click.argument("name")
@click.option("--label", metavar="TEXT", default="", help="What it is for.")
@click.option("--days", metavar="N", type=click.IntRange(1, 3_650), help="How long it lasts.  [default: until revoked]")
@reporting
def token(name: str, label: str, days: int | None, target: Target, as_json: bool) -> None:
    """Make an API token for a user, and print it. It cannot be shown again."""
    from datetime import timedelta

    with _changing(target, "create-token", name, label) as accounts:
        made, secret = accounts.create_token(name, label, timedelta(days) if days else None)
    emit_or_say(as_json, fields_of(made) | {"token": secret}, secret)


@users.command()
@click.argument("name")
@click.argument("id", metavar="TOKEN_ID")
@reporting
def revoke(name: str, id: str, target: Target, as_json: bool) -> None:
    """Revoke an API token. `wakeful users list` shows the ids."""
    with _changing(target, "revoke-token", name, id) as accounts:
        accounts.revoke_token(name, id)
    emit_or_say(as_json, {"revoked": id}, f"The token {id} of {name} is revoked.")


@contextmanager
def _changing(
    target: Target, action: str, name: str, detail: str = "", create: bool | None = False
) -> Iterator["Accounts"]:
    from wakeful.access import Accounts, AuditLog

    with open_engine(target, create=create) as engine:
        audit_log = AuditLog(engine)
        entry = audit_log.begin(None, action, name)
        try:
            yield Accounts(engine)
        except WakefulError as error:
            audit_log.conclude(entry, name, detail, error.code)
            raise
        audit_log.conclude(entry, name, detail)


def _password(from_stdin: bool) -> str:
    from wakeful.access.passwords import MAX_LENGTH, MIN_LENGTH

    if from_stdin:
        password = sys.stdin.readline(MAX_LENGTH + 3).removeprefix("\ufeff").rstrip("\r\n")
    elif sys.stdin.isatty():
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        raise click.UsageError("there is no terminal to ask for the password on; give --password-stdin")
    if 0 < len(password) < MIN_LENGTH:
        say(f"warning: a password of fewer than {MIN_LENGTH} characters is easy to guess", err=True)
    return password


def _report(user: "User", as_json: bool) -> None:
    emit_or_say(as_json, user, f"{user.name} has the role {user.role}.")
