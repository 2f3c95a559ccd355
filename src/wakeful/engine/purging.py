"""The Engine's purge."""

import logging
from collections.abc import Callable
from datetime import timedelta

from wakeful.engine.running_jobs import RunningJobs
from wakeful.errors import InvalidArgument
from wakeful.expressions import Duration
from wakeful.reserved_names import JOB
from wakeful.retention.purge import Periods, PurgeReport, PurgeRun, unknown_process_warning
from wakeful.runtime.base.arguments import flag, optional_function
from wakeful.runtime.worker.maintenance import Chore, IsStopping
from wakeful.schedules.scheduler import SCHEDULER
from wakeful.settings.sections import RetentionSettings, read_period
from wakeful.values import check_name

log = logging.getLogger("wakeful")

SHORTEST_TURN = timedelta(minutes=1)
SCHEDULER_RUNS_KEPT = Duration(delta=timedelta(days=1))


class Purging(RunningJobs):
    def purge(
        self,
        process: str | None = None,
        *,
        older_than: timedelta | str | None = None,
        simulate: bool = True,
        on_progress: Callable[[int], object] | None = None,
    ) -> PurgeReport:
        """Delete the finished instances whose retention period has passed. By default, only say what it would do.

        With `process` it takes only the root instances of that one. `older_than` stands in for the default period, and
        for that of `process`. `on_progress` gets the number of instances so far.
        """
        flag(simulate, "simulate")
        optional_function(on_progress, "on_progress")
        self._host.stepper.refuse_inside_step()
        if process is not None:
            self._environment.definitions.latest(check_name(process, "a process's name"))
        age = None if older_than is None else _period(older_than)
        if process is None and not (age or self.settings.retention.has_a_period):
            raise InvalidArgument("no retention period is set; set one, or say how old an instance must be")
        periods = _periods(self.settings.retention, self._own_periods(), process, age)
        return PurgeRun(self._environment, periods, simulate=simulate, on_progress=on_progress).run(process)

    def _wire(self) -> None:
        self._host.chores.add(Chore("purge", self.settings.retention.every, self._purge_in_turn))
        super()._wire()

    def _own_periods(self) -> dict[str, Duration]:
        jobs = {JOB + job.name: Duration(delta=job.retention) for job in self.job_definitions()}
        return jobs | {SCHEDULER: SCHEDULER_RUNS_KEPT}

    def _purge_in_turn(self, is_stopping: IsStopping) -> None:
        """It ends as the next turn begins, so that workers do not pile up on a long backlog."""
        environment, retention = self._environment, self.settings.retention
        deadline = environment.monotonic() + max(retention.every, SHORTEST_TURN).total_seconds()
        report = PurgeRun(
            environment,
            _periods(retention, self._own_periods(), None, None),
            simulate=False,
            is_stopping=lambda: is_stopping() or environment.monotonic() > deadline,
        ).run()
        for name in report.unknown_processes:
            log.warning("%s", unknown_process_warning(name))
        if report.instances or report.message_keys:
            log.info("purged %d instance(s) and %d message key(s)", report.instances, report.message_keys)


def _period(value: object) -> Duration:
    try:
        return read_period(value)
    except ValueError as error:
        raise InvalidArgument(str(error)) from None


def _periods(
    retention: RetentionSettings, own: dict[str, Duration], process: str | None, older_than: Duration | None
) -> Periods:
    default = older_than or retention.default
    if process is None:
        return Periods(default, retention.processes, retention.message_keys or default, own)
    period = older_than or retention.processes.get(process, own.get(process, default))
    if not isinstance(period, Duration):
        raise InvalidArgument(f"instances of {process!r} are kept for ever; say how old one must be")
    return Periods(default, retention.processes | ({process: period} if older_than else {}), None, own)
