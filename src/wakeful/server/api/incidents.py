"""Open incidents and their causes."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from wakeful.access import Role
from wakeful.server.api.instance_views import Incident
from wakeful.server.api.paging import Page, Paging, by_position
from wakeful.server.api.routing import api_router
from wakeful.server.api.schemas import InQuery, Name, Span, Version, View
from wakeful.server.auth import TheEngine, needs

router = api_router("incidents")


class IncidentFilters(BaseModel):
    """All that are given must hold, and of each list any one."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    process: list[Name] | None = None
    version: Version | None = None
    element: list[Name] | None = None
    service: list[Name] | None = None
    cause: list[Name] | None = None
    """A cause's id, or a part of its text."""
    older_than: Span | None = None
    """In seconds since the incident opened."""
    newer_than: Span | None = None

    def filters(self) -> Any:
        return {name: getattr(self, name) for name in IncidentFilters.model_fields}


class IncidentSearch(Paging, IncidentFilters):
    pass


class Cause(View):
    id: str
    service: str | None
    code: str
    pattern: str
    """The message, with # for each id and number."""
    count: int
    """Of incidents."""
    instances: int
    """Counting a called instance as its root."""
    needing_person: int
    first: datetime
    last: datetime
    sample: Incident


@router.get("/incidents")
@needs(Role.VIEWER)
def list_incidents(engine: TheEngine, query: InQuery[IncidentSearch]) -> Page[Incident]:
    """List open incidents, those of the oldest instance first."""
    return Page.showing(engine.incidents(cursor=query.cursor, limit=query.limit, **query.filters()), Incident.of)


@router.get("/causes")
@needs(Role.VIEWER)
def list_causes(engine: TheEngine, query: InQuery[IncidentSearch]) -> Page[Cause]:
    """Group the open incidents by service, error type and message, the largest group first."""
    found = engine.causes(query.position + query.limit + 1, **query.filters())
    return Page.showing(by_position(found, query), Cause.of)
