"""External tasks: looking at them, their locks, and what their workers report."""

from collections.abc import Iterator

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import Field

from wakeful.access import Role
from wakeful.camunda.external_task_view import ExternalTask, all_calls, as_tasks, is_task, stored_call, unknown
from wakeful.camunda.external_tasks import ExternalTaskService
from wakeful.core.data.tokens import wait_id
from wakeful.server.audit import note
from wakeful.server.auth import needs
from wakeful.server.camunda.lists import Listing, one, same, several
from wakeful.server.camunda.typed import Variables, read_all
from wakeful.server.camunda.wire import (
    MILLISECOND,
    Body,
    Count,
    Json,
    JsonResponse,
    LockDuration,
    Milliseconds,
    Name,
    TheDesk,
    camunda_router,
    date,
    definition_id,
    flag,
    no_content,
)
from wakeful.telemetry.redaction import hidden

router = camunda_router()


class FromWorker(Body):
    worker_id: Name


class Completion(FromWorker):
    variables: Variables = Field(default_factory=dict)
    local_variables: Variables = Field(default_factory=dict)


class Failure(Completion):
    error_message: str | None = None
    error_details: str | None = None
    retries: Count = 0
    retry_timeout: Milliseconds = 0


class BpmnError(FromWorker):
    error_code: Name
    error_message: str = ""
    variables: Variables = Field(default_factory=dict)


class Lock(FromWorker):
    lock_duration: LockDuration


class Extension(FromWorker):
    new_duration: LockDuration


def describe(desk: ExternalTaskService, task: ExternalTask) -> Json:
    call, head = task.call, task.instance.head
    return {
        "id": task.id,
        "topicName": call.service,
        "workerId": call.worker,
        "activityId": call.element,
        "activityInstanceId": f"{call.element}:{task.id}",
        "executionId": wait_id(head.id, task.token.id) if task.token else head.id,
        "processInstanceId": head.id,
        "processDefinitionId": definition_id(head.process, head.version),
        "processDefinitionKey": head.process,
        "processDefinitionVersionTag": desk.environment.definitions.graph_or_blank(
            head.process, head.version
        ).model.tag,
        "businessKey": head.key,
        "tenantId": None,
        "retries": task.retries,
        "errorMessage": call.error_message and hidden(call.error_message),
        "priority": 0,
        "suspended": False,
        "lockExpirationTime": date(task.free_at),
        "createTime": date(task.created_at),
    }


def _entries(desk: ExternalTaskService, request: Request) -> Iterator[Json | None]:
    instances = several(request, "processInstanceId", "processInstanceIdIn", "externalTaskId", "externalTaskIdIn")
    ids = instances and dict.fromkeys(each.partition("-")[0] for each in instances)
    real_now, now = desk.store.database.real_now() / 1e6, desk.environment.now()
    for page in all_calls(desk.environment, ids, one(request, "topicName"), flag(request, "noRetriesLeft")):
        calls = list(filter(is_task, page))
        yield from [None] * (len(page) - len(calls))
        for task in as_tasks(desk.store, calls):
            until = task.call.locked_until
            is_locked = until.timestamp() > real_now if until else task.free_at is not None and task.free_at > now
            yield describe(desk, task) | {"_locked": is_locked}


Listing(
    _entries,
    same("topicName", "workerId", "activityId", "executionId", "processInstanceId", "processDefinitionId")
    | same("processDefinitionKey")
    | {"externalTaskId": "id"},
    same("id", "lockExpirationTime", "processInstanceId", "processDefinitionId", "processDefinitionKey", "createTime"),
    {
        "locked": lambda task: task["_locked"],
        "notLocked": lambda task: not task["_locked"],
        "withRetriesLeft": lambda task: task["retries"] != 0,
        "noRetriesLeft": lambda task: task["retries"] == 0,
    },
).serve(router, "/external-task", "external_tasks")


@router.get("/external-task/{id}")
@needs(Role.VIEWER)
def get_external_task(id: str, desk: TheDesk) -> Response:
    for task in as_tasks(desk.store, [stored_call(desk.store, id)]):
        return JsonResponse(describe(desk, task))
    raise unknown(id)


@router.get("/external-task/{id}/errorDetails")
@needs(Role.VIEWER)
def get_error_details(id: str, desk: TheDesk) -> Response:
    details = stored_call(desk.store, id).error_details
    return PlainTextResponse(hidden(details)) if details else no_content()


def note_task(request: Request, id: str, more: str = "") -> None:
    note(request, target=id.partition("-")[0], detail=f"{id} {more}".strip())


@router.post("/external-task/{id}/complete")
@needs(Role.WORKER)
def complete_external_task(id: str, body: Completion, request: Request, desk: TheDesk) -> Response:
    note_task(request, id, f"by {body.worker_id}")
    desk.complete(id, body.worker_id, read_all(body.variables), read_all(body.local_variables))
    return no_content()


@router.post("/external-task/{id}/failure")
@needs(Role.WORKER)
def fail_external_task(id: str, body: Failure, request: Request, desk: TheDesk) -> Response:
    note_task(request, id, f"by {body.worker_id}, retries {body.retries}")
    error, pause = (body.error_message, body.error_details), body.retry_timeout * MILLISECOND
    desk.fail(id, body.worker_id, error, body.retries, pause, read_all(body.variables), read_all(body.local_variables))
    return no_content()


@router.post("/external-task/{id}/bpmnError")
@needs(Role.WORKER)
def fault_external_task(id: str, body: BpmnError, request: Request, desk: TheDesk) -> Response:
    note_task(request, id, f"by {body.worker_id}, code {body.error_code}")
    desk.fault(id, body.worker_id, body.error_code, body.error_message, read_all(body.variables))
    return no_content()


@router.post("/external-task/{id}/extendLock")
@needs(Role.WORKER, audited=False)
def extend_lock(id: str, body: Extension, desk: TheDesk) -> Response:
    desk.extend(id, body.worker_id, body.new_duration * MILLISECOND)
    return no_content()


@router.post("/external-task/{id}/lock")
@needs(Role.WORKER, audited=False)
def lock_external_task(id: str, body: Lock, desk: TheDesk) -> Response:
    desk.lock(id, body.worker_id, body.lock_duration * MILLISECOND)
    return no_content()


@router.post("/external-task/{id}/unlock")
@needs(Role.WORKER, audited=False)
def unlock_external_task(id: str, desk: TheDesk) -> Response:
    desk.unlock(id)
    return no_content()
