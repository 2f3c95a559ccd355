"""The engine's operations for asyncio. Each is the Engine's own method, run off the loop."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager
from contextvars import copy_context
from functools import wraps
from itertools import islice
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from wakeful.core.data.state import Status
from wakeful.engine import queries
from wakeful.engine.base import environment_of, host_of
from wakeful.engine.facade import Engine
from wakeful.runtime.base.arguments import Span
from wakeful.store.base.caller_connections import callers_loop
from wakeful.views.instances import Instance

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _off_loop(function: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> asyncio.Future[_T]:
    """A future and not a task, which a loop that ends would cancel while the thread goes on."""
    loop, context = asyncio.get_running_loop(), copy_context()
    context.run(callers_loop.set, loop)
    return loop.run_in_executor(None, lambda: context.run(function, *args, **kwargs))


def _awaitable(
    method: Callable[Concatenate[Engine, _P], _T],
) -> Callable[Concatenate["AsyncEngine", _P], Coroutine[Any, Any, _T]]:
    @wraps(method)
    async def call(self: "AsyncEngine", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await _off_loop(method, self._engine, *args, **kwargs)

    return call


def _iterable(
    method: Callable[Concatenate[Engine, _P], Iterator[_T]],
) -> Callable[Concatenate["AsyncEngine", _P], AsyncIterator[_T]]:
    @wraps(method)
    async def iterate(self: "AsyncEngine", /, *args: _P.args, **kwargs: _P.kwargs) -> AsyncIterator[_T]:
        found = method(self._engine, *args, **kwargs)
        while page := await _off_loop(lambda: list(islice(found, queries.PAGE))):
            for each in page:
                yield each

    return iterate


class AsyncEngine:
    """`engine.aio`. A worker started from here runs `async def` services on the caller's event loop."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = _awaitable(Engine.close)
    deploy = _awaitable(Engine.deploy)
    start = _awaitable(Engine.start)
    create = _awaitable(Engine.create)
    start_many = _awaitable(Engine.start_many)
    signal = _awaitable(Engine.signal)
    reply = _awaitable(Engine.reply)
    fault = _awaitable(Engine.fault)
    reply_token = _awaitable(Engine.reply_token)
    publish = _awaitable(Engine.publish)
    broadcast = _awaitable(Engine.broadcast)
    discard_messages = _awaitable(Engine.discard_messages)
    evaluate = _awaitable(Engine.evaluate)
    set_variables = _awaitable(Engine.set_variables)
    skip = _awaitable(Engine.skip)
    move = _awaitable(Engine.move)
    migrate = _awaitable(Engine.migrate)
    claim = _awaitable(Engine.claim)
    assign = _awaitable(Engine.assign)
    complete = _awaitable(Engine.complete)
    task = _awaitable(Engine.task)
    cancel = _awaitable(Engine.cancel)
    resume = _awaitable(Engine.resume)
    causes = _awaitable(Engine.causes)
    job_report = _awaitable(Engine.job_report)
    cancel_job = _awaitable(Engine.cancel_job)
    run_job = _awaitable(Engine.run_job)
    run_log = _awaitable(Engine.run_log)
    job_definitions = _awaitable(Engine.job_definitions)
    schedule = _awaitable(Engine.schedule)
    find_schedule = _awaitable(Engine.find_schedule)
    schedule_runs = _awaitable(Engine.schedule_runs)
    reschedule = _awaitable(Engine.reschedule)
    pause_schedule = _awaitable(Engine.pause_schedule)
    unpause_schedule = _awaitable(Engine.unpause_schedule)
    run_schedule_now = _awaitable(Engine.run_schedule_now)
    abort_schedule = _awaitable(Engine.abort_schedule)
    delete_schedule = _awaitable(Engine.delete_schedule)
    purge = _awaitable(Engine.purge)
    hold = _awaitable(Engine.hold)
    release = _awaitable(Engine.release)
    holds = _awaitable(Engine.holds)
    doctor = _awaitable(Engine.doctor)
    why = _awaitable(Engine.why)
    send_test_alert = _awaitable(Engine.send_test_alert)
    run_until_idle = _awaitable(Engine.run_until_idle)
    stop = _awaitable(Engine.stop)
    instance = _awaitable(Engine.instance)
    count = _awaitable(Engine.count)
    history = _awaitable(Engine.history)
    timeline = _awaitable(Engine.timeline)
    search = _awaitable(Engine.search)
    incidents = _awaitable(Engine.incidents)
    definition = _awaitable(Engine.definition)
    definitions = _awaitable(Engine.definitions)
    definition_source = _awaitable(Engine.definition_source)
    statistics = _awaitable(Engine.statistics)
    activity = _awaitable(Engine.activity)
    diagram = _awaitable(Engine.diagram)
    instance_diagram = _awaitable(Engine.instance_diagram)
    schema_version = _awaitable(Engine.schema_version)
    next_due = _awaitable(Engine.next_due)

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
        with host_of(self._engine).stop_requests() as stopped:
            async with self.running():
                while not stopped.is_set():
                    await asyncio.sleep(0.1)

    async def wait(self, id: str, timeout: Span | None = None) -> Instance:
        pauses = queries.pauses(environment_of(self._engine), id, timeout, shortest=0.002)
        while (instance := await self.instance(id)).status is Status.ACTIVE:
            await asyncio.sleep(next(pauses))
        return instance

    instances = _iterable(Engine.instances)
    jobs = _iterable(Engine.jobs)
    schedules = _iterable(Engine.schedules)
    messages = _iterable(Engine.messages)
    tasks = _iterable(Engine.tasks)
