"""The logger that a job's function can take. Its lines go into the history of the run's instance."""

import asyncio
import logging
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from wakeful.errors import WakefulError
from wakeful.failure import MAX_MESSAGE, storable
from wakeful.runtime.base.call import Call
from wakeful.runtime.base.job_functions import JobFunction
from wakeful.runtime.base.registry import Service
from wakeful.runtime.group_commit import GroupCommit
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.submission import Input
from wakeful.telemetry.redaction import hidden

log = logging.getLogger("wakeful")

MAX_LINES = 1_000
"""Of each try."""


def with_logger(service: Service, group_commit: GroupCommit) -> Service:
    """Any service but that of a job which takes a logger stays as it is."""
    function = service.function
    job = function.job if isinstance(function, _Run) else getattr(function, "__self__", None)
    if not (isinstance(job, JobFunction) and job.logger_parameter):
        return service
    return replace(service, function=(_AsyncRun if service.is_async else _Run)(job, group_commit))


@dataclass(frozen=True)
class _Run:
    job: JobFunction
    group_commit: GroupCommit

    def __call__(self, call: Call) -> Any:
        lines = _Lines(self.group_commit, call)
        try:
            return self.job.run(call, lines.logger)
        finally:
            lines.close()


class _AsyncRun(_Run):
    async def __call__(self, call: Call) -> Any:
        lines = _Lines(self.group_commit, call)
        try:
            return await self.job.run(call, lines.logger)
        finally:
            await asyncio.to_thread(lines.close)


class _Lines(logging.Handler):
    """A thread stores them, so that a job never waits for the database in order to log."""

    def __init__(self, group_commit: GroupCommit, call: Call) -> None:
        super().__init__()
        self._group_commit, self._call, self._room = group_commit, call, MAX_LINES
        self._unstored: deque[dict[str, str]] = deque()
        self._writer = ThreadPoolExecutor(1, "wakeful-job-log")
        self.logger = logging.Logger(log.name, logging.INFO)
        self.logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = storable(hidden(self.format(record))[:MAX_MESSAGE])
        except Exception:
            self.handleError(record)
            return
        if log.isEnabledFor(record.levelno):
            log.handle(record)
        if self._room > 0:
            self._add(record.levelname.lower(), text)
        elif self._room == 0:
            self._add("warning", f"the lines after the first {MAX_LINES:,} are only in the worker's log")

    def close(self) -> None:
        self.logger.removeHandler(self)
        self.logger.parent = log
        self._writer.shutdown()
        super().close()

    def _add(self, level: str, text: str) -> None:
        self._room -= 1
        self._unstored.append({"level": level, "text": text})
        self._writer.submit(self._store)

    def _store(self) -> None:
        if lines := [self._unstored.popleft() for _ in range(len(self._unstored))]:
            id = self._call.instance_id
            try:
                self._group_commit.submit(_Log(self._call.element, lines), id)
            except WakefulError as error:
                log.warning("lines are missing from the log of the run %s: %s", id, error)


class _Log(Input, frozen=True):
    element: str
    lines: list[dict[str, str]]

    def apply(self, draft: Draft) -> None:
        for line in self.lines if draft.exists else ():
            draft.effects.record("logged", self.element, line)
