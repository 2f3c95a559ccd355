"""`jobs`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from heapq import merge
from itertools import islice
from operator import attrgetter
from typing import IO, TYPE_CHECKING, Any

import click

from wakeful.cli.options.app import open_engine
from wakeful.cli.options.common import (
    Target,
    Time,
    as_flags,
    with_filters,
    with_json,
    with_limit,
    with_target,
    with_user,
)
from wakeful.cli.output.errors import Refusal
from wakeful.cli.output.hints import show_hints
from wakeful.cli.output.json import emit
from wakeful.cli.output.resumes import (
    OUTCOMES,
    hints_after,
    log_document,
    outcome_text,
    report_document,
    seconds_text,
    show_log,
    show_outcomes,
    show_report,
    show_run_log,
)
from wakeful.cli.output.text import Piece, Styled, header, progress_bar, say, say_if_more, table, value_text
from wakeful.errors import UnknownJob, UnreadableState
from wakeful.recovery.resume.report import JobLog
from wakeful.reserved_names import JOB
from wakeful.text import counted, moment_text

if TYPE_CHECKING:
    from wakeful._exports import Engine, InstanceSummary, RunLog

LONGEST_RESULT = 60


@click.command()
@click.argument("job", required=False)
@click.option("--cancel", is_flag=True, help="Resume no more of JOB's instances.")
@click.option("--of", metavar="NAME", help="List only the runs of this job.")
@with_user
@with_limit
@with_target
@with_json
def jobs(
    job: str | None, cancel: bool, of: str | None, user: str | None, limit: int, target: Target, as_json: bool
) -> None:
    """List the resumes and the runs of your own jobs, newest first, or show the log of the one whose id is JOB."""
    if job is None:
        if cancel:
            raise click.UsageError("Say which job to cancel.", click.get_current_context())
        _list(of, limit, target, as_json)
        return
    if of is not None:
        raise click.UsageError("Give JOB or --of, not both.", click.get_current_context())
    with open_engine(target, create=False) as engine:
        run = _run_log(engine, job)
        if cancel and run:
            raise Refusal(f"{run.id} is a run of {run.job!r}, and no resume; `wakeful cancel {run.id}` ends it")
        if cancel and not engine.cancel_job(job, user=user).cancelled_by:
            say("It has answered for all its instances, so there is nothing to cancel.", err=True)
        report = None if run else engine.job_report(job)
    if as_json:
        emit(report_document(report) if report else run)
    elif run:
        show_run_log(run)
    elif report and report.log:
        show_log(report.log)
        show_outcomes(report)
        show_hints(hints_after(report, engine, target))


def _run_log(engine: "Engine", id: str) -> "RunLog | None":
    with suppress(UnknownJob):
        return engine.run_log(id)
    return None


def _list(of: str | None, limit: int, target: Target, as_json: bool) -> None:
    """The JSON is of one kind: resumes, or with `of` runs."""
    with open_engine(target, create=False) as engine:
        names = [each.name for each in engine.job_definitions()]
        if of is not None and of not in names:
            raise UnknownJob(f"there is no job {of!r}; `wakeful run-job` lists them")
        names = [of] if of else [] if as_json else [name for name in names if name != "resume"]
        lists: list[Iterator[JobLog | InstanceSummary]] = [_runs(engine, name) for name in names]
        newest = merge(*lists, () if of else engine.jobs(), key=attrgetter("id"), reverse=True)
        found = list(islice(newest, limit + 1 if limit else None))
        shown = list(_logs(engine, found[: limit or None]))
    if as_json:
        emit([log_document(each) if isinstance(each, JobLog) else each for each in shown])
    elif shown:
        table([header("JOB", "STARTED", "USER", "KIND", "STATUS", "TOOK", "CODE", "OUTCOME"), *map(_row, shown)], "")
    else:
        say("No job has run within the time that logs are kept.")
    say_if_more(0 < limit < len(found), limit)


def _runs(engine: "Engine", name: str) -> Iterator["InstanceSummary"]:
    page = engine.search(JOB + name)
    yield from page.items
    while page.next:
        page = engine.search(JOB + name, cursor=page.next)
        yield from page.items


def _logs(engine: "Engine", found: list["JobLog | InstanceSummary"]) -> Iterator["JobLog | RunLog"]:
    for each in found:
        try:
            if log := each if isinstance(each, JobLog) else _run_log(engine, each.id):
                yield log
        except UnreadableState as error:
            say(f"The run {each.id} is left out: {error}", err=True)


def _row(log: "JobLog | RunLog") -> list[Piece]:
    if isinstance(log, JobLog):
        kind = "preview" if log.simulated else "resume"
        counts = (outcome_text(name, count).text for name in OUTCOMES if (count := getattr(log, name)))
        outcome = ", ".join(counts) or "nothing selected"
    else:
        kind, outcome = JOB + log.job, "" if log.result is None else value_text(log.result)[:LONGEST_RESULT]
    took = seconds_text(log.ended_at - log.started_at) if log.ended_at else ""
    code = "" if log.return_code is None else f"{log.return_code:d}"
    return [log.id, moment_text(log.started_at), log.user, kind, log.status, took, code, outcome]


if TYPE_CHECKING:
    from wakeful._exports import JobLog

LARGEST_FILE = 100_000_000


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--file", type=click.File("rb"), help="Read ids from a file; - reads standard input.")
@with_filters
@click.option("--job", metavar="JOB", help="Run an earlier job as it was, or join one that is running.")
@click.option("--simulate/--no-simulate", default=True, help="Only preview, or really resume.  [default: simulate]")
@click.option("--rate", metavar="N", type=float, help="At most so many instances a second, across all workers.")
@click.option("--block-size", metavar="N", type=int, help="Instances to a message.  [default: 100]")
@click.option("--timeout", type=Time(), help="How long to collect answers.  [default: 10m]")
@with_user
@with_target
@with_json
def resume(
    ids: tuple[str, ...],
    file: IO[bytes] | None,
    filters: dict[str, Any],
    simulate: bool,
    target: Target,
    as_json: bool,
    **options: Any,
) -> None:
    """Preview or resume instances that have incidents.

    Each goes on where it failed, with fresh tries. With no ID, file, filter or job, all are taken. An empty one takes
    none.

    The exit status is the worst outcome: 0 all is well, 1 skipped, 2 failed again, 3 not sent, 4 pending, 8 refused.
    """
    given = (*ids, _read_ids(file)) if file else ids or None
    options |= {"simulate": simulate, "on_start": None if simulate else _warn}
    with open_engine(target, create=False) as engine, progress_bar("Checking" if simulate else "Resuming") as advance:
        report = engine.resume(given, on_progress=advance, **options, **filters)
    if as_json:
        emit(report_document(report))
    else:
        show_report(report)
        show_hints(hints_after(report, engine, target))
    raise click.exceptions.Exit(int(report.return_code))


def _warn(log: "JobLog") -> None:
    for warning in log.warnings:
        say(f"Warning: {warning}", err=True)


def _read_ids(file: IO[bytes]) -> str:
    data = file.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise Refusal(f"--file has more than {LARGEST_FILE:,} bytes")
    return data.decode(json.detect_encoding(data), errors="replace")


if TYPE_CHECKING:
    from wakeful._exports import Cause


@click.command()
@with_filters
@click.option("--traceback", is_flag=True, help="Show the traceback of each sample.")
@with_limit
@with_target
@with_json
def incidents(filters: dict[str, Any], traceback: bool, limit: int, target: Target, as_json: bool) -> None:
    """Show the open incidents, grouped by cause, largest first."""
    with open_engine(target, create=False) as engine:
        found = engine.causes(limit + 1, **filters) if limit else engine.causes(**filters)
        held = {each.service for each in engine.holds() if each.suspended} if found and not as_json else set()
    shown = found[: limit or None]
    if as_json:
        emit([asdict(each) | {"sample_instance_id": each.sample.instance_id} for each in shown])
    elif not shown:
        say("No open incident matches." if filters else "There are no open incidents.")
    else:
        total = counted(sum(each.count for each in shown), "incident")
        say(Styled(f"{total} with {counted(len(shown), 'cause')}", bold=True))
        for cause in shown:
            _show(cause, traceback)
        flags = as_flags(filters | {"cause": shown[0].id})
        hints = {target.command("resume", *flags): "Preview the resume of the first, once it is mended"}
        if any(cause.service in held for cause in shown):
            hints = {target.command("holds"): "See how many the engine will resume by itself, on a release"} | hints
        show_hints(hints)
    say_if_more(len(found) > len(shown), limit)


def _show(cause: "Cause", with_traceback: bool) -> None:
    sample = cause.sample
    say()
    say(Styled(cause.id, "cyan"), "  ", Styled(cause.text, "red", bold=True))
    facts = {
        "count": f"{counted(cause.count, 'incident')} in {counted(cause.instances, 'instance')}",
        "for a person": cause.needing_person and f"{cause.needing_person:,}, which the engine resumes no more",
        "service": cause.service,
        "first": moment_text(cause.first),
        "last": moment_text(cause.last),
        "sample": f"{sample.instance_id}{f' at {sample.element}' if sample.element else ''}: {sample.cause}",
    }
    table((name, text) for name, text in facts.items() if text)
    for line in sample.traceback.splitlines() if with_traceback else ():
        say(Styled(f"    {line}", dim=True))
