"""`tasks`, `claim`, `assign` and `complete`. None of them creates a database or calls a service."""

from typing import TYPE_CHECKING, Any

import click

from wakeful.arguments import task_id
from wakeful.cli.commands.common import change_instance, first, main, open_engine
from wakeful.cli.options.common import Target, with_idempotency_key, with_limit, with_user, with_variables
from wakeful.cli.output.instances import candidates, holders, show_values
from wakeful.cli.output.text import (
    Piece,
    Styled,
    emit,
    emit_or_say,
    header,
    heading,
    say,
    say_if_more,
    show_facts,
    show_list,
    table,
    value_text,
)
from wakeful.text import moment_text

if TYPE_CHECKING:
    from wakeful._exports import Field, Task

_with_author = click.option(
    "--by", metavar="NAME", help="Who does it.  [default: the setting user, or your login name]"
)


@main.command()
@click.argument("id", metavar="[TASK]", required=False)
@click.option("--assignee", metavar="USER", help="Only tasks that this user has.")
@click.option("--user", metavar="USER", help="Only those that this user has, or is a candidate for.")
@click.option("--group", metavar="GROUP", help="Only those that this group is a candidate for.")
@click.option("--process", metavar="NAME", help="Only those of this process.")
@click.option("--instance", metavar="ID", help="Only those of this instance.")
@click.option("--element", metavar="ELEMENT", help="Only those at this element.")
@with_limit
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
        _show_task(shown[0])
    else:
        titles = ("ID", "NAME", "PROCESS", "KEY", "ASSIGNEE", "CANDIDATES", "DUE")
        show_list(titles, map(_row, shown), "No tasks match." if is_filtered else "There are no open tasks.")
    say_if_more(has_more, limit)


@main.command()
@click.argument("task")
@click.argument("user")
@_with_author
def claim(task: str, user: str, by: str | None, target: Target, as_json: bool) -> None:
    """Give a task to a user, unless another has it."""
    with open_engine(target) as engine:
        engine.claim(task, user, by=by)
        changed = engine.task(task)
    _report(changed, as_json)


@main.command()
@click.argument("task")
@click.argument("user", required=False)
@_with_author
def assign(task: str, user: str | None, by: str | None, target: Target, as_json: bool) -> None:
    """Give a task to a user, whoever has it.

    With no USER, it goes back to its candidates.
    """
    with open_engine(target) as engine:
        engine.assign(task, user, by=by)
        changed = engine.task(task)
    _report(changed, as_json)


def _report(task: "Task", as_json: bool) -> None:
    emit_or_say(as_json, task, f"{task.id}  {task.name}, {holders(task)}")


@main.command()
@click.argument("task")
@with_variables
@click.option("--transition", metavar="NAME", help="The transition to leave by.")
@with_user
@with_idempotency_key
def complete(task: str, target: Target, as_json: bool, **options: Any) -> None:
    """Complete a task. The variables must fit its form."""
    change_instance(task_id(task)[0], target, as_json, lambda engine: engine.complete(task, **options))


def _row(task: "Task") -> list[Piece]:
    due = moment_text(task.due) if task.due else "-"
    return [task.id, task.name, task.process, task.key or "-", task.assignee or "-", candidates(task) or "-", due]


def _show_task(task: "Task") -> None:
    say(Styled(task.id, bold=True), f"  {task.name}")
    facts = {
        "description": task.description,
        "process": task.process,
        "instance": task.instance_id,
        "key": task.key,
        "element": task.element,
        "lane": task.lane,
        "assignee": task.assignee,
        "candidates": candidates(task),
        "priority": None if task.priority is None else str(task.priority),
        "created": moment_text(task.created_at),
        "due": task.due and moment_text(task.due),
        "follow up": task.follow_up and moment_text(task.follow_up),
        "form": task.form,
        "transitions": ", ".join(task.transitions),
    }
    show_facts(facts)
    if task.fields:
        heading("Form")
        table([header("NAME", "LABEL", "TYPE", "VALUE", "RULES"), *map(_field_row, task.fields)])
    show_values("Inputs", task.inputs)
    show_values("Variables", task.variables)


def _field_row(field: "Field") -> list[Piece]:
    rules = [rule for rule, holds in (("required", field.required), ("read-only", field.readonly)) if holds]
    rules += [f"{name} {limit:g}" for name, limit in field.limits.items()]
    if field.options:
        options = (
            f"{value} ({label})" if label not in ("", value) else value for value, label in field.options.items()
        )
        rules.append(f"one of {', '.join(options)}")
    value = "-" if field.value is None else value_text(field.value)
    return [field.name, field.label or "-", field.type, value, "; ".join(rules)]
