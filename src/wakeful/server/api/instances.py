"""Finding and reading instances."""

from dataclasses import dataclass

from fastapi import Request, Response

from wakeful import Explanation, HistoryEvent, Instance, InstanceSummary, Page, Status
from wakeful.access import Role
from wakeful.engine.base import host_of
from wakeful.errors import UnknownInstance, UnreadableState
from wakeful.server.api.definitions import A_DIAGRAM, as_picture
from wakeful.server.api.long_poll import Waiting, once_over
from wakeful.server.api.paging import Paging, by_position
from wakeful.server.api.routing import api_router, refusing
from wakeful.server.api.schemas import InQuery, Name, Parameters, Version
from wakeful.server.auth import TheEngine, needs

router = api_router("instances")

_UNREAD = refusing(UnknownInstance, UnreadableState)


class Selection(Parameters):
    process: Name | None = None
    status: Status | None = None
    key: Name | None = None
    """The business key."""


class Search(Paging, Selection):
    version: Version | None = None
    element: Name | None = None
    """Those with a token there. Unless `status` is given, the active ones."""
    parent: Name | None = None
    """The id of the instance that called them."""


@dataclass
class Count:
    count: int


@router.get("/instances", responses=refusing(UnknownInstance))
@needs(Role.VIEWER)
def search_instances(engine: TheEngine, query: InQuery[Search]) -> Page[InstanceSummary]:
    """Search instances, newest first.

    The runs of schedulers are left out, unless `process` names theirs.
    """
    return engine.search(**dict(query))


@router.get("/instances/count")
@needs(Role.VIEWER)
def count_instances(engine: TheEngine, query: InQuery[Selection]) -> Count:
    """Count the stored instances.

    It is exact, and takes longer the more there are. For figures that you poll, use `/api/statistics`.
    """
    return Count(count=engine.count(**dict(query)))


@router.get("/instances/{id}", responses=_UNREAD)
@needs(Role.VIEWER)
async def get_instance(request: Request, engine: TheEngine, id: str, query: InQuery[Waiting]) -> Instance:
    """Read an instance, or wait for it.

    With `wait`, the answer comes as soon as it is completed, cancelled or suspended.
    """
    return await once_over(request, query.wait, lambda: engine.instance(id), lambda it: it.status != Status.ACTIVE)


@router.get("/instances/{id}/history", responses=_UNREAD)
@needs(Role.VIEWER)
def get_history(engine: TheEngine, id: str, query: InQuery[Paging]) -> Page[HistoryEvent]:
    """Read what has happened to an instance.

    A page has the events of its last `limit` steps, oldest first. The next page has the steps before those.
    """
    return engine.timeline(id, cursor=query.cursor, limit=query.limit)


@router.get("/instances/{id}/why", responses=_UNREAD)
@needs(Role.VIEWER)
def explain_instance(engine: TheEngine, id: str, query: InQuery[Paging]) -> Page[Explanation]:
    """Explain how each wait stands, and what would move it."""
    return by_position(engine.why(id, will_work=host_of(engine).is_running), query)


@router.get("/instances/{id}/diagram", response_class=Response, responses=A_DIAGRAM | _UNREAD)
@needs(Role.VIEWER)
def get_instance_diagram(engine: TheEngine, id: str) -> Response:
    """Draw an instance's path, and where it waits or has failed."""
    return as_picture(engine.instance_diagram(id))
