"""The task inbox."""

from dataclasses import replace
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import Depends, Request, Response

from wakeful.access import Role
from wakeful.engine.task_forms import digests_of
from wakeful.errors import InvalidArgument, TaskClaimed
from wakeful.server.audit import note_task
from wakeful.server.auth import Caller, TheEngine, auth_router, needs
from wakeful.server.console import task_form
from wakeful.server.console.display import json_text
from wakeful.server.console.fields import listed, variables_of
from wakeful.server.console.rendering import done, render
from wakeful.server.errors import HttpError
from wakeful.views.messages_and_tasks import Task

router = auth_router("/tasks")

PAGE, MAX_VARIABLES, MAX_INPUTS_SHOWN = 50, 200, 3
_DESPITE = "despite:"


async def _filters(whose: Literal["all", "mine"] = "all", group: str = "") -> dict[str, str]:
    return {"whose": "" if whose == "all" else whose, "group": group.strip()}


async def _answers(request: Request) -> dict[str, str]:
    """Unlike a form's parameters, these tell a field that is empty from one that was not sent."""
    return {name: text for name, text in (await request.form()).items() if isinstance(text, str)}


Filters = Annotated[dict[str, str], Depends(_filters)]
"""Those of the list, which the pages of a task pass on, so that it leads back to the same list."""
Answers = Annotated[dict[str, str], Depends(_answers)]


@router.get("")
@needs(Role.VIEWER)
def tasks_page(
    request: Request, engine: TheEngine, caller: Caller, filters: Filters, cursor: str | None = None
) -> Response:
    tasks = engine.queries.tasks(user=caller.name if filters["whose"] else None, group=filters["group"] or None)
    page = tasks.page(cursor, PAGE)
    # The innermost come last, and tell the tasks of one instance apart.
    rows = [(task, listed(list(task.inputs.items())[::-1][:MAX_INPUTS_SHOWN], caller)) for task in page.items]
    return render(request, "tasks.html", tasks=rows, filters=filters, following=page.next)


@router.get("/{id}")
@needs(Role.VIEWER)
def task_page(request: Request, engine: TheEngine, caller: Caller, id: str, filters: Filters) -> Response:
    task = engine.task(id)
    own = task.inputs | task.variables
    others = sorted(engine.instance(task.instance_id).variables.items())
    variables = dict(others[:MAX_VARIABLES])
    return render(
        request,
        "task.html",
        task=task,
        controls=[task_form.control(replace(each, value=caller.view_of(each.value))) for each in task.fields],
        inputs=listed(own.items(), caller),
        variables=listed(variables.items(), caller),
        originals=dict(listed(_originals(task, variables).items(), caller)),
        unlisted=len(others) - len(variables),
        seen=json_text(digests_of(task, variables)),
        filters=filters,
    )


@router.post("/{id}/claim")
@needs(Role.WORKER)
def claim_task(request: Request, engine: TheEngine, caller: Caller, id: str, filters: Filters) -> Response:
    note_task(request, id)
    engine.claim(id, caller.name, by=caller.name)
    return done(request, "The task is yours.", f"/tasks/{id}", **filters)


@router.post("/{id}/assign")
@needs(Role.WORKER)
def assign_task(
    request: Request, engine: TheEngine, caller: Caller, id: str, answers: Answers, filters: Filters
) -> Response:
    note_task(request, id)
    assignee, expected = answers.get("assignee", "").strip(), answers.get("had")
    if not caller.may(Role.OPERATOR):
        if (engine.task(id).assignee if expected is None else expected) != caller.name:
            raise HttpError(403, "forbidden", "only an operator may hand on a task that is not theirs")
        expected = caller.name
    engine.assign(id, assignee or None, expected=expected, by=caller.name)
    notice = f"The task is assigned to {assignee}." if assignee else "The task is free to claim."
    return done(request, notice, f"/tasks/{id}", **filters)


@router.post("/{id}/complete")
@needs(Role.WORKER)
def complete_task(
    request: Request, engine: TheEngine, caller: Caller, id: str, answers: Answers, filters: Filters
) -> Response:
    note_task(request, id)
    task = engine.task(id)
    if task.assignee not in (None, caller.name):
        raise TaskClaimed(f"the task is assigned to {task.assignee!r}")
    waived = {unquote(name.removeprefix(_DESPITE)) for name in answers if name.startswith(_DESPITE)}
    waived -= {each.name for each in task.fields}
    seen = {name: digest for name, digest in variables_of(answers.get("seen", "")).items() if name not in waived}
    try:
        values = variables_of(answers.get("variables", "")) | task_form.changes(task.fields, answers)
        engine.task_forms.claim_and_complete(id, values, answers.get("transition") or None, caller.name, seen)
    except InvalidArgument as error:
        raise InvalidArgument(_by_label(str(error), task)) from None
    return done(request, f"{task.name} is completed.", "/tasks", **filters)


def _originals(task: Task, variables: dict[str, Any]) -> dict[str, Any]:
    """The process variables for which the task has another value of its own. Later steps may go by these."""
    own = task.inputs | task.variables
    return {name: value for name, value in variables.items() if own.get(name, value) != value}


def _by_label(message: str, task: Task) -> str:
    for each in task.fields:
        message = message.replace(f"field {each.name!r}", f"field {each.label or each.name!r}", 1)
    return message
