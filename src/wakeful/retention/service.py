"""Purges on demand and periodically, with the retention periods that apply."""

import logging
from collections.abc import Callable
from datetime import timedelta

from wakeful.errors import InvalidArgument
from wakeful.expressions import Duration
from wakeful.reserved_names import JOB
from wakeful.retention.purge import Periods, PurgeReport, PurgeRun, unknown_process_warning
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.worker.maintenance import IsStopping, MaintenanceTask
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.schedules.jobs import JobService
from wakeful.schedules.scheduler import SCHEDULER
from wakeful.settings.sections import read_period

log = logging.getLogger("wakeful")

MIN_RUN_TIME = timedelta(minutes=1)
SCHEDULER_RUNS_KEPT = Duration(delta=timedelta(days=1))


class RetentionService:
    def __init__(self, environment: Environment, supervisor: Supervisor, jobs: JobService) -> None:
        self._environment, self._supervisor, self._jobs = environment, supervisor, jobs
        self._settings = environment.settings.retention
        supervisor.maintenance.add(MaintenanceTask("purge", self._settings.every, self.purge_periodically))

    def purge(
        self, process: str | None, older_than: object, simulate: bool, on_progress: Callable[[int], object] | None
    ) -> PurgeReport:
        self._supervisor.group_commit.refuse_inside_step()
        if process is not None:
            self._environment.definitions.latest(process)
        try:
            age = None if older_than is None else read_period(older_than)
        except ValueError as error:
            raise InvalidArgument(str(error)) from None
        if process is None and not (age or self._settings.has_a_period):
            raise InvalidArgument("no retention period is set; set one, or say how old an instance must be")
        periods = self._periods(process, age)
        return PurgeRun(self._environment, periods, simulate=simulate, on_progress=on_progress).run(process)

    def purge_periodically(self, is_stopping: IsStopping) -> None:
        """It ends as the next turn begins, so that workers do not pile up on a long backlog."""
        environment = self._environment
        deadline = environment.monotonic() + max(self._settings.every, MIN_RUN_TIME).total_seconds()
        report = PurgeRun(
            environment,
            self._periods(None, None),
            simulate=False,
            is_stopping=lambda: is_stopping() or environment.monotonic() > deadline,
        ).run()
        for name in report.unknown_processes:
            log.warning("%s", unknown_process_warning(name))
        if report.instances or report.message_keys:
            log.info("purged %d instance(s) and %d message key(s)", report.instances, report.message_keys)

    def _periods(self, process: str | None, older_than: Duration | None) -> Periods:
        retention, default = self._settings, older_than or self._settings.default
        own = {JOB + job.name: Duration(delta=job.retention) for job in self._jobs.definitions()}
        own[SCHEDULER] = SCHEDULER_RUNS_KEPT
        if process is None:
            return Periods(default, retention.processes, retention.message_keys or default, own)
        period = older_than or retention.processes.get(process, own.get(process, default))
        if not isinstance(period, Duration):
            raise InvalidArgument(f"instances of {process!r} are kept for ever; say how old one must be")
        return Periods(default, retention.processes | ({process: period} if older_than else {}), None, own)
