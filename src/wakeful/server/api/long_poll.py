"""Holds a request, but no thread, until something has happened."""

from collections.abc import Callable
from typing import TypeVar

import anyio
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from wakeful.server.api.schemas import Parameters
from wakeful.server.request import AppRequest

_T = TypeVar("_T")

MAX_WAIT = 60
MIN_PAUSE, MAX_PAUSE = 0.005, 0.25


class Waiting(Parameters):
    wait: float = Field(default=0, ge=0, le=MAX_WAIT)
    """Hold the answer for up to so many seconds, until it has come to an end. Its `status` tells whether it has."""


async def long_poll(request: AppRequest, seconds: float, read: Callable[[], _T], is_over: Callable[[_T], bool]) -> _T:
    """Or as it then stands, when the time is up, the client has left or the server stops."""
    deadline, pause = anyio.current_time() + seconds, MIN_PAUSE
    while True:
        found = await run_in_threadpool(read)
        left = deadline - anyio.current_time()
        if is_over(found) or left <= 0 or request.app.state.stopping.is_set() or await request.is_disconnected():
            return found
        await anyio.sleep(min(pause, left))
        pause = min(2 * pause, MAX_PAUSE)
