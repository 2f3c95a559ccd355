"""Deploying, as the Modeler does it."""

from collections.abc import Iterator

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from wakeful.access import Role
from wakeful.camunda.external_tasks import ExternalTaskService
from wakeful.errors import InvalidArgument
from wakeful.formats import Upload
from wakeful.server.audit import note
from wakeful.server.auth import TheEngine, needs
from wakeful.server.camunda import definitions
from wakeful.server.camunda.lists import Listing, same
from wakeful.server.camunda.wire import Json, JsonResponse, TheDesk, as_flag, camunda_router, date
from wakeful.store.queries.definitions import StoredVersion
from wakeful.values import as_key
from wakeful.views.instances import Definition

CAMUNDA_VERSION = "7.24.0"
"""The release whose API this is. The Modeler compares it with the one that a diagram was drawn for."""

_FILTERS = ("enable-duplicate-filtering", "deploy-changed-only")
_NAMES = ("deployment-name", "deployment-source")
_UNSUPPORTED = ("tenant-id", "deployment-activation-time")
_OTHER_KINDS = ("deployedCaseDefinitions", "deployedDecisionDefinitions", "deployedDecisionRequirementsDefinitions")

router = camunda_router()


def _describe(first: StoredVersion) -> Json:
    return {
        "id": str(first.deployment),
        "name": first.deployment_name,
        "source": first.deployment_source,
        "tenantId": None,
        "deploymentTime": date(first.deployed_at),
        "links": [],
    }


def _entries(desk: ExternalTaskService, request: Request) -> Iterator[Json | None]:
    seen = set()
    for version in definitions.versions(desk):
        yield None if version.deployment in seen else _describe(version) | {"_number": version.deployment}
        seen.add(version.deployment)


_ORDERS = same("name", "deploymentTime") | {"id": "_number"}
Listing(_entries, same("id", "name", "source"), _ORDERS).serve(router, "/deployment", "deployments")


@router.get("/version")
@needs(Role.VIEWER)
def get_camunda_version() -> Response:
    return JsonResponse({"version": CAMUNDA_VERSION})


@router.post("/deployment/create")
@needs(Role.ADMIN)
async def create_deployment(request: Request, desk: TheDesk, engine: TheEngine) -> Response:
    fields, uploads = {}, []
    for name, part in (await request.form()).multi_items():
        if not isinstance(part, str):
            uploads.append(Upload(part.filename or name, await part.read()))
        elif name in (*_FILTERS, *_NAMES):
            fields[name] = part
        elif name not in _UNSUPPORTED:
            raise InvalidArgument(f"the part {name!r:.80} is no known field, and has no file name")
        elif part:
            raise InvalidArgument(f"{name} is not supported")
    if not uploads:
        raise InvalidArgument("the deployment has no file")
    filters = [as_flag(fields.get(name), name) for name in _FILTERS]
    title, source = (as_key(fields.get(each) or None, each) for each in _NAMES)
    deployed = await run_in_threadpool(lambda: engine.deploy(*uploads, force=not any(filters), make_latest=True))
    note(request, target=" ".join(each.name for each in deployed), detail=title or "")
    return await run_in_threadpool(_answer, desk, deployed, title, source)


def _answer(desk: ExternalTaskService, deployed: list[Definition], name: str | None, source: str | None) -> Response:
    added = [each for each in deployed if each.added]
    stored = [next(desk.store.definitions.walk(each.name, each.version))[0] for each in added or deployed]
    for number in {each.deployment for each in stored} if added else ():
        desk.store.definitions.name_deployment(number, name, source)
    described = {entry["id"]: entry for entry in (definitions.describe(desk, each) for each in stored)}
    return JsonResponse(
        _describe(max(stored, key=lambda each: each.deployment))
        | {"name": name, "source": source, "deployedProcessDefinitions": described if added else None}
        | dict.fromkeys(_OTHER_KINDS)
    )
