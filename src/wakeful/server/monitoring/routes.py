"""What an orchestrator and Prometheus ask."""

from typing import Literal

from fastapi import Request, Response
from prometheus_client import generate_latest
from pydantic import BaseModel

from wakeful.access import Role
from wakeful.server.auth import TheEngine, auth_router, needs
from wakeful.server.errors import HttpError
from wakeful.server.monitoring.metrics import metrics_of
from wakeful.server.monitoring.probe import Probe

router = auth_router(tags=["monitoring"])


class Well(BaseModel):
    status: Literal["alive", "ready"]


# These two take no thread from the pool, which slow requests may have used up.
@router.head("/health", include_in_schema=False)
@router.get("/health")
@needs(None)
async def health() -> Well:
    """The program is alive. It does not ask the database."""
    return Well(status="alive")


@router.head("/ready", include_in_schema=False)
@router.get("/ready", responses={503: {"description": "It is not, and the message says why."}})
@needs(None)
async def ready(request: Request, engine: TheEngine) -> Well:
    """The server is not stopping, its worker runs if it has one, and the database answers."""
    state = request.app.state
    if state.stopping.is_set():
        raise HttpError(503, "not-ready", "the server is stopping")
    if state.has_worker and not engine.monitor.is_working:
        raise HttpError(503, "not-ready", "the worker is not running")
    if not hasattr(state, "probe"):
        state.probe = Probe(engine)
    if not await state.probe.is_answered():
        raise HttpError(503, "not-ready", "the database does not answer")
    return Well(status="ready")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
@needs(Role.VIEWER)
def metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(metrics_of(request.app)), media_type="text/plain; version=0.0.4")
