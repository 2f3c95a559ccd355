"""Open incidents and their causes."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from wakeful import Cause, Incident, Page
from wakeful.access import Role
from wakeful.server.api.paging import Paging, by_position
from wakeful.server.api.routing import api_router
from wakeful.server.api.schemas import InQuery, Name, Span, Version
from wakeful.server.request import AppRequest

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


@router.get("/incidents", Role.VIEWER)
def list_incidents(request: AppRequest, query: InQuery[IncidentSearch]) -> Page[Incident]:
    """List open incidents, those of the oldest instance first."""
    return request.engine.incidents(cursor=query.cursor, limit=query.limit, **query.filters())


@router.get("/causes", Role.VIEWER)
def list_causes(request: AppRequest, query: InQuery[IncidentSearch]) -> Page[Cause]:
    """Group the open incidents by service, error type and message, the largest group first."""
    found = request.engine.causes(query.position + query.limit + 1, **query.filters())
    return by_position(found, query)
