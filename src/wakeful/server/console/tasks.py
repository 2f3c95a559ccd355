"""The task inbox."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import Depends, Request, Response

from wakeful.access import Role
from wakeful.arguments import task_id, unknown_task
from wakeful.core import accept
from wakeful.core.data.tokens import ROOT, Slots, wait_id
from wakeful.core.kernel import variables
from wakeful.core.kernel.step import Step
from wakeful.core.kernel.variables import digest_of, read
from wakeful.core.nodes.user_tasks import field_values, numbered
from wakeful.engine.base import host_of
from wakeful.errors import InvalidArgument, TaskClaimed
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import CompleteTask
from wakeful.runtime.step.submission import Input
from wakeful.server.audit import note
from wakeful.server.auth import Caller, TheEngine, auth_router, needs
from wakeful.server.console import task_form
from wakeful.server.console.display import json_text
from wakeful.server.console.fields import listed, variables_of
from wakeful.server.console.rendering import done, render
from wakeful.server.errors import HttpError
from wakeful.values import NULL, decode_value, encode_value, encode_variables
from wakeful.views.instances import locals_of
from wakeful.views.messages_and_tasks import Task

router = auth_router("/tasks")

PAGE, MAX_VARIABLES, MAX_INPUTS_SHOWN = 50, 200, 3
_BEHIND, _DESPITE = " (of the process)", "despite:"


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
        seen=json_text({name: _digest(value) for name, value in _in_view(task, variables).items()}),
        filters=filters,
    )


@router.post("/{id}/claim")
@needs(Role.WORKER)
def claim_task(request: Request, engine: TheEngine, caller: Caller, id: str, filters: Filters) -> Response:
    _note(request, id)
    engine.claim(id, caller.name, by=caller.name)
    return done(request, "The task is yours.", f"/tasks/{id}", **filters)


@router.post("/{id}/assign")
@needs(Role.WORKER)
def assign_task(
    request: Request, engine: TheEngine, caller: Caller, id: str, answers: Answers, filters: Filters
) -> Response:
    _note(request, id)
    assignee, expected = answers.get("assignee", "").strip(), answers.get("had")
    if not caller.may(Role.OPERATOR):
        if (engine.task(id).assignee if expected is None else expected) != caller.name:
            raise HttpError(403, "forbidden", "only an operator may hand on a task that is not theirs")
        expected = caller.name
    engine.assign(id, assignee or None, expected=expected, by=caller.name)
    notice = f"The task is assigned to {assignee}." if assignee else "The task is free to claim."
    return done(request, notice, f"/tasks/{id}", **filters)


class _ClaimAndComplete(Input, frozen=True):
    """In one commit, so that it never completes another's task, and a refused form leaves none claimed."""

    completion: CompleteTask
    seen: dict[str, Any]
    """The digests of the values that the page has shown."""

    def apply(self, draft: Draft) -> None:
        step, task, user = self.completion.step(draft), self.completion.task, self.completion.user
        # Before the claim's listeners run: what they change, no page could ever have shown.
        present = _in_step(step, task, self.seen)
        if changed := {name: value for name, value in present.items() if _digest(value) != self.seen[name]}:
            raise variables.conflict(changed)
        accept.assign_task(step, task, user, user, only_if_free=True)
        draft.advance()
        self.completion.apply(draft)


@router.post("/{id}/complete")
@needs(Role.WORKER)
def complete_task(
    request: Request, engine: TheEngine, caller: Caller, id: str, answers: Answers, filters: Filters
) -> Response:
    _note(request, id)
    task = engine.task(id)
    if task.assignee not in (None, caller.name):
        raise TaskClaimed(f"the task is assigned to {task.assignee!r}")
    waived = {unquote(name.removeprefix(_DESPITE)) for name in answers if name.startswith(_DESPITE)}
    waived -= {each.name for each in task.fields}
    seen = {name: digest for name, digest in variables_of(answers.get("seen", "")).items() if name not in waived}
    try:
        values = encode_variables(variables_of(answers.get("variables", "")) | task_form.changes(task.fields, answers))
        instance_id, number = task_id(id)
        completion = CompleteTask(number, answers.get("transition") or None, values, caller.name)
        host_of(engine).group_commit.submit(_ClaimAndComplete(completion, seen), instance_id)
    except InvalidArgument as error:
        raise InvalidArgument(_by_label(str(error), task)) from None
    return done(request, f"{task.name} is completed.", "/tasks", **filters)


def _originals(task: Task, variables: dict[str, Any]) -> dict[str, Any]:
    """The process variables for which the task has another value of its own. Later steps may go by these."""
    own = task.inputs | task.variables
    return {name: value for name, value in variables.items() if own.get(name, value) != value}


def _in_view(task: Task, variables: dict[str, Any]) -> dict[str, Any]:
    own = task.inputs | task.variables
    behind = {name + _BEHIND: value for name, value in variables.items() if name in own}
    return variables | own | {each.name: each.value for each in task.fields} | behind


def _in_step(step: Step, number: int, names: Iterable[str]) -> dict[str, Any]:
    """What `_in_view` would have under these names, as the step finds it."""
    token = step.owner(number)
    task = numbered(token, number)
    if token is None or task is None:
        raise unknown_task(wait_id(step.instance_id, number))
    process = step.state.tokens[ROOT].variables
    behind: Slots = {name + _BEHIND: slot for name, slot in process.items()}
    fields = dict.fromkeys((each.name for each in step.task_definition(task).fields), NULL) | field_values(
        step, token, task
    )
    chain: list[Slots] = [dict(fields), task.variables, *map(locals_of, step.lineage(token)), process, behind]
    return {name: decode_value(read(step, chain, name) or NULL) for name in names}


def _digest(value: object) -> str:
    return digest_of(encode_value(value))


def _by_label(message: str, task: Task) -> str:
    for each in task.fields:
        message = message.replace(f"field {each.name!r}", f"field {each.label or each.name!r}", 1)
    return message


def _note(request: Request, id: str) -> None:
    note(request, target=id.partition("-")[0], detail=f"task {id}")
