"""Services, and holding their calls."""

from datetime import datetime
from operator import attrgetter
from typing import Literal

from fastapi import Request
from pydantic import Field

from wakeful.access import Role
from wakeful.errors import NotHeld
from wakeful.server.api.paging import Page, Paging, by_key
from wakeful.server.api.routing import api_router, note_change, refusing
from wakeful.server.api.schemas import Body, InQuery, Name, NameInPath, View
from wakeful.server.auth import Caller, TheEngine, needs

router = api_router("services")


class Service(View):
    """Its times are in seconds."""

    name: str
    retries: int
    backoff: float
    max_backoff: float
    timeout: float
    concurrency: int


class Hold(View):
    service: str
    state: Literal["held", "releasing"]
    since: datetime
    held_by: str | None
    """Null if the engine has held it by itself."""
    reason: str
    waiting: int
    """Calls that have yet to be made."""
    suspended: int
    """Failures of this outage, which the release will resume."""
    next_probe: datetime | None
    rate: float | None
    """While it is releasing, in calls a second."""
    relapse: int | None
    """So many instances that fail in a row stop its release. Null if the engine does not hold it by itself."""


class NewHold(Body):
    reason: Name | None = Field(default=None, examples=["maintenance"])


class Release(Body):
    at_once: bool = False
    """End the hold now: no rate is kept to, and no suspended instance is resumed."""


class Released(View):
    hold: Hold | None
    """Null if the hold has ended."""


@router.get("/services")
@needs(Role.VIEWER)
def list_services(engine: TheEngine, query: InQuery[Paging]) -> Page[Service]:
    """List the services that this server has the code or a route for."""
    return Page.showing(by_key(engine.served().values(), query, attrgetter("name")), Service.of)


@router.get("/holds")
@needs(Role.VIEWER)
def list_holds(engine: TheEngine, query: InQuery[Paging]) -> Page[Hold]:
    """List the services that are held or being released."""
    return Page.showing(by_key(engine.holds(), query, attrgetter("service")), Hold.of)


@router.put("/holds/{service:path}")
@needs(Role.OPERATOR)
def hold_service(
    request: Request,
    engine: TheEngine,
    caller: Caller,
    service: NameInPath,
    body: NewHold = NewHold(),  # noqa: B008 - frozen
) -> Hold:
    """Keep every worker from calling a service.

    Calls that are under way finish.
    """
    note_change(request, service, body.reason)
    return Hold.of(engine.hold(service, reason=body.reason, user=caller.name))


@router.post("/holds/{service:path}/release", responses=refusing(NotHeld))
@needs(Role.OPERATOR)
def release_service(
    request: Request,
    engine: TheEngine,
    caller: Caller,
    service: NameInPath,
    body: Release = Release(),  # noqa: B008 - frozen
) -> Released:
    """Let a held service's backlog go, at a rising rate."""
    note_change(request, service, at_once=body.at_once)
    hold = engine.release(service, at_once=body.at_once, user=caller.name)
    return Released(hold=Hold.of(hold) if hold else None)
