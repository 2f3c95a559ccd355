"""Open incidents by their cause."""

from typing import Annotated

from fastapi import Depends, Response

from wakeful.access import Role
from wakeful.recovery.causes import Filters
from wakeful.server.auth import AuthRouter
from wakeful.server.console.fields import Number
from wakeful.server.console.rendering import render
from wakeful.server.request import AppRequest

router = AuthRouter()

MAX_CAUSES = 100


async def _filters(process: str = "", version: Number = None, element: str = "", service: str = "") -> Filters:
    return Filters(process=process or None, version=version, element=element or None, service=service or None)


Narrowing = Annotated[Filters, Depends(_filters)]


@router.get("/incidents", Role.VIEWER)
def causes_page(request: AppRequest, filters: Narrowing) -> Response:
    causes = request.engine.causes(MAX_CAUSES + 1, **filters)
    context = {"causes": causes[:MAX_CAUSES], "has_more": len(causes) > MAX_CAUSES, "filters": filters}
    return render(
        request, "incidents.html", 200, held={hold.service: hold for hold in request.engine.holds()}, **context
    )


@router.get("/incidents/{id}", Role.VIEWER)
def cause_page(request: AppRequest, id: str, filters: Narrowing, cursor: str | None = None) -> Response:
    engine = request.engine
    wanted = filters | {"cause": id}
    cause = next((each for each in engine.causes(**wanted) if each.id == id), None)
    page = engine.incidents(cursor=cursor, **wanted) if cause else None
    held = {hold.service: hold for hold in engine.holds()}
    heads = engine.queries.heads({each.instance_id for each in page.items}) if page else {}
    return render(request, "cause.html", id=id, cause=cause, page=page, heads=heads, filters=filters, held=held)
