"""`tasks`, `claim`, `assign` and `complete`. None of them creates a database or calls a service."""

from typing import Any

import click

from wakeful.cli.commands.common import change_instance, first, open_engine
from wakeful.cli.options.common import Target, reporting, with_idempotency_key, with_limit, with_user, with_variables
from wakeful.cli.output.tasks import TASK_HEADER, holders, show_task, task_row
from wakeful.cli.output.text import emit, emit_or_say, say, say_if_more, table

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
@reporting
def tasks(id: str | None, limit: int, target: Target, as_json: bool, **filters: str | None) -> None:
    """List open user tasks, or show one with its form."""
    is_filtered = any(value is not None for value in filters.values())
    if id is not None and is_filtered:
        raise click.UsageError("Give a TASK or filters, not both.")
    with open_engine(target) as engine:
        shown, has_more = first(engine.tasks(**filters) if id is None else [engine.task(id)], limit)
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
@reporting
def claim(task: str, user: str, by: str | None, target: Target, as_json: bool) -> None:
    """Give a task to a user, unless another has it."""
    _hand_over(task, user, by, target, as_json, only_if_free=True)


@click.command()
@click.argument("task")
@click.argument("user", required=False)
@_with_author
@reporting
def assign(task: str, user: str | None, by: str | None, target: Target, as_json: bool) -> None:
    """Give a task to a user, whoever has it.

    With no USER, it goes back to its candidates.
    """
    _hand_over(task, user, by, target, as_json, only_if_free=False)


def _hand_over(id: str, user: str | None, by: str | None, target: Target, as_json: bool, *, only_if_free: bool) -> None:
    with open_engine(target) as engine:
        if only_if_free and user is not None:
            engine.claim(id, user, by=by)
        else:
            engine.assign(id, user, by=by)
        task = engine.task(id)
    emit_or_say(as_json, task, f"{task.id}  {task.name}, {holders(task)}")


@click.command()
@click.argument("task")
@with_variables
@click.option("--transition", metavar="NAME", help="The transition to leave by.")
@with_user
@with_idempotency_key
@reporting
def complete(task: str, target: Target, as_json: bool, **options: Any) -> None:
    """Complete a task. The variables must fit its form."""
    from wakeful.arguments import task_id

    change_instance(task_id(task)[0], target, as_json, lambda engine: engine.complete(task, **options))


COMMANDS = (tasks, claim, assign, complete)
