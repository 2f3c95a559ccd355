"""Statistics, which cost the same however much is stored."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from wakeful import Activity, Page, Statistics
from wakeful.access import Role
from wakeful.server.api.paging import Paging, by_key, by_position
from wakeful.server.api.routing import api_router
from wakeful.server.api.schemas import InQuery
from wakeful.server.request import AppRequest

router = api_router("monitoring")

_DAY = 86_400


class Periods(Paging):
    span: int = Field(default=3_600, ge=15, le=_DAY)
    """How many seconds back from now."""
    every: int = Field(default=60, ge=15, le=_DAY, multiple_of=15)
    """The length of a period, in seconds."""


@dataclass
class About:
    version: str
    schema_version: int
    now: datetime
    """By the engine's clock."""
    next_due: datetime | None
    """When the next timer falls due, or the next retry, probe or release of one of this server's services."""
    has_worker: bool
    """One runs in this server."""


@router.get("/statistics", Role.VIEWER)
def list_statistics(request: AppRequest, query: InQuery[Paging]) -> Page[Statistics]:
    """Count the instances of each version of each process."""
    return by_position(request.engine.statistics(), query)


@router.get("/activity", Role.VIEWER)
def list_activity(request: AppRequest, query: InQuery[Periods]) -> Page[Activity]:
    """Count starts, ends and failures over time, oldest first."""
    found = request.engine.activity(query.span, query.every)
    return by_key(found, query, lambda period: f"{period.time:%Y%m%dT%H%M%S}")


@router.get("/engine", Role.VIEWER)
def get_engine(request: AppRequest) -> About:
    """Read the engine's versions and clock."""
    engine = request.engine
    return About(
        version=request.app.version,
        schema_version=engine.schema_version(),
        now=engine.clock.now(),
        next_due=engine.next_due(),
        has_worker=engine.monitor.has_worker,
    )
