"""A task, for people."""

from typing import TYPE_CHECKING

from wakeful.cli.output.text import Piece, Styled, header, heading, say, show_facts, show_values, table, value_text
from wakeful.text import moment_text

if TYPE_CHECKING:
    from wakeful._exports import Field, Task

TASK_HEADER = header("ID", "NAME", "PROCESS", "KEY", "ASSIGNEE", "CANDIDATES", "DUE")


def task_row(task: "Task") -> list[Piece]:
    due = moment_text(task.due) if task.due else "-"
    return [task.id, task.name, task.process, task.key or "-", task.assignee or "-", _candidates(task) or "-", due]


def holders(task: "Task") -> str:
    if task.assignee:
        return f"assigned to {task.assignee}"
    return f"open to {_candidates(task)}" if _candidates(task) else "unassigned"


def show_task(task: "Task") -> None:
    say(Styled(task.id, bold=True), f"  {task.name}")
    facts = {
        "description": task.description,
        "process": task.process,
        "instance": task.instance_id,
        "key": task.key,
        "element": task.element,
        "lane": task.lane,
        "assignee": task.assignee,
        "candidates": _candidates(task),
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


def _candidates(task: "Task") -> str:
    return ", ".join([*task.candidate_users, *(f"group {group}" for group in task.candidate_groups)])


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
