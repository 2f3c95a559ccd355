"""`incidents`, `resume` and `jobs`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from heapq import merge
from operator import attrgetter
from typing import IO, TYPE_CHECKING, Any

import click

from wakeful.cli.commands.common import first, open_engine
from wakeful.cli.options.common import Target, Time, as_flags, reporting, with_filters, with_limit, with_user
from wakeful.cli.output.errors import Refusal
from wakeful.cli.output.hints import show_hints
from wakeful.cli.output.resumes import (
    hints_after,
    log_document,
    log_row,
    report_document,
    show_cause,
    show_log,
    show_outcomes,
    show_report,
    show_run_log,
)
from wakeful.cli.output.text import Styled, emit, fields_of, header, progress_bar, say, say_if_more, table
from wakeful.errors import UnknownJob, UnreadableState
from wakeful.reserved_names import JOB
from wakeful.text import counted

if TYPE_CHECKING:
    from wakeful._exports import Engine, InstanceSummary, JobLog, RunLog

MAX_FILE = 100_000_000


@click.command()
@click.argument("job", required=False)
@click.option("--cancel", is_flag=True, help="Resume no more of JOB's instances.")
@click.option("--of", metavar="NAME", help="List only the runs of this job.")
@with_user
@with_limit
@reporting
def jobs(
    job: str | None, cancel: bool, of: str | None, user: str | None, limit: int, target: Target, as_json: bool
) -> None:
    """List the resumes and the runs of your own jobs, newest first, or show the log of the one whose id is JOB."""
    if job is None:
        if cancel:
            raise click.UsageError("Say which job to cancel.")
        _list(of, limit, target, as_json)
        return
    if of is not None:
        raise click.UsageError("Give JOB or --of, not both.")
    with open_engine(target) as engine:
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
    from wakeful._exports import JobLog

    with open_engine(target) as engine:
        names = [each.name for each in engine.job_definitions()]
        if of is not None and of not in names:
            raise UnknownJob(f"there is no job {of!r}; `wakeful run-job` lists them")
        names = [of] if of else [] if as_json else [name for name in names if name != "resume"]
        lists: list[Iterator[JobLog | InstanceSummary]] = [_runs(engine, name) for name in names]
        newest = merge(*lists, () if of else engine.jobs(), key=attrgetter("id"), reverse=True)
        found, has_more = first(newest, limit)
        shown = list(_logs(engine, found))
    if as_json:
        emit([log_document(each) if isinstance(each, JobLog) else each for each in shown])
    elif shown:
        table([header("JOB", "STARTED", "USER", "KIND", "STATUS", "TOOK", "CODE", "OUTCOME"), *map(log_row, shown)], "")
    else:
        say("No job has run within the time that logs are kept.")
    say_if_more(has_more, limit)


def _runs(engine: "Engine", name: str) -> Iterator["InstanceSummary"]:
    page = engine.search(JOB + name)
    yield from page.items
    while page.next:
        page = engine.search(JOB + name, cursor=page.next)
        yield from page.items


def _logs(engine: "Engine", found: list["JobLog | InstanceSummary"]) -> Iterator["JobLog | RunLog"]:
    from wakeful._exports import JobLog

    for each in found:
        try:
            if log := each if isinstance(each, JobLog) else _run_log(engine, each.id):
                yield log
        except UnreadableState as error:
            say(f"The run {each.id} is left out: {error}", err=True)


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
@reporting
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
    with open_engine(target) as engine, progress_bar("Checking" if simulate else "Resuming") as advance:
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
    data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise Refusal(f"--file has more than {MAX_FILE:,} bytes")
    return data.decode(json.detect_encoding(data), errors="replace")


@click.command()
@with_filters
@click.option("--traceback", is_flag=True, help="Show the traceback of each sample.")
@with_limit
@reporting
def incidents(filters: dict[str, Any], traceback: bool, limit: int, target: Target, as_json: bool) -> None:
    """Show the open incidents, grouped by cause, largest first."""
    with open_engine(target) as engine:
        found = engine.causes(limit + 1, **filters) if limit else engine.causes(**filters)
        held = {each.service for each in engine.holds() if each.suspended} if found and not as_json else set()
    shown, has_more = first(found, limit)
    if as_json:
        emit([fields_of(each) | {"sample_instance_id": each.sample.instance_id} for each in shown])
    elif not shown:
        say("No open incident matches." if filters else "There are no open incidents.")
    else:
        total = counted(sum(each.count for each in shown), "incident")
        say(Styled(f"{total} with {counted(len(shown), 'cause')}", bold=True))
        for cause in shown:
            show_cause(cause, traceback)
        flags = as_flags(filters | {"cause": shown[0].id})
        hints = {target.command("resume", *flags): "Preview the resume of the first, once it is mended"}
        if any(cause.service in held for cause in shown):
            hints = {target.command("holds"): "See how many the engine will resume by itself, on a release"} | hints
        show_hints(hints)
    say_if_more(has_more, limit)


COMMANDS = (incidents, resume, jobs)
