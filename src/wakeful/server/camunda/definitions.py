"""Process definitions, and starting their instances."""

import re
from collections.abc import Iterator
from itertools import chain

from fastapi import Request, Response
from pydantic import Field

from wakeful.access import Role
from wakeful.camunda.external_tasks import ExternalTaskService
from wakeful.camunda.inputs import StartVersion
from wakeful.camunda.variable_reader import head_of, process_variables
from wakeful.errors import UnknownProcess
from wakeful.reserved_names import is_users
from wakeful.runtime.step.submission import Submission
from wakeful.server.audit import note
from wakeful.server.auth import needs
from wakeful.server.camunda import instances
from wakeful.server.camunda.lists import Listing, one, same
from wakeful.server.camunda.typed import Variables, read_all, write_all
from wakeful.server.camunda.wire import Body, Json, JsonResponse, Key, TheDesk, camunda_router, definition_id, links
from wakeful.store.queries.definitions import StoredVersion
from wakeful.values import check_name

_ID = re.compile(r"(.+):([0-9]{1,9})")

router = camunda_router()


class Start(Body):
    unsupported = ("startInstructions", "caseInstanceId", "skipCustomListeners", "skipIoMappings")
    variables: Variables = Field(default_factory=dict)
    business_key: Key = ""
    with_variables_in_return: bool = False


def describe(desk: ExternalTaskService, stored: StoredVersion) -> Json:
    model = desk.environment.definitions.graph_or_blank(stored.process, stored.version).model
    return {
        **dict.fromkeys(("category", "description", "diagram", "tenantId", "historyTimeToLive")),
        "id": definition_id(stored.process, stored.version),
        "key": stored.process,
        "name": model.title or None,
        "version": stored.version,
        "resource": stored.file,
        "deploymentId": str(stored.deployment),
        "suspended": False,
        "versionTag": stored.tag,
        "startableInTasklist": True,
    }


def versions(
    desk: ExternalTaskService, process: str | None = None, version: int | None = None
) -> Iterator[StoredVersion]:
    found = chain.from_iterable(desk.store.definitions.walk(process, version))
    return (each for each in found if is_users(each.process))


def _entries(desk: ExternalTaskService, request: Request) -> Iterator[Json]:
    return (describe(desk, each) | {"_latest": each.is_latest} for each in versions(desk, one(request, "key")))


Listing(
    _entries,
    same("key", "name", "version", "versionTag", "deploymentId")
    | {"processDefinitionId": "id", "resourceName": "resource"},
    same("id", "key", "name", "version", "versionTag"),
    {"latestVersion": lambda definition: definition["_latest"]},
).serve(router, "/process-definition", "process_definitions")


def _latest(desk: ExternalTaskService, key: str) -> tuple[str, int]:
    version = desk.store.definitions.latest_version(check_name(key, "a process's key")) if is_users(key) else None
    if version is None:
        raise UnknownProcess(f"no process with the key {key!r} is deployed")
    return key, version


def _by_id(desk: ExternalTaskService, id: str) -> StoredVersion:
    parts = _ID.fullmatch(id)
    for found in versions(desk, check_name(parts[1], "a process's key"), int(parts[2])) if parts else ():
        return found
    raise UnknownProcess(f"there is no process definition {id!r:.80}")


@router.get("/process-definition/key/{key}")
@needs(Role.VIEWER)
def get_latest_definition(key: str, desk: TheDesk) -> Response:
    return get_process_definition(definition_id(*_latest(desk, key)), desk)


@router.get("/process-definition/{id}")
@needs(Role.VIEWER)
def get_process_definition(id: str, desk: TheDesk) -> Response:
    return JsonResponse(describe(desk, _by_id(desk, id)))


def _start(desk: ExternalTaskService, request: Request, process: str, version: int, given: Start | None) -> Response:
    body = given or Start()
    ((id, secret),) = desk.environment.new_identities(1)
    start = Submission(
        StartVersion(process, version, body.business_key or None, secret, typed=read_all(body.variables)), id
    )
    desk.execute([start])
    id = start.result
    note(request, target=id, detail=definition_id(process, version))
    answer = instances.describe(head_of(desk.store, id), links(request, f"process-instance/{id}"))
    if body.with_variables_in_return:
        answer["variables"] = write_all(process_variables(desk.environment, id), deserialize=False)
    return JsonResponse(answer)


@router.post("/process-definition/key/{key}/start")
@needs(Role.WORKER)
def start_by_key(key: str, request: Request, desk: TheDesk, body: Start | None = None) -> Response:
    return _start(desk, request, *_latest(desk, key), body)


@router.post("/process-definition/key/{key}/tenant-id/{tenant}/start")
@needs(Role.WORKER)
def start_for_tenant(key: str, tenant: str) -> Response:
    raise UnknownProcess(f"there are no tenants, so {tenant!r:.80} has no process {key!r:.80}")


@router.post("/process-definition/{id}/start")
@needs(Role.WORKER)
def start_by_id(id: str, request: Request, desk: TheDesk, body: Start | None = None) -> Response:
    found = _by_id(desk, id)
    return _start(desk, request, found.process, found.version, body)
