"""How the engine stands: the watchdog's checks, and statistics, which cost the same however much is stored."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

import wakeful
from wakeful import Activity, Page, Problem, ProblemGroup, ProblemKind, Statistics
from wakeful.access import Role
from wakeful.errors import InvalidSetting
from wakeful.server.api.routing import api_router
from wakeful.server.api.schemas import InQuery, Paging, Parameters, by_key, by_position
from wakeful.server.request import AppRequest
from wakeful.views.pages import MAX_PAGE_SIZE

watchdog_router = api_router("watchdog")


@dataclass
class Diagnosis:
    groups: list[ProblemGroup]
    """All problems, by cause."""
    problems: list[Problem]
    """The first `limit` of them."""
    omitted: int
    """How many more there are."""
    examined: int
    """Live instances."""
    crowded: list[str]
    """The kinds with more causes than `groups` holds."""


class Examining(Parameters):
    limit: int = Field(default=100, ge=1, le=MAX_PAGE_SIZE)
    """How many problems to list singly."""


@dataclass
class TestedAlerts:
    failures: dict[str, str | None]
    """For each destination, why it failed, or null."""


@watchdog_router.get("/doctor", Role.VIEWER)
def run_doctor(request: AppRequest, query: InQuery[Examining]) -> Diagnosis:
    """Run the watchdog's checks.

    It reads every live instance, so it is not for polling.
    """
    return _view(request.engine.doctor(limit=query.limit, will_work=request.engine.monitor.has_worker))


@watchdog_router.post("/doctor/repair", Role.OPERATOR)
def repair_stranded(request: AppRequest, query: InQuery[Examining]) -> Diagnosis:
    """Run the checks, and put stranded tokens right."""
    found = request.engine.doctor(
        limit=query.limit, repair=True, user=request.caller.name, will_work=request.engine.monitor.has_worker
    )
    repaired = sum(group.count for group in found.groups if group.kind is ProblemKind.REPAIRED)
    request.note(f"{repaired} repaired")
    return _view(found)


@watchdog_router.post("/alerts/test", Role.OPERATOR, errors=[InvalidSetting])
def send_test_alert(request: AppRequest) -> TestedAlerts:
    """Try each destination of alerts once, now."""
    return TestedAlerts(failures=request.engine.send_test_alert())


def _view(found: wakeful.Diagnosis) -> Diagnosis:
    return Diagnosis(found.groups, list(found), found.omitted, found.examined, sorted(map(str, found.crowded)))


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
