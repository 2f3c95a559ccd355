"""Process definitions, and starting their instances."""

import re
from collections.abc import Iterator

from fastapi import Request, Response
from pydantic import Field

from wakeful.access import Role
from wakeful.engine import Engine
from wakeful.errors import UnknownProcess
from wakeful.server.audit import note
from wakeful.server.auth import TheEngine, needs
from wakeful.server.camunda import instances
from wakeful.server.camunda.lists import ListResource, one, same, shown
from wakeful.server.camunda.typed import Variables, read_all, write_all
from wakeful.server.camunda.wire import Body, Json, JsonResponse, Key, camunda_router, definition_id, links
from wakeful.values import check_name

_ID = re.compile(r"(.+):([0-9]{1,9})")

router = camunda_router()


class Start(Body):
    unsupported = ("startInstructions", "caseInstanceId", "skipCustomListeners", "skipIoMappings")
    variables: Variables = Field(default_factory=dict)
    business_key: Key = ""
    with_variables_in_return: bool = False


def described(engine: Engine, process: str | None, version: int | None = None) -> Iterator[Json]:
    for stored in engine.camunda.queries.versions(process, version):
        yield {
            **dict.fromkeys(("category", "description", "diagram", "tenantId", "historyTimeToLive")),
            "id": definition_id(stored.process, stored.version),
            "key": stored.process,
            "name": engine.queries.model(stored.process, stored.version).title or None,
            "version": stored.version,
            "resource": stored.file,
            "deploymentId": str(stored.deployment),
            "suspended": False,
            "versionTag": stored.tag,
            "startableInTasklist": True,
            "_latest": stored.is_latest,
        }


ListResource(
    lambda engine, request: described(engine, one(request, "key")),
    same("key", "name", "version", "versionTag", "deploymentId")
    | {"processDefinitionId": "id", "resourceName": "resource"},
    same("id", "key", "name", "version", "versionTag"),
    {"latestVersion": lambda definition: definition["_latest"]},
).serve(router, "/process-definition", "process_definitions")


def _latest(engine: Engine, key: str) -> tuple[str, int]:
    version = engine.camunda.queries.latest_version(check_name(key, "a process's key"))
    if version is None:
        raise UnknownProcess(f"no process with the key {key!r} is deployed")
    return key, version


def _by_id(engine: Engine, id: str) -> Json:
    parts = _ID.fullmatch(id)
    for found in described(engine, check_name(parts[1], "a process's key"), int(parts[2])) if parts else ():
        return found
    raise UnknownProcess(f"there is no process definition {id!r:.80}")


@router.get("/process-definition/key/{key}")
@needs(Role.VIEWER)
def get_latest_definition(key: str, engine: TheEngine) -> Response:
    return get_process_definition(definition_id(*_latest(engine, key)), engine)


@router.get("/process-definition/{id}")
@needs(Role.VIEWER)
def get_process_definition(id: str, engine: TheEngine) -> Response:
    return JsonResponse(shown(_by_id(engine, id)))


def _start(engine: Engine, request: Request, process: str, version: int, given: Start | None) -> Response:
    body = given or Start()
    id = engine.camunda.start(process, version, body.business_key or None, read_all(body.variables))
    note(request, target=id, detail=definition_id(process, version))
    answer = instances.describe_stored(engine, id) | {"links": links(request, f"process-instance/{id}")}
    if body.with_variables_in_return:
        answer["variables"] = write_all(engine.camunda.queries.variables(id), deserialize=False)
    return JsonResponse(answer)


@router.post("/process-definition/key/{key}/start")
@needs(Role.WORKER)
def start_by_key(key: str, request: Request, engine: TheEngine, body: Start | None = None) -> Response:
    return _start(engine, request, *_latest(engine, key), body)


@router.post("/process-definition/key/{key}/tenant-id/{tenant}/start")
@needs(Role.WORKER)
def start_for_tenant(key: str, tenant: str) -> Response:
    raise UnknownProcess(f"there are no tenants, so {tenant!r:.80} has no process {key!r:.80}")


@router.post("/process-definition/{id}/start")
@needs(Role.WORKER)
def start_by_id(id: str, request: Request, engine: TheEngine, body: Start | None = None) -> Response:
    found = _by_id(engine, id)
    return _start(engine, request, found["key"], found["version"], body)
