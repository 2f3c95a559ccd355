"""The watchdog's checks and alerts."""

from dataclasses import dataclass

from pydantic import Field

import wakeful
from wakeful import Problem, ProblemGroup, ProblemKind
from wakeful.access import Role
from wakeful.errors import InvalidSetting
from wakeful.server.api.routing import api_router
from wakeful.server.api.schemas import InQuery, Parameters
from wakeful.server.request import AppRequest
from wakeful.views.pages import MAX_PAGE_SIZE

router = api_router("watchdog")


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


@router.get("/doctor", Role.VIEWER)
def run_doctor(request: AppRequest, query: InQuery[Examining]) -> Diagnosis:
    """Run the watchdog's checks.

    It reads every live instance, so it is not for polling.
    """
    return _view(request.engine.doctor(limit=query.limit, will_work=request.engine.monitor.has_worker))


@router.post("/doctor/repair", Role.OPERATOR)
def repair_stranded(request: AppRequest, query: InQuery[Examining]) -> Diagnosis:
    """Run the checks, and put stranded tokens right."""
    found = request.engine.doctor(
        limit=query.limit, repair=True, user=request.caller.name, will_work=request.engine.monitor.has_worker
    )
    repaired = sum(group.count for group in found.groups if group.kind is ProblemKind.REPAIRED)
    request.note(f"{repaired} repaired")
    return _view(found)


@router.post("/alerts/test", Role.OPERATOR, errors=[InvalidSetting])
def send_test_alert(request: AppRequest) -> TestedAlerts:
    """Try each destination of alerts once, now."""
    return TestedAlerts(failures=request.engine.send_test_alert())


def _view(found: wakeful.Diagnosis) -> Diagnosis:
    return Diagnosis(found.groups, list(found), found.omitted, found.examined, sorted(map(str, found.crowded)))
