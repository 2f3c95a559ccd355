"""`incidents`, `resume` and `jobs`, with the reports and logs that they show."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from heapq import merge
from operator import attrgetter
from typing import IO, TYPE_CHECKING, Any

import click

import wakeful
from wakeful.cli.commands.common import first, main, open_engine
from wakeful.cli.options.common import Target, Time, as_flags, with_filters, with_limit, with_user
from wakeful.cli.output.errors import Refusal
from wakeful.cli.output.hints import Hints, app_advice, show_hints
from wakeful.cli.output.text import (
    Piece,
    Styled,
    emit,
    fields_of,
    header,
    heading,
    progress_bar,
    say,
    say_if_more,
    show_facts,
    table,
    value_text,
)
from wakeful.errors import UnknownJob, UnreadableState
from wakeful.reserved_names import JOB
from wakeful.text import counted, moment_text

if TYPE_CHECKING:
    from wakeful._exports import Cause, Engine, InstanceSummary, JobLog, ResumeReport, RunLog

MAX_LISTED = 20
MAX_REASONS, SAMPLES = 10, 3
OUTCOMES = {
    "would_resume": "cyan",
    "recovered": "green",
    "failed_again": "red",
    "pending": "yellow",
    "skipped": "yellow",
}
MAX_RESULT = 60
MAX_FILE = 100_000_000


@main.command()
@with_filters
@click.option("--traceback", is_flag=True, help="Show the traceback of each sample.")
@with_limit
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
            _show_cause(cause, traceback)
        flags = as_flags(filters | {"cause": shown[0].id})
        hints = {target.command("resume", *flags): "Preview the resume of the first, once it is mended"}
        if any(cause.service in held for cause in shown):
            hints = {target.command("holds"): "See how many the engine will resume by itself, on a release"} | hints
        show_hints(hints)
    say_if_more(has_more, limit)


@main.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--file", type=click.File("rb"), help="Read ids from a file; - reads standard input.")
@with_filters
@click.option("--job", metavar="JOB", help="Run an earlier job as it was, or join one that is running.")
@click.option("--simulate/--no-simulate", default=True, help="Only preview, or really resume.  [default: simulate]")
@click.option("--rate", metavar="N", type=float, help="At most so many instances a second, across all workers.")
@click.option("--block-size", metavar="N", type=int, help="Instances to a message.  [default: 100]")
@click.option("--timeout", type=Time(), help="How long to collect answers.  [default: 10m]")
@with_user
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
        emit(_report_document(report))
    else:
        _show_report(report)
        show_hints(_hints_after(report, engine, target))
    raise click.exceptions.Exit(int(report.return_code))


def _warn(log: "JobLog") -> None:
    for warning in log.warnings:
        say(f"Warning: {warning}", err=True)


def _read_ids(file: IO[bytes]) -> str:
    data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise Refusal(f"--file has more than {MAX_FILE:,} bytes")
    return data.decode(json.detect_encoding(data), errors="replace")


@main.command()
@click.argument("job", required=False)
@click.option("--cancel", is_flag=True, help="Resume no more of JOB's instances.")
@click.option("--of", metavar="NAME", help="List only the runs of this job.")
@with_user
@with_limit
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
        emit(_report_document(report) if report else run)
    elif run:
        _show_run_log(run)
    elif report and report.log:
        _show_log(report.log)
        _show_outcomes(report)
        show_hints(_hints_after(report, engine, target))


def _run_log(engine: "Engine", id: str) -> "RunLog | None":
    with suppress(UnknownJob):
        return engine.run_log(id)
    return None


def _list(of: str | None, limit: int, target: Target, as_json: bool) -> None:
    """The JSON is of one kind: resumes, or with `of` runs."""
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
        emit([_log_document(each) if isinstance(each, wakeful.JobLog) else each for each in shown])
    elif shown:
        table(
            [header("JOB", "STARTED", "USER", "KIND", "STATUS", "TOOK", "CODE", "OUTCOME"), *map(_log_row, shown)], ""
        )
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
    for each in found:
        try:
            if log := each if isinstance(each, wakeful.JobLog) else _run_log(engine, each.id):
                yield log
        except UnreadableState as error:
            say(f"The run {each.id} is left out: {error}", err=True)


def _report_document(report: "ResumeReport") -> dict[str, Any]:
    return fields_of(report) | {"log": report.log and _log_document(report.log), "return_code": report.return_code}


def _log_document(log: "JobLog") -> dict[str, Any]:
    return {
        name: each.total_seconds() if isinstance(each, timedelta) else each for name, each in fields_of(log).items()
    }


def _outcome_text(outcome: str, count: int) -> Styled:
    words = "would be resumed" if outcome == "would_resume" else outcome.replace("_", " ")
    return Styled(f"{count:,} {words}", OUTCOMES[outcome], bold=True)


def _show_report(report: "ResumeReport") -> None:
    if not report.selected:
        say("Nothing is selected, so there is nothing to resume.")
    else:
        selected = f"{counted(len(report.selected), 'instance')} selected"
        kind, note = ("Preview", "; nothing was changed") if report.simulated else ("Resume", "")
        say(Styled(f"{kind} {report.job_id}", bold=True), f": {selected}{note}")
    for warning in report.log.warnings if report.log and report.simulated else ():
        say(Styled("Warning", "yellow"), f": {warning}")
    _show_outcomes(report)


def _show_outcomes(report: "ResumeReport") -> None:
    for outcome in OUTCOMES:
        if ids := getattr(report, outcome):
            say()
            later = _failed_later(report) if outcome == "recovered" else 0
            say(_outcome_text(outcome, len(ids)), f", of which {later:,} then failed at a later step" if later else "")
            _show_ids([(id, report.reasons.get(id, "")) for id in ids])
    if foreign := [each for each in report.unused if each.instance_id not in report.codes]:
        say()
        say(Styled(counted(len(foreign), "unused answer"), bold=True), ", for no item")
        _show_ids([(each.instance_id, f"code {each.code:d}: {each.reason}".removesuffix(": ")) for each in foreign])


def _failed_later(report: "ResumeReport") -> int:
    return sum(id in report.reasons for id in report.recovered)


def _show_ids(reasons: list[tuple[str, str]]) -> None:
    """Many are grouped by their reason, so that the odd one stands out."""
    from wakeful.fingerprint import masked

    if len(reasons) <= MAX_LISTED:
        table(reasons)
        return
    patterns = {reason: masked(reason) for reason in {reason for _, reason in reasons}}
    groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for pair in reasons:
        groups[patterns[pair[1]]].append(pair)
    for group in sorted(groups.values(), key=len, reverse=True)[:MAX_REASONS]:
        table(group[:SAMPLES])
        if len(group) > SAMPLES:
            say(Styled(f"  and {len(group) - SAMPLES:,} more like these", dim=True))
    others = f"{counted(len(groups) - MAX_REASONS, 'other reason')}; " if len(groups) > MAX_REASONS else ""
    say(Styled(f"  {others}--json lists all", dim=True))


def _show_log(log: "JobLog") -> None:
    say(Styled(f"{'Preview' if log.simulated else 'Resume'} {log.id}", bold=True), f": {log.status}")
    parameters = ", ".join(f"{name} {_plain(value)}" for name, value in log.parameters.items())
    more_than = "more than " if log.status == "timed-out" else ""
    facts = {
        "run by": log.user,
        "cancelled by": log.cancelled_by,
        "started": moment_text(log.started_at),
        "took": log.duration is not None and f"{more_than}{_seconds_text(log.duration)}",
        "parameters": parameters or "none",
        "block size": f"{log.block_size:,}",
        "time limit": _seconds_text(log.timeout),
        "messages": f"{log.messages_sent:,} sent, {log.messages_received:,} received",
        "selected": f"{log.selected:,}",
        "still to go": log.unanswered and f"{log.unanswered:,}",
        "return code": f"{log.return_code:d}",
        "open backlog": log.backlog is not None and f"{counted(log.backlog, 'instance')} with an incident at its end",
    }
    table([*((name, text) for name, text in facts.items() if text), *(("warning", each) for each in log.warnings)])


def _show_run_log(run: "RunLog") -> None:
    say(Styled(f"Run {run.id} of {run.job}", bold=True), f": {run.status}")
    facts = {
        "run by": run.user,
        "schedule": run.schedule,
        "started": moment_text(run.started_at),
        "took": _seconds_text(run.ended_at - run.started_at) if run.ended_at else None,
        "parameters": value_text(run.parameters) if run.parameters else None,
        "result": None if run.result is None else value_text(run.result),
        "return code": None if run.return_code is None else str(run.return_code),
    }
    show_facts(facts, dim=False)
    heading("Log")
    table((moment_text(line.time), line.level, line.text) for line in run.lines)


def _seconds_text(span: timedelta) -> str:
    return f"{span.total_seconds():,.1f}".removesuffix(".0") + " s"


def _plain(value: object) -> str:
    return " or ".join(map(str, value)) or "''" if isinstance(value, list | tuple) else str(value)


def _hints_after(report: "ResumeReport", engine: "Engine", target: Target) -> Hints:
    from wakeful.recovery.resume.batch import HELD, UNSERVED

    log, reasons = report.log, {report.reasons[id].rpartition(": ")[2] for id in report.pending}
    assert log
    advice = app_advice(engine)
    again = target.command("resume", "--job", report.job_id, "--no-simulate")
    hints: Hints = {}
    if log.status == "running" and not report.simulated:
        hints[again] = f"Wait for it, and help{advice}"
    elif report.would_resume:
        hints[again] = f"Run exactly this preview{advice}"
    elif wakeful.ReturnCode.NOT_SENT in report.codes.values() and not report.simulated:
        hints[again] = "Resume those that were not sent, and any others that still have their failure"
    if report.failed_again or _failed_later(report):
        hints[target.command("incidents")] = "See what still fails"
    if HELD in reasons:
        hints[target.command("holds")] = "See which services are held"
    if UNSERVED in reasons or (log.unanswered and log.status == "timed-out"):
        hints[target.command("worker")] = f"Let a worker finish the pending ones{advice}"
    if log.unanswered and not log.cancelled_by:
        hints[target.command("jobs", report.job_id, "--cancel")] = "Stop the blocks that have not been begun"
    return hints


def _log_row(log: "JobLog | RunLog") -> list[Piece]:
    if isinstance(log, wakeful.JobLog):
        kind = "preview" if log.simulated else "resume"
        counts = (_outcome_text(name, count).text for name in OUTCOMES if (count := getattr(log, name)))
        outcome = ", ".join(counts) or "nothing selected"
    else:
        kind, outcome = JOB + log.job, "" if log.result is None else value_text(log.result)[:MAX_RESULT]
    took = _seconds_text(log.ended_at - log.started_at) if log.ended_at else ""
    code = "" if log.return_code is None else f"{log.return_code:d}"
    return [log.id, moment_text(log.started_at), log.user, kind, log.status, took, code, outcome]


def _show_cause(cause: "Cause", traceback: bool) -> None:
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
    show_facts(facts, dim=False)
    for line in sample.traceback.splitlines() if traceback else ():
        say(Styled(f"    {line}", dim=True))
