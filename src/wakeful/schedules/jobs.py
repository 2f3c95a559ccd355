"""The functions that `@engine.job` marks: their stored definitions, and starting a run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import msgspec

from wakeful.errors import OutcomeUnknown, StoreError, UnknownJob
from wakeful.formats.builder import Process
from wakeful.reserved_names import JOB
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.base.job_functions import JobDefinition, JobFunction, run_variables
from wakeful.runtime.submitter import Submitter
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.values import check_name, decode_value, encode_variables

log = logging.getLogger("wakeful")

READ_BATCH = 100

JobName = str | Callable[..., Any]
"""A job's name, or its function."""


class JobService:
    def __init__(
        self,
        environment: Environment,
        supervisor: Supervisor,
        submitter: Submitter,
        deploy: Callable[[Process], object],
    ) -> None:
        self._environment, self._submitter, self._deploy = environment, submitter, deploy
        self.built_in: dict[str, JobFunction] = {}
        supervisor.companions.append(self._announcing_jobs)

    def run(self, job: JobName, parameters: object, user: str, idempotency_key: object) -> str:
        process, checked = self.prepare(job, parameters)
        values = encode_variables(run_variables(checked, user, self._environment.now(), None))
        return self._submitter.start(process, None, values, None, idempotency_key)

    def definitions(self) -> list[JobDefinition]:
        own = {name: job.definition for name, job in self._jobs_here().items()}
        return [each for _, each in sorted(({each.name: each for each in self._stored_jobs()} | own).items())]

    def find(self, job: object) -> JobFunction | JobDefinition | None:
        here = self._jobs_here()
        if callable(job):
            return next((each for each in here.values() if each.function == job), None)
        name = check_name(job, "a job's name").removeprefix(JOB)
        if name in here:
            return here[name]
        stored = self._environment.store.schedules.job_definition(name)
        return None if stored is None else msgspec.json.decode(stored, type=JobDefinition)

    def prepare(self, job: object, parameters: object) -> tuple[str, dict[str, Any]]:
        """Its process, which is then deployed, and its parameters as they are stored."""
        found = self.find(job)
        if found is None:
            what = f"{getattr(job, '__name__', job)!r:.80}"
            raise UnknownJob(f"there is no job {what}; @engine.job makes one, and a worker that has it makes it known")
        given = {name: decode_value(data) for name, data in encode_variables(parameters, "parameters").items()}
        found.check(given)
        definition = found.definition if isinstance(found, JobFunction) else found
        self._store_job(definition)
        name = JOB + definition.name
        if self._environment.store.definitions.latest_version(name) is None:
            process = Process(name)
            process.call(name, result="result", id="run")
            self._deploy(process)
        return name, given

    def _jobs_here(self) -> dict[str, JobFunction]:
        return self.built_in | self._environment.registry.job_functions

    def _stored_jobs(self) -> Iterator[JobDefinition]:
        after = ""
        while page := self._environment.store.schedules.job_definitions(after, READ_BATCH):
            yield from (msgspec.json.decode(each.definition, type=JobDefinition) for each in page)
            after = page[-1].name

    def _store_job(self, definition: JobDefinition) -> None:
        schedules, data = self._environment.store.schedules, msgspec.json.encode(definition)
        if schedules.job_definition(definition.name) != data:
            schedules.define_job(definition.name, data)

    def _announcing_jobs(self) -> AbstractContextManager[None]:
        try:
            for job in self._environment.registry.job_functions.values():
                self._store_job(job.definition)
        except (StoreError, OutcomeUnknown) as error:
            log.warning("other programs do not know of this worker's jobs: %s", error)
        return nullcontext()
