"""Deploying, as the Modeler does it."""

from collections.abc import Iterator

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from wakeful.access import Role
from wakeful.engine import Engine
from wakeful.errors import InvalidArgument
from wakeful.formats import Upload
from wakeful.server.audit import note
from wakeful.server.auth import TheEngine, needs
from wakeful.server.camunda import definitions
from wakeful.server.camunda.lists import ListResource, same, shown
from wakeful.server.camunda.wire import Json, JsonResponse, as_flag, camunda_router, date
from wakeful.values import as_key
from wakeful.views.instances import Definition

CAMUNDA_VERSION = "7.24.0"
"""The release whose API this is. The Modeler compares it with the one that a diagram was drawn for."""

_FILTERS = ("enable-duplicate-filtering", "deploy-changed-only")
_NAMES = ("deployment-name", "deployment-source")
_UNSUPPORTED = ("tenant-id", "deployment-activation-time")
_OTHER_KINDS = ("deployedCaseDefinitions", "deployedDecisionDefinitions", "deployedDecisionRequirementsDefinitions")

router = camunda_router()


def _described(engine: Engine, process: str | None = None, version: int | None = None) -> Iterator[Json | None]:
    seen = set()
    for first in engine.camunda.queries.versions(process, version):
        names = {"name": first.deployment_name, "source": first.deployment_source}
        entry = {"id": str(first.deployment), **names, "tenantId": None, "deploymentTime": date(first.deployed_at)}
        yield None if first.deployment in seen else entry | {"links": [], "_number": first.deployment}
        seen.add(first.deployment)


_ORDERS = same("name", "deploymentTime") | {"id": "_number"}
ListResource(lambda engine, request: _described(engine), same("id", "name", "source"), _ORDERS).serve(
    router, "/deployment", "deployments"
)


@router.get("/version")
@needs(Role.VIEWER)
def get_camunda_version() -> Response:
    return JsonResponse({"version": CAMUNDA_VERSION})


@router.post("/deployment/create")
@needs(Role.ADMIN)
async def create_deployment(request: Request, engine: TheEngine) -> Response:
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
    return await run_in_threadpool(_answer, engine, deployed, title, source)


def _answer(engine: Engine, deployed: list[Definition], name: str | None, source: str | None) -> Response:
    added = [each for each in deployed if each.added]
    entries = [entry for each in added or deployed for entry in _described(engine, each.name, each.version) if entry]
    if added:
        engine.camunda.name_deployments({entry["_number"] for entry in entries}, name, source)
    found = (entry for each in added for entry in definitions.described(engine, each.name, each.version))
    return JsonResponse(
        shown(max(entries, key=lambda entry: entry["_number"]))
        | {
            "name": name,
            "source": source,
            "deployedProcessDefinitions": {entry["id"]: shown(entry) for entry in found} or None,
        }
        | dict.fromkeys(_OTHER_KINDS)
    )
