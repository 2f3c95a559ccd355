"""The Engine's jobs: their definitions, their runs, and the one that it ships."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from typing import Annotated, Any

import msgspec
from pydantic import Field

from wakeful.engine.base import receipt_for
from wakeful.engine.queries import PAGE
from wakeful.engine.resuming import BLOCK_SIZE, FASTEST_RATE, SLOWEST_RATE, Resuming
from wakeful.engine.run_logs import RESUME, RunLog, run_log
from wakeful.errors import GiveUp, InvalidArgument, OutcomeUnknown, StoreError, UnknownJob
from wakeful.formats.builder import Process
from wakeful.recovery.resume import logs
from wakeful.recovery.resume.plan import LARGEST_BLOCK
from wakeful.recovery.resume.report import JobStatus
from wakeful.reserved_names import JOB
from wakeful.runtime.base.call import Call
from wakeful.runtime.base.job_functions import JobDefinition, JobFunction, run_variables
from wakeful.runtime.base.registry import Service, new_service
from wakeful.runtime.step import inputs
from wakeful.runtime.worker.job_logging import with_logger
from wakeful.values import check_name, decode_value, encode_variables

log = logging.getLogger("wakeful")

SHORTEST_PAUSE, LONGEST_PAUSE = 0.01, 0.5
LONGEST_RESUME = timedelta(days=1)

JobName = str | Callable[..., Any]
"""A job's name, or its function."""


class RunningJobs(Resuming):
    def _wire(self) -> None:
        self._resume_job = JobFunction("resume", self._resume, self.settings.job_retention)
        timeout = LONGEST_RESUME + timedelta(minutes=5)
        service = new_service(RESUME, self._resume_job.run, timeout=timeout)
        self._router.builtin_services[RESUME] = with_logger(service, self._host.stepper)
        self._host.companions.append(self._announcing_jobs)
        super()._wire()

    def run_job(
        self,
        job: JobName,
        parameters: Mapping[str, Any] | None = None,
        *,
        user: str | None = None,
        idempotency_key: object = None,
    ) -> str:
        """Start one run, and give its instance's id. The function's result will be in the variable `result`."""
        environment = self._environment
        process, checked = self._prepared(job, parameters)
        values = encode_variables(run_variables(checked, environment.user(user), environment.now(), None))
        start = inputs.Start(environment.new_identities(1)[0], process, None, values, hold=False)
        return str(self._execute(start, None, receipt_for("start", process, idempotency_key)))

    def run_log(self, id: str) -> RunLog:
        """The return code and the log of one run of a job, by its instance's id."""
        return run_log(self._environment, id)

    def job_definitions(self) -> list[JobDefinition]:
        """Those of this program, and those that other programs have stored, by name."""
        own = {name: job.definition for name, job in self._jobs_here().items()}
        return [each for _, each in sorted(({each.name: each for each in self._stored_jobs()} | own).items())]

    def _add_service(self, service: Service) -> None:
        super()._add_service(with_logger(service, self._host.stepper))

    def _jobs_here(self) -> dict[str, JobFunction]:
        return {"resume": self._resume_job} | self.job_functions

    def _stored_jobs(self) -> Iterator[JobDefinition]:
        after = ""
        while page := self._environment.store.schedules.job_definitions(after, PAGE):
            yield from (msgspec.json.decode(each.definition, type=JobDefinition) for each in page)
            after = page[-1].name

    def _find_job(self, job: object) -> JobFunction | JobDefinition | None:
        here = self._jobs_here()
        if callable(job):
            return next((each for each in here.values() if each.function == job), None)
        name = check_name(job, "a job's name").removeprefix(JOB)
        if name in here:
            return here[name]
        stored = self._environment.store.schedules.job_definition(name)
        return None if stored is None else msgspec.json.decode(stored, type=JobDefinition)

    def _prepared(self, job: object, parameters: object) -> tuple[str, dict[str, Any]]:
        """Its process, which is then deployed, and its parameters as they are stored."""
        found = self._find_job(job)
        if found is None:
            what = f"{getattr(job, '__name__', job)!r:.80}"
            raise UnknownJob(f"there is no job {what}; @engine.job makes one, and a worker that has it makes it known")
        given = {name: decode_value(data) for name, data in encode_variables(parameters, "parameters").items()}
        found.check(given)
        definition = found.definition if isinstance(found, JobFunction) else found
        self._store_job(definition)
        name = JOB + definition.name
        if self._environment.store.latest_version(name) is None:
            process = Process(name)
            process.call(name, result="result", id="run")
            self.deploy(process)
        return name, given

    def _store_job(self, definition: JobDefinition) -> None:
        schedules, data = self._environment.store.schedules, msgspec.json.encode(definition)
        if schedules.job_definition(definition.name) != data:
            schedules.define_job(definition.name, data)

    def _announcing_jobs(self) -> AbstractContextManager[None]:
        try:
            for job in self.job_functions.values():
                self._store_job(job.definition)
        except (StoreError, OutcomeUnknown) as error:
            log.warning("other programs do not know of this worker's jobs: %s", error)
        return nullcontext()

    def _resume(
        self,
        call: Call,
        run_logger: logging.Logger,
        ErrorSuspendedProcessIds: str | list[str] = "",
        Simulate: bool = True,
        Process: str = "",
        Service: str = "",
        Cause: str = "",
        BlockSize: Annotated[int, Field(ge=1, le=LARGEST_BLOCK)] = BLOCK_SIZE,
        MaximumWaitingTime: Annotated[timedelta, Field(ge=timedelta(0))] = timedelta(minutes=10),
        Rate: Annotated[float | None, Field(ge=SLOWEST_RATE, le=FASTEST_RATE)] = None,
    ) -> dict[str, Any]:
        """Resume instances that have incidents. With no ids it takes all."""
        ids = ErrorSuspendedProcessIds
        named = {"process": Process, "service": Service, "cause": Cause}
        filters: Any = {name: value for name, value in named.items() if value.strip()}
        worker, pause = self._host.present_worker, SHORTEST_PAUSE
        try:
            # The worker that runs this call does the blocks, so this only watches.
            job_id = self.resume(
                (ids.strip() or None) if isinstance(ids, str) else ids,
                simulate=Simulate,
                timeout=min(MaximumWaitingTime, LONGEST_RESUME),
                block_size=BlockSize,
                rate=Rate,
                user=call.variables.get("user"),
                automatic=call.variables.get("schedule") is not None and not call.variables.get("asked_by"),
                wait=False,
                **filters,
            ).job_id
        except InvalidArgument as error:
            raise GiveUp(str(error)) from None
        run_logger.info("the %s %s has begun", "preview" if Simulate else "resume", job_id)
        environment = self._environment
        deadline = environment.monotonic() + MaximumWaitingTime.total_seconds()
        while (job := logs.find_log(environment, job_id)).status is JobStatus.RUNNING:
            if self._host.present_worker is not worker or environment.monotonic() > deadline:
                break
            time.sleep(pause := min(2 * pause, LONGEST_PAUSE))
        counts = ("selected", "would_resume", "recovered", "failed_again", "pending", "skipped")
        return {"job_id": job_id, "return_code": int(job.return_code)} | {name: getattr(job, name) for name in counts}
