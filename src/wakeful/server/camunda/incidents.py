"""Incidents, and jobs: the timers, and whatever has failed inside the engine."""

import re
from collections.abc import Iterator, Sequence

from fastapi import Request, Response

from wakeful.access import Role
from wakeful.arguments import INCIDENT_ID_FORM
from wakeful.camunda.external_tasks import FAILURE, ExternalTaskService
from wakeful.core.data.tokens import wait_id
from wakeful.errors import InvalidArgument
from wakeful.reserved_names import is_users
from wakeful.server.auth import needs
from wakeful.server.camunda.lists import Listing, one, same, shown
from wakeful.server.camunda.wire import Json, JsonResponse, TheDesk, camunda_router, date, definition_id, flag
from wakeful.server.errors import HttpError
from wakeful.store.base.records import StoredIncident
from wakeful.store.base.sql import moment
from wakeful.store.queries.instances import Identity
from wakeful.telemetry.redaction import hidden

_ID = re.compile(INCIDENT_ID_FORM)
_OF_INSTANCE = same("processInstanceId", "processDefinitionId", "executionId", "failedActivityId")

router = camunda_router()


def _place(instance: Identity) -> Json:
    return {
        "processInstanceId": instance.id,
        "executionId": instance.id,
        "processDefinitionId": definition_id(instance.process, instance.version),
        "tenantId": None,
        "jobDefinitionId": None,
    }


def _describe(desk: ExternalTaskService, incidents: Sequence[StoredIncident]) -> Iterator[Json | None]:
    instances = desk.store.instances.identities({each.instance_id for each in incidents})
    calls = desk.store.external_tasks.find([(each.instance_id, each.number) for each in incidents if each.service])
    external = {call.key for call in calls if call.worker}
    for each in incidents:
        instance, id, failure = instances.get(each.instance_id), wait_id(each.instance_id, each.number), each.failure
        if instance is None or not is_users(instance.process):
            yield None
            continue
        is_external = failure.code == FAILURE or (failure.is_fault and (each.instance_id, each.number) in external)
        yield {
            **dict.fromkeys(("id", "causeIncidentId", "rootCauseIncidentId", "configuration"), id),
            **dict.fromkeys(("activityId", "failedActivityId"), each.element or None),
            **_place(instance),
            "incidentTimestamp": date(each.opened_at),
            "incidentType": "failedExternalTask" if is_external else "failedJob",
            "incidentMessage": hidden(failure.message if failure.code == FAILURE else str(failure)) or None,
            "annotation": None,
            "_process": instance.process,
        }


def _incidents(desk: ExternalTaskService, request: Request) -> Iterator[Json | None]:
    for page in desk.store.incidents.walk(one(request, "processInstanceId")):
        yield from _describe(desk, page)


def _jobs(desk: ExternalTaskService, request: Request) -> Iterator[Json | None]:
    fixed = {"priority": 0, "suspended": False}
    for incident in _incidents(desk, request):
        if incident is None or incident["incidentType"] != "failedJob":
            yield None
            continue
        times = dict.fromkeys(("dueDate", "createTime"), incident["incidentTimestamp"])
        facts = {key: incident[key] for key in ("id", "tenantId", "jobDefinitionId", *_OF_INSTANCE)}
        failure = {"retries": 0, "exceptionMessage": incident["incidentMessage"], "_element": incident["activityId"]}
        yield facts | times | failure | fixed | {"processDefinitionKey": incident["_process"]}
    if flag(request, "withException") or flag(request, "noRetriesLeft"):
        return
    for page in desk.store.work.timers(one(request, "processInstanceId")):
        instances = desk.store.instances.identities({id for _, id, _, _ in page})
        for due, id, number, element in page:
            if id not in instances or not is_users(instances[id].process):
                yield None
                continue
            timer = {"id": wait_id(id, number), "dueDate": date(moment(due)), "retries": 1, "_element": element}
            unset = dict.fromkeys(("createTime", "exceptionMessage", "failedActivityId"))
            yield _place(instances[id]) | timer | unset | fixed | {"processDefinitionKey": instances[id].process}


Listing(
    _incidents,
    same("incidentType", "incidentMessage", "activityId", "causeIncidentId", "rootCauseIncidentId", "configuration")
    | _OF_INSTANCE
    | {"incidentId": "id", "processDefinitionKey": "_process"},
    same("incidentTimestamp", "incidentType", "incidentMessage", "activityId", "configuration")
    | _OF_INSTANCE
    | {"incidentId": "id"},
).serve(router, "/incident", "incidents")

Listing(
    _jobs,
    _OF_INSTANCE | same("processDefinitionKey", "exceptionMessage") | {"jobId": "id", "activityId": "_element"},
    _OF_INSTANCE | same("processDefinitionKey") | {"jobId": "id", "jobDueDate": "dueDate", "jobRetries": "retries"},
    {
        "withException": lambda job: job["retries"] == 0,
        "noRetriesLeft": lambda job: job["retries"] == 0,
        "withRetriesLeft": lambda job: job["retries"] > 0,
    },
).serve(router, "/job", "failed_jobs_and_timers")


def stored_incident(desk: ExternalTaskService, id: str, what: str = "incident") -> StoredIncident:
    place = _ID.fullmatch(id)
    for incident in desk.store.incidents.at([(place[1], int(place[2]))]) if place else ():
        if any(_describe(desk, [incident])):
            return incident
    raise HttpError(404, "unknown-incident", f"there is no {what} {id!r:.80}")


@router.get("/incident/{id}")
@needs(Role.VIEWER)
def get_incident(id: str, desk: TheDesk) -> Response:
    (entry,) = _describe(desk, [stored_incident(desk, id)])
    return JsonResponse(shown(entry or {}))


@router.delete("/incident/{id}")
@needs(Role.OPERATOR)
def resolve_incident(id: str, desk: TheDesk) -> Response:
    stored_incident(desk, id)
    raise InvalidArgument("an incident of this type cannot be resolved by itself; raise the retries of what has failed")
