"""The engine's operations for asyncio. Each is the Engine's own method, run off the loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from contextvars import copy_context
from functools import wraps
from itertools import islice
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from wakeful.arguments import Span
from wakeful.core.data.state import Status
from wakeful.engine import queries
from wakeful.engine.declaring import DECLARED
from wakeful.engine.operations import Operations
from wakeful.store.base.caller_connections import callers_loop
from wakeful.views.instances import Instance
from wakeful.views.pages import READ_BATCH

if TYPE_CHECKING:
    from wakeful.engine.engine import Engine

_P = ParamSpec("_P")
_T = TypeVar("_T")


class AsyncEngine(Operations):
    """`engine.aio`. A worker started from here runs `async def` services on the caller's event loop."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    # These last long, so they hold no thread while they wait, and can be cancelled.

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        worker = self._engine.running()
        entering = _off_loop(worker.__enter__)
        try:
            await asyncio.shield(entering)
            yield self
        finally:
            await entering
            await _off_loop(worker.__exit__, None, None, None)

    async def run(self) -> None:
        """Work until the task is cancelled, or `stop` or `close` is called."""
        with self._engine._supervisor.stop_requests() as stopped:
            async with self.running():
                while not stopped.is_set():
                    await asyncio.sleep(0.1)

    async def wait(self, id: str, timeout: Span | None = None) -> Instance:
        pauses = queries.pauses(self._engine._environment, id, timeout, shortest=0.002)
        while (instance := await self.instance(id)).status is Status.ACTIVE:
            await asyncio.sleep(next(pauses))
        return instance


def _off_loop(function: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> asyncio.Future[_T]:
    """A future and not a task, which a loop that ends would cancel while the thread goes on."""
    loop, context = asyncio.get_running_loop(), copy_context()
    context.run(callers_loop.set, loop)
    return loop.run_in_executor(None, lambda: context.run(function, *args, **kwargs))


def _awaitable(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    async def call(self: AsyncEngine, /, *args: Any, **kwargs: Any) -> Any:
        return await _off_loop(getattr(self._engine, method.__name__), *args, **kwargs)

    return call


def _iterable(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    async def iterate(self: AsyncEngine, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        def read() -> Iterator[Any]:
            # An override or a mock may block, or give a list.
            yield from getattr(self._engine, method.__name__)(*args, **kwargs)

        found = read()
        while page := await _off_loop(lambda: list(islice(found, READ_BATCH))):
            for each in page:
                yield each

    return iterate


for _method, _kind in DECLARED.items():
    setattr(AsyncEngine, _method.__name__, _iterable(_method) if _kind == "listing" else _awaitable(_method))
