"""What an orchestrator and Prometheus ask."""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future
from typing import Literal

from fastapi import Response
from prometheus_client import generate_latest
from pydantic import BaseModel

from wakeful.access import Role
from wakeful.engine import Engine
from wakeful.errors import WakefulError
from wakeful.server.auth import AuthRouter
from wakeful.server.errors import HttpError
from wakeful.server.monitoring.metrics import metrics_of
from wakeful.server.request import AppRequest

log = logging.getLogger("wakeful")

PROBE_TIMEOUT = 2.0


class Probe:
    """Asks whether the database answers, without waiting as long as the engine would.

    All who ask share one question, so that a database that hangs holds up one thread.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._answer: Future[bool] | None = None
        self._deadline = 0.0
        self._was_well = True

    async def is_answered(self) -> bool:
        if self._answer is None or self._answer.done():
            self._answer, self._deadline = Future(), time.monotonic() + PROBE_TIMEOUT
            threading.Thread(target=self._ask, args=(self._answer,), name="wakeful probe", daemon=True).start()
        answer = self._answer
        if (left := self._deadline - time.monotonic()) > 0:
            await asyncio.wait([asyncio.wrap_future(answer)], timeout=left)
        return answer.done() and answer.result()

    def _ask(self, answer: Future[bool]) -> None:
        try:
            self._engine.schema_version()
            self._was_well = True
        except Exception as error:
            # Anyone may ask, so the cause, which names the database, goes only to the log.
            if self._was_well:
                log.warning("the server is not ready: %s", error, exc_info=not isinstance(error, WakefulError))
            self._was_well = False
        answer.set_result(self._was_well)


router = AuthRouter(tags=["monitoring"])


class Well(BaseModel):
    status: Literal["alive", "ready"]


# These two take no thread from the pool, which slow requests may have used up.
@router.head("/health", None, include_in_schema=False)
@router.get("/health", None)
async def health() -> Well:
    """The program is alive. It does not ask the database."""
    return Well(status="alive")


@router.head("/ready", None, include_in_schema=False)
@router.get("/ready", None, responses={503: {"description": "It is not, and the message says why."}})
async def ready(request: AppRequest) -> Well:
    """The server is not stopping, its worker runs if it has one, and the database answers."""
    state = request.app.state
    if state.stopping.is_set():
        raise HttpError(503, "not-ready", "the server is stopping")
    if state.has_worker and not request.engine.monitor.is_working:
        raise HttpError(503, "not-ready", "the worker is not running")
    if not await state.probe.is_answered():
        raise HttpError(503, "not-ready", "the database does not answer")
    return Well(status="ready")


@router.get("/metrics", Role.VIEWER, response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: AppRequest) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(metrics_of(request.app)), media_type="text/plain; version=0.0.4")
