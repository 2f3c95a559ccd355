"""`start`, `list`, `show`, `signal` and `cancel`. None of them creates a database or calls a service."""

from itertools import islice
from typing import Any

import click

from wakeful.cli.options.app import open_engine
from wakeful.cli.options.common import Target, with_json, with_key, with_limit, with_target, with_user, with_variables
from wakeful.cli.output.hints import show_hints
from wakeful.cli.output.instances import (
    LIST_HEADER,
    list_row,
    show_history,
    show_outcome,
    show_standing,
    show_status,
    show_variables,
    standing_of,
)
from wakeful.cli.output.json import emit, full_document, summary_document
from wakeful.cli.output.text import say, table

STATUSES = ("active", "suspended", "completed", "cancelled")


@click.command()
@click.argument("process")
@with_variables
@with_key
@click.option("--idempotency-key", metavar="KEY", help="A repeat with the same key gives the first id.")
@with_target
@with_json
def start(
    process: str, variables: dict[str, Any], key: str | None, idempotency_key: str | None, target: Target, as_json: bool
) -> None:
    """Start a deployed process, and print the instance's id."""
    with open_engine(target, create=False) as engine:
        instance = engine.instance(engine.start(process, variables, key=key, idempotency_key=idempotency_key))
    if as_json:
        emit(summary_document(instance))
    else:
        say(instance.id)


@click.command("list")
@click.option("--process", metavar="NAME", help="Only instances of this process.")
@click.option("--status", type=click.Choice(STATUSES), help="Only those with this status.")
@click.option("--key", metavar="KEY", help="Only those with this business key.")
@with_limit
@with_target
@with_json
def list_instances(
    process: str | None, status: str | None, key: str | None, limit: int, target: Target, as_json: bool
) -> None:
    """List instances, oldest first."""
    with open_engine(target, create=False) as engine:
        found = engine.instances(process, status, key)
        shown = islice(found, limit or None)
        documents = list(map(summary_document, shown)) if as_json else []
        rows = [] if as_json else list(map(list_row, shown))
        total = engine.count(process, status, key) if next(found, None) else None
    if as_json:
        emit(documents)
    elif rows:
        table([LIST_HEADER, *rows], indent="")
    else:
        say("No instances match." if process or status or key else "There are no instances.", err=True)
    if total is not None:
        say(f"These are the oldest {limit:,} of {total:,}. Add a filter, or use --limit 0 for all.", err=True)


@click.command()
@click.argument("id")
@click.option("--traceback", "tracebacks", is_flag=True, help="Show the traceback of each incident.")
@click.option("--tokens", is_flag=True, help="Show reply tokens. Whoever has one can answer its call.")
@click.option("--full", is_flag=True, help="Shorten neither long values nor long lists.")
@with_target
@with_json
def show(id: str, tracebacks: bool, tokens: bool, full: bool, target: Target, as_json: bool) -> None:
    """Show an instance: variables, waits, incidents, history."""
    with open_engine(target, create=False) as engine:
        standing, history = standing_of(id, engine, target), engine.history(id)
    instance = standing.instance
    if as_json:
        emit(full_document(instance, history, tokens=tokens, tracebacks=tracebacks))
        return
    show_status(instance)
    show_variables(instance, full=full)
    show_standing(standing, tokens=tokens, tracebacks=tracebacks, full=full)
    show_history("History", history, full=full)
    show_hints(standing.hints)


@click.command()
@click.argument("id")
@click.argument("at", required=False)
@click.option("--wait", metavar="WAIT_ID", help="The wait to end, as `wakeful show` lists it.")
@click.option("--transition", metavar="NAME", help="The transition to leave by.")
@with_variables
@with_user
@with_target
@with_json
def signal(
    id: str,
    at: str | None,
    wait: str | None,
    transition: str | None,
    variables: dict[str, Any],
    user: str | None,
    target: Target,
    as_json: bool,
) -> None:
    """End a wait, so that the instance moves on.

    AT is the element that waits. It is needed only if the instance waits in several places.
    """
    with open_engine(target, create=False) as engine:
        engine.signal(id, at, wait=wait, transition=transition, variables=variables, user=user)
        standing = standing_of(id, engine, target)
    if as_json:
        emit(full_document(standing.instance))
    else:
        show_outcome(standing)


@click.command()
@click.argument("id")
@with_user
@with_target
@with_json
def cancel(id: str, user: str | None, target: Target, as_json: bool) -> None:
    """End an instance and all its waits."""
    with open_engine(target, create=False) as engine:
        engine.cancel(id, user=user)
        instance = engine.instance(id)
    if as_json:
        emit(summary_document(instance))
    else:
        show_status(instance)
