"""How a run of a job has gone: its return code and its log, which are read from its instance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from wakeful.core.data.state import Status
from wakeful.engine.queries import Queries
from wakeful.errors import UnknownInstance, UnknownJob, UnreadableState
from wakeful.recovery.resume import logs
from wakeful.reserved_names import JOB
from wakeful.runtime.base.environment import Environment
from wakeful.schedules.views import ScheduledRun
from wakeful.text import shown
from wakeful.views.instances import HistoryEvent, Instance, view_instance

RESUME = f"{JOB}resume"
FAILED = 8
"""The return code of a run that is suspended or was cancelled."""

_as_flag = TypeAdapter(bool).validate_python
_FAILURES = {
    "retrying": ("warning", "a try has failed"),
    "held": ("warning", "a try has failed while the job was held"),
    "incident": ("error", "it has failed, and waits to be resumed"),
}


@dataclass(frozen=True, slots=True)
class LogLine:
    time: datetime
    level: str
    """`info`, `warning`, `error` or `critical`."""
    text: str


@dataclass(frozen=True, slots=True)
class RunLog:
    """One run of a job."""

    id: str
    """That of its instance."""
    job: str
    status: Status
    return_code: int | None
    """None while it is running, and 8 if it is suspended or was cancelled."""
    user: str
    schedule: str | None
    started_at: datetime
    ended_at: datetime | None
    parameters: dict[str, Any] = field(repr=False)
    result: Any = field(repr=False)
    lines: list[LogLine] = field(repr=False)
    """What the function has logged, and each failure, resume and end."""


def run_log(environment: Environment, queries: Queries, id: str) -> RunLog:
    try:
        run = queries.instance(id)
    except UnknownInstance:
        raise UnknownJob(f"there is no run of a job with the id {shown(id)}") from None
    if not run.process.startswith(JOB):
        raise UnknownJob(f"{run.id} is an instance of the process {run.process!r}, and no run of a job")
    variables = run.variables
    return RunLog(
        id=run.id,
        job=run.process.removeprefix(JOB),
        status=run.status,
        return_code=_outcome(environment, run)[0],
        user=variables.get("user", ""),
        schedule=variables.get("schedule"),
        started_at=run.started_at,
        ended_at=run.ended_at,
        parameters=variables.get("parameters", {}),
        result=variables.get("result"),
        lines=list(_lines(queries.history(run.id))),
    )


def with_job_outcomes(environment: Environment, runs: Sequence[ScheduledRun]) -> list[ScheduledRun]:
    heads = environment.store.instances.heads([run.instance_id for run in runs if run.instance_id])
    of_jobs = {head.id for head in heads if head.process.startswith(JOB)}
    return [_with_outcome(environment, run) if run.instance_id in of_jobs else run for run in runs]


def _with_outcome(environment: Environment, run: ScheduledRun) -> ScheduledRun:
    snapshot = environment.store.instances.snapshot(run.instance_id or "")
    if snapshot is None:
        return run
    instance = view_instance(snapshot, environment.definitions)
    try:
        return_code, job_id = _outcome(environment, instance)
        is_preview = instance.process == RESUME and _only_previews(instance)
    except UnreadableState:  # One damaged run must not hide the others.
        return replace(run, return_code=FAILED)
    return replace(run, return_code=return_code, job_id=job_id, simulated=is_preview)


def _only_previews(run: Instance) -> bool:
    """One whose parameters have been spoilt since it started does neither."""
    parameters = run.variables.get("parameters", {})
    try:
        return isinstance(parameters, Mapping) and _as_flag(parameters.get("Simulate", True))
    except ValidationError:
        return False


def _outcome(environment: Environment, run: Instance) -> tuple[int | None, str]:
    """Its return code, and the id of the log that says most about it."""
    if run.status is not Status.COMPLETED:
        return None if run.status is Status.ACTIVE else FAILED, run.id
    result = run.variables.get("result")
    given: Mapping[str, Any] = result if isinstance(result, Mapping) else {}
    code = given["return_code"] if type(given.get("return_code")) is int else 0
    resume = environment.store.resumes.one(str(given.get("job_id"))) if run.process == RESUME else None
    if resume and given.get("pending"):
        # The run stops waiting at the time limit, or when its worker stops. The resume goes on.
        log = logs.log_of(environment, resume)
        return None if log.unanswered else int(log.return_code), resume.id
    return code, resume.id if resume else run.id


def _lines(events: Sequence[HistoryEvent]) -> Iterator[LogLine]:
    for event in events:
        detail = event.detail
        if event.kind == "logged":
            yield LogLine(event.time, detail["level"], detail["text"])
        elif event.kind in _FAILURES:
            level, words = _FAILURES[event.kind]
            yield LogLine(event.time, level, f"{words}: {detail['code']}: {detail['message']}".removesuffix(": "))
        elif event.kind in ("started", "resumed", "completed", "cancelled"):
            yield LogLine(event.time, "info", event.kind + (f" by {detail['user']}" if "user" in detail else ""))
