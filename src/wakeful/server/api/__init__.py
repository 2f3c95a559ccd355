"""The HTTP API."""

from functools import cache
from typing import Any

from fastapi import Response
from fastapi.responses import JSONResponse

from wakeful.access import Role
from wakeful.server import monitoring
from wakeful.server.api import (
    access,
    callbacks,
    definitions,
    doctor,
    incidents,
    instances,
    jobs,
    messages,
    repairs,
    replies,
    resumes,
    schedules,
    services,
    statistics,
    tasks,
)
from wakeful.server.api.errors import respond
from wakeful.server.api.openapi import document_of
from wakeful.server.api.routing import JSON, api_router
from wakeful.server.auth import AuthRouter
from wakeful.server.request import AppRequest

__all__ = ["document", "respond", "router"]

_own = api_router("monitoring")


@_own.get("/openapi.json", Role.VIEWER, responses={200: {"content": {JSON: {"schema": {"type": "object"}}}}})
def get_openapi_document(request: AppRequest) -> Response:
    """Read this API's OpenAPI document."""
    return JSONResponse(document() | {"servers": [{"url": request.prefix or "/"}]})


@cache
def document() -> dict[str, Any]:
    """It is shared, so it must not be changed."""
    return document_of([*router.routes, *monitoring.router.routes])


router = AuthRouter()
for _part in (
    definitions, instances, replies, callbacks, messages, tasks, incidents, resumes, repairs,
    services, doctor, schedules, jobs, access, statistics,
):  # fmt: skip
    router.include_router(_part.router)
router.include_router(_own)
router.include_router(instances.other_paths)
