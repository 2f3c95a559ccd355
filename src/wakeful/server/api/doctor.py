"""The watchdog's checks and alerts."""

from datetime import datetime

from fastapi import Request
from pydantic import Field

from wakeful.access import Role
from wakeful.engine.base import host_of
from wakeful.engine.browsing import LARGEST_PAGE
from wakeful.errors import InvalidSetting
from wakeful.recovery.watchdog import findings
from wakeful.server.api.routing import api_router, note_change, refusing
from wakeful.server.api.schemas import InQuery, Parameters, View
from wakeful.server.auth import Caller, TheEngine, needs

router = api_router("watchdog")


class Problem(View):
    kind: findings.ProblemKind
    cause: str
    """The same for all problems that share an alert."""
    title: str
    message: str
    advice: str
    since: datetime | None
    instance_id: str | None
    element: str | None
    service: str | None
    count: int
    """How many it stands for."""


class ProblemGroup(View):
    kind: findings.ProblemKind
    cause: str
    title: str
    advice: str
    count: int
    since: datetime | None
    samples: list[Problem]


class Diagnosis(View):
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
    limit: int = Field(default=100, ge=1, le=LARGEST_PAGE)
    """How many problems to list singly."""


class TestedAlerts(View):
    failures: dict[str, str | None]
    """For each destination, why it failed, or null."""


@router.get("/doctor")
@needs(Role.VIEWER)
def run_doctor(engine: TheEngine, query: InQuery[Examining]) -> Diagnosis:
    """Run the watchdog's checks.

    It reads every live instance, so it is not for polling.
    """
    return _view(engine.doctor(limit=query.limit, will_work=host_of(engine).is_running))


@router.post("/doctor/repair")
@needs(Role.OPERATOR)
def repair_stranded(request: Request, engine: TheEngine, caller: Caller, query: InQuery[Examining]) -> Diagnosis:
    """Run the checks, and put stranded tokens right."""
    found = engine.doctor(limit=query.limit, repair=True, user=caller.name, will_work=host_of(engine).is_running)
    repaired = sum(group.count for group in found.groups if group.kind is findings.ProblemKind.REPAIRED)
    note_change(request, "", f"{repaired} repaired")
    return _view(found)


@router.post("/alerts/test", responses=refusing(InvalidSetting))
@needs(Role.OPERATOR)
def send_test_alert(engine: TheEngine) -> TestedAlerts:
    """Try each destination of alerts once, now."""
    return TestedAlerts(failures=engine.send_test_alert())


def _view(found: findings.Diagnosis) -> Diagnosis:
    return Diagnosis.of(found, problems=list(found), crowded=sorted(found.crowded))
