"""`tasks`, `claim`, `assign` and `complete`. None of them creates a database or calls a service."""

from itertools import islice
from typing import Any

import click

from wakeful.cli.options.app import open_engine
from wakeful.cli.options.common import (
    Target,
    with_idempotency_key,
    with_json,
    with_limit,
    with_target,
    with_user,
    with_variables,
)
from wakeful.cli.output.instances import show_outcome, standing_of
from wakeful.cli.output.json import emit, full_document
from wakeful.cli.output.tasks import TASK_HEADER, holders, show_task, task_row
from wakeful.cli.output.text import say, say_if_more, table

_with_author = click.option(
    "--by", metavar="NAME", help="Who does it.  [default: the setting user, or your login name]"
)


@click.command()
@click.argument("id", metavar="[TASK]", required=False)
@click.option("--assignee", metavar="USER", help="Only tasks that this user has.")
@click.option("--user", metavar="USER", help="Only those that this user has, or is a candidate for.")
@click.option("--group", metavar="GROUP", help="Only those that this group is a candidate for.")
@click.option("--process", metavar="NAME", help="Only those of this process.")
@click.option("--instance", metavar="ID", help="Only those of this instance.")
@click.option("--element", metavar="ELEMENT", help="Only those at this element.")
@with_limit
@with_target
@with_json
def tasks(id: str | None, limit: int, target: Target, as_json: bool, **filters: str | None) -> None:
    """List open user tasks, or show one with its form."""
    is_filtered = any(value is not None for value in filters.values())
    if id is not None and is_filtered:
        raise click.UsageError("Give a TASK or filters, not both.", click.get_current_context())
    with open_engine(target, create=False) as engine:
        found = engine.tasks(**filters) if id is None else iter([engine.task(id)])
        shown = list(islice(found, limit or None))
        has_more = next(found, None) is not None
    if as_json:
        emit(shown if id is None else shown[0])
    elif id is not None:
        show_task(shown[0])
    elif shown:
        table([TASK_HEADER, *map(task_row, shown)], indent="")
    else:
        say("No tasks match." if is_filtered else "There are no open tasks.", err=True)
    say_if_more(has_more, limit)


@click.command()
@click.argument("task")
@click.argument("user")
@_with_author
@with_target
@with_json
def claim(task: str, user: str, by: str | None, target: Target, as_json: bool) -> None:
    """Give a task to a user, unless another has it."""
    _hand_over(task, user, by, target, as_json, only_if_free=True)


@click.command()
@click.argument("task")
@click.argument("user", required=False)
@_with_author
@with_target
@with_json
def assign(task: str, user: str | None, by: str | None, target: Target, as_json: bool) -> None:
    """Give a task to a user, whoever has it.

    With no USER, it goes back to its candidates.
    """
    _hand_over(task, user, by, target, as_json, only_if_free=False)


def _hand_over(id: str, user: str | None, by: str | None, target: Target, as_json: bool, *, only_if_free: bool) -> None:
    with open_engine(target, create=False) as engine:
        if only_if_free and user is not None:
            engine.claim(id, user, by=by)
        else:
            engine.assign(id, user, by=by)
        task = engine.task(id)
    if as_json:
        emit(task)
    else:
        say(f"{task.id}  {task.name}, {holders(task)}")


@click.command()
@click.argument("task")
@with_variables
@click.option("--transition", metavar="NAME", help="The transition to leave by.")
@with_user
@with_idempotency_key
@with_target
@with_json
def complete(
    task: str,
    variables: dict[str, Any],
    transition: str | None,
    user: str | None,
    idempotency_key: str | None,
    target: Target,
    as_json: bool,
) -> None:
    """Complete a task. The variables must fit its form."""
    from wakeful.arguments import task_id

    with open_engine(target, create=False) as engine:
        engine.complete(task, variables, transition=transition, user=user, idempotency_key=idempotency_key)
        standing = standing_of(task_id(task)[0], engine, target)
    if as_json:
        emit(full_document(standing.instance))
    else:
        show_outcome(standing)
