"""User tasks."""

from datetime import datetime
from typing import Any

from fastapi import Request
from pydantic import Field

from wakeful import errors
from wakeful.access import Role, User
from wakeful.engine import pages, queries
from wakeful.engine.base import environment_of
from wakeful.runtime.base import arguments
from wakeful.server.api.paging import Page, Paging
from wakeful.server.api.routing import api_router, note_change, refusing
from wakeful.server.api.schemas import Body, IdempotencyKey, InQuery, Name, View
from wakeful.server.api.variables import Expecting, ShowingVariables, TypesBeside, WithVariables, shown
from wakeful.server.auth import Caller, TheEngine, needs
from wakeful.views import messages_and_tasks

router = api_router("tasks")

_REFUSALS = (errors.UnknownTask, errors.UnreadableState)


class FormField(View):
    name: str
    label: str
    type: str
    value: Any
    """The variable of its name as it is now, else its default."""
    types: TypesBeside
    required: bool
    readonly: bool
    options: dict[str, str]
    limits: dict[str, float]


class _OpenTask(View):
    id: str
    instance_id: str
    process: str
    key: str | None
    element: str
    name: str
    description: str | None
    assignee: str | None
    candidate_users: list[str]
    candidate_groups: list[str]
    lane: str | None
    created_at: datetime
    due: datetime | None
    follow_up: datetime | None
    priority: int | str | None
    form: str | None
    fields: list[FormField]
    transitions: list[str]
    """The names of the ways out of its node."""


class Task(ShowingVariables, _OpenTask):
    inputs: dict[str, Any]
    """Its loop's item, its inputs, and those of the scopes around it."""
    input_types: TypesBeside


class TaskSearch(Paging):
    assignee: Name | None = None
    user: Name | None = None
    """Those that this user has, and those that they are free to claim."""
    group: Name | None = None
    """Those that this group is free to claim."""
    process: Name | None = None
    instance: Name | None = None
    element: Name | None = None


class Claim(Body):
    user: Name | None = None
    """By default the caller."""


class Assignment(Body):
    user: Name | None = Field(examples=["ada"])
    """Null gives it back to its candidates."""
    expected: str | None = None
    """Who must still have it, with the empty text for nobody."""


class Completion(WithVariables, Expecting):
    transition: str | None = None
    """The way to leave by."""


@router.get("/tasks", responses=refusing(errors.UnknownInstance))
@needs(Role.VIEWER)
def list_tasks(engine: TheEngine, caller: Caller, query: InQuery[TaskSearch]) -> Page[Task]:
    """List open tasks, those of the oldest instance first."""
    selection = queries.task_selection(**query.model_dump(exclude={"cursor", "limit"}))
    page = pages.tasks(environment_of(engine), selection, query.cursor, query.limit)
    return Page.showing(page, lambda task: _view(task, caller))


@router.get("/tasks/{id}", responses=refusing(*_REFUSALS))
@needs(Role.VIEWER)
def get_task(engine: TheEngine, caller: Caller, id: str) -> Task:
    """Read an open task."""
    return _view(engine.task(id), caller)


@router.post("/tasks/{id}/claim", status_code=204, responses=refusing(*_REFUSALS, errors.TaskClaimed))
@needs(Role.WORKER)
def claim_task(
    request: Request,
    engine: TheEngine,
    caller: Caller,
    id: str,
    body: Claim = Claim(),  # noqa: B008 - frozen
) -> None:
    """Take a task, unless another has it."""
    _note(request, id, to=body.user or caller.name)
    engine.claim(id, body.user or caller.name, by=caller.name)


@router.post("/tasks/{id}/assign", status_code=204, responses=refusing(*_REFUSALS, errors.Conflict))
@needs(Role.WORKER)
def assign_task(request: Request, engine: TheEngine, caller: Caller, id: str, body: Assignment) -> None:
    """Give a task to a user, whoever has it."""
    _note(request, id, to=body.user or "its candidates")
    engine.assign(id, body.user, expected=body.expected, by=caller.name)


@router.post(
    "/tasks/{id}/complete", status_code=204, responses=refusing(*_REFUSALS, errors.UnknownTransition, errors.Conflict)
)
@needs(Role.WORKER)
def complete_task(
    request: Request,
    engine: TheEngine,
    caller: Caller,
    id: str,
    body: Completion = Completion(),  # noqa: B008 - frozen
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Complete a task.

    The variables must fit its form fields, if it has any.
    """
    _note(request, id, body.named(), transition=body.transition)
    engine.complete(
        id,
        body.values(),
        transition=body.transition,
        user=caller.name,
        expected=body.seen(),
        idempotency_key=idempotency_key,
    )


def _note(request: Request, id: str, *facts: str, **named: object) -> None:
    note_change(request, arguments.task_id(id)[0], f"task {id}", *facts, **named)


def _view(task: messages_and_tasks.Task, caller: User) -> Task:
    fields = [FormField.of(each, **shown(each.value, caller, "value")) for each in task.fields]
    return Task.of(
        task, fields=fields, **shown(task.variables, caller), **shown(task.inputs, caller, "inputs", "input_types")
    )
