"""The built-in job `resume`, so that a resume can be scheduled."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any, get_args

from pydantic import Field

from wakeful.errors import GiveUp, InvalidArgument
from wakeful.recovery.resume import logs
from wakeful.recovery.resume.plan import MAX_BLOCK_SIZE
from wakeful.recovery.resume.report import JobStatus, ResumeOutcome, ResumeReport
from wakeful.recovery.resume.service import BLOCK_SIZE, MAX_RATE, MIN_RATE
from wakeful.reserved_names import JOB
from wakeful.runtime.base.call import Call
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.base.job_functions import JobFunction
from wakeful.runtime.base.registry import new_service
from wakeful.runtime.worker.job_runs import with_logger
from wakeful.runtime.worker.supervisor import Supervisor

MIN_PAUSE, MAX_PAUSE = 0.01, 0.5
MAX_WAIT = timedelta(days=1)


class ResumeJob:
    def __init__(self, environment: Environment, supervisor: Supervisor, resume: Callable[..., ResumeReport]) -> None:
        self._environment, self._supervisor, self._resume = environment, supervisor, resume
        self.function = JobFunction("resume", self._run, environment.settings.job_retention)
        service = new_service(f"{JOB}resume", self.function.run, timeout=MAX_WAIT + timedelta(minutes=5))
        self.service = with_logger(service, supervisor.group_commit)

    def _run(
        self,
        call: Call,
        run_logger: logging.Logger,
        ErrorSuspendedProcessIds: str | list[str] = "",
        Simulate: bool = True,
        Process: str = "",
        Service: str = "",
        Cause: str = "",
        BlockSize: Annotated[int, Field(ge=1, le=MAX_BLOCK_SIZE)] = BLOCK_SIZE,
        MaximumWaitingTime: Annotated[timedelta, Field(ge=timedelta(0))] = timedelta(minutes=10),
        Rate: Annotated[float | None, Field(ge=MIN_RATE, le=MAX_RATE)] = None,
    ) -> dict[str, Any]:
        """Resume instances that have incidents. With no ids it takes all."""
        ids = ErrorSuspendedProcessIds
        named = {"process": Process, "service": Service, "cause": Cause}
        filters: Any = {name: value for name, value in named.items() if value.strip()}
        worker, pause = self._supervisor.current_worker, MIN_PAUSE
        try:
            # The worker that runs this call does the blocks, so this only watches.
            resume_id = self._resume(
                (ids.strip() or None) if isinstance(ids, str) else ids,
                simulate=Simulate,
                timeout=min(MaximumWaitingTime, MAX_WAIT),
                block_size=BlockSize,
                rate=Rate,
                user=call.variables.get("user"),
                automatic=call.variables.get("schedule") is not None and not call.variables.get("asked_by"),
                wait=False,
                **filters,
            ).job_id
        except InvalidArgument as error:
            raise GiveUp(str(error)) from None
        run_logger.info("the %s %s has begun", "preview" if Simulate else "resume", resume_id)
        environment = self._environment
        deadline = environment.monotonic() + MaximumWaitingTime.total_seconds()
        while (log := logs.find_log(environment, resume_id)).status is JobStatus.RUNNING:
            if self._supervisor.current_worker is not worker or environment.monotonic() > deadline:
                break
            time.sleep(pause := min(2 * pause, MAX_PAUSE))
        totals = {name: getattr(log, name) for name in ("selected", *get_args(ResumeOutcome))}
        return {"job_id": resume_id, "return_code": int(log.return_code), **totals}
