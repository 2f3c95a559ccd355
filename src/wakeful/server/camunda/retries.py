"""Setting retries. Above zero it resumes what has failed, and zero parks an external task."""

from collections import defaultdict
from collections.abc import Collection
from itertools import chain, islice

from fastapi import Request, Response
from pydantic import Field

from wakeful.access import Role
from wakeful.camunda.external_task_view import all_calls, is_task, key_of, stored_call, unknown
from wakeful.camunda.external_tasks import ExternalTaskService
from wakeful.camunda.reports import ResumeInPlace
from wakeful.core.data.tokens import wait_id
from wakeful.errors import InvalidArgument
from wakeful.recovery.resume.command import Resume, decode_resumed
from wakeful.runtime.step.submission import Submission
from wakeful.server.audit import note
from wakeful.server.auth import Caller, needs
from wakeful.server.camunda.external_tasks import note_task
from wakeful.server.camunda.incidents import stored_incident
from wakeful.server.camunda.wire import Body, Count, JsonResponse, Name, TheDesk, camunda_router, no_content
from wakeful.store.base.records import StoredIncident
from wakeful.store.queries.external_tasks import StoredCall

MAX_TASKS = 10_000

router = camunda_router()


class Retries(Body):
    unsupported = ("dueDate",)
    retries: Count


class RetriesOfMany(Body):
    unsupported = ("externalTaskQuery", "processInstanceQuery", "historicProcessInstanceQuery")
    retries: Count
    external_task_ids: list[str] = Field(default_factory=list, max_length=MAX_TASKS)
    process_instance_ids: list[Name] = Field(default_factory=list, max_length=MAX_TASKS)


def _resume(desk: ExternalTaskService, incidents: Collection[StoredIncident], user: str) -> list[Submission]:
    failures = defaultdict[str, set[tuple[int, int]]](set)
    for each in incidents:
        failures[each.instance_id].add((each.number, each.revision))
    resumes = [Submission(Resume(own, {"user": user}, is_automatic=False), id) for id, own in failures.items()]
    desk.execute(resumes)
    return resumes


def _set(desk: ExternalTaskService, calls: Collection[StoredCall], retries: int, user: str) -> None:
    if not retries:
        desk.halt(calls, user)
        return
    keys = {call.key for call in calls}
    # First, so that no worker gets a task with its old count.
    desk.store.external_tasks.set_retries(keys, retries)
    desk.execute(
        [
            Submission(ResumeInPlace(call.key, user), call.instance_id)
            for call in calls
            if call.is_parked and call.worker
        ]
    )
    resumes = _resume(desk, desk.store.incidents.at(sorted(keys)), user)
    # A resume may make a new call, as it does after a fault.
    tickets = {
        (each.instance_id, number) for each in resumes if each.result for number in decode_resumed(each.result).tickets
    }
    desk.store.external_tasks.set_retries(tickets - keys, retries)


def _set_many(desk: ExternalTaskService, request: Request, body: RetriesOfMany, user: str) -> int:
    if not (body.external_task_ids or body.process_instance_ids):
        raise InvalidArgument("give externalTaskIds or processInstanceIds")
    keys = set(map(key_of, body.external_task_ids))
    calls = {call.key: call for call in desk.store.external_tasks.find(keys) if is_task(call)}
    if missing := keys - calls.keys():
        raise unknown(wait_id(*min(missing)))
    of_instances = chain.from_iterable(all_calls(desk.environment, body.process_instance_ids, None))
    calls |= {call.key: call for call in islice(filter(is_task, of_instances), MAX_TASKS + 1)}
    if len(calls) > MAX_TASKS:
        raise InvalidArgument(f"one request sets the retries of at most {MAX_TASKS:,} external tasks")
    note(request, detail=f"retries {body.retries} for {len(calls)}")
    _set(desk, calls.values(), body.retries, user)
    return len(calls)


@router.put("/external-task/retries")
@needs(Role.OPERATOR)
def set_retries_of_many(body: RetriesOfMany, request: Request, desk: TheDesk, user: Caller) -> Response:
    _set_many(desk, request, body, user.name)
    return no_content()


@router.post("/external-task/retries-async")
@needs(Role.OPERATOR)
def set_retries_in_batch(body: RetriesOfMany, request: Request, desk: TheDesk, user: Caller) -> Response:
    """The batch is over by the time of the answer."""
    count = _set_many(desk, request, body, user.name)
    ((id, _),) = desk.environment.new_identities(1)
    sizes = {"totalJobs": count, "jobsCreated": count, "batchJobsPerSeed": count, "invocationsPerBatchJob": 1}
    unused = dict.fromkeys(("seedJobDefinitionId", "monitorJobDefinitionId", "batchJobDefinitionId", "tenantId"))
    return JsonResponse(
        {"id": id, "type": "set-external-task-retries", "suspended": False, "createUserId": user.name} | sizes | unused
    )


@router.put("/external-task/{id}/retries")
@needs(Role.OPERATOR)
def set_retries(id: str, body: Retries, request: Request, desk: TheDesk, user: Caller) -> Response:
    note_task(request, id, f"retries {body.retries}")
    _set(desk, [stored_call(desk.store, id)], body.retries, user.name)
    return no_content()


@router.put("/job/{id}/retries")
@needs(Role.OPERATOR)
def set_job_retries(id: str, body: Retries, request: Request, desk: TheDesk, user: Caller) -> Response:
    """A service that is bound in Python keeps its own count, so the number says only whether to try again."""
    note_task(request, id, f"retries {body.retries}")
    incident = stored_incident(desk, id, "failed job")
    if body.retries:
        _resume(desk, [incident], user.name)
    return no_content()
