"""Causes of incidents, and the reports and logs of resumes and of jobs' runs, for people and as JSON."""

from collections import defaultdict
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from wakeful.cli.options.common import Target
from wakeful.cli.output.hints import Hints, app_advice
from wakeful.cli.output.text import Piece, Styled, fields_of, heading, say, show_facts, table, value_text
from wakeful.reserved_names import JOB
from wakeful.text import counted, moment_text

if TYPE_CHECKING:
    from wakeful._exports import Cause, Engine, JobLog, ResumeReport, RunLog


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


def report_document(report: "ResumeReport") -> dict[str, Any]:
    return fields_of(report) | {"log": report.log and log_document(report.log), "return_code": report.return_code}


def log_document(log: "JobLog") -> dict[str, Any]:
    return {
        name: each.total_seconds() if isinstance(each, timedelta) else each for name, each in fields_of(log).items()
    }


def outcome_text(outcome: str, count: int) -> Styled:
    words = "would be resumed" if outcome == "would_resume" else outcome.replace("_", " ")
    return Styled(f"{count:,} {words}", OUTCOMES[outcome], bold=True)


def show_report(report: "ResumeReport") -> None:
    if not report.selected:
        say("Nothing is selected, so there is nothing to resume.")
    else:
        selected = f"{counted(len(report.selected), 'instance')} selected"
        kind, note = ("Preview", "; nothing was changed") if report.simulated else ("Resume", "")
        say(Styled(f"{kind} {report.job_id}", bold=True), f": {selected}{note}")
    for warning in report.log.warnings if report.log and report.simulated else ():
        say(Styled("Warning", "yellow"), f": {warning}")
    show_outcomes(report)


def show_outcomes(report: "ResumeReport") -> None:
    for outcome in OUTCOMES:
        if ids := getattr(report, outcome):
            say()
            later = _failed_later(report) if outcome == "recovered" else 0
            say(outcome_text(outcome, len(ids)), f", of which {later:,} then failed at a later step" if later else "")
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


def show_log(log: "JobLog") -> None:
    say(Styled(f"{'Preview' if log.simulated else 'Resume'} {log.id}", bold=True), f": {log.status}")
    parameters = ", ".join(f"{name} {_plain(value)}" for name, value in log.parameters.items())
    more_than = "more than " if log.status == "timed-out" else ""
    facts = {
        "run by": log.user,
        "cancelled by": log.cancelled_by,
        "started": moment_text(log.started_at),
        "took": log.duration is not None and f"{more_than}{seconds_text(log.duration)}",
        "parameters": parameters or "none",
        "block size": f"{log.block_size:,}",
        "time limit": seconds_text(log.timeout),
        "messages": f"{log.messages_sent:,} sent, {log.messages_received:,} received",
        "selected": f"{log.selected:,}",
        "still to go": log.unanswered and f"{log.unanswered:,}",
        "return code": f"{log.return_code:d}",
        "open backlog": log.backlog is not None and f"{counted(log.backlog, 'instance')} with an incident at its end",
    }
    table([*((name, text) for name, text in facts.items() if text), *(("warning", each) for each in log.warnings)])


def show_run_log(run: "RunLog") -> None:
    say(Styled(f"Run {run.id} of {run.job}", bold=True), f": {run.status}")
    facts = {
        "run by": run.user,
        "schedule": run.schedule,
        "started": moment_text(run.started_at),
        "took": seconds_text(run.ended_at - run.started_at) if run.ended_at else None,
        "parameters": value_text(run.parameters) if run.parameters else None,
        "result": None if run.result is None else value_text(run.result),
        "return code": None if run.return_code is None else str(run.return_code),
    }
    show_facts(facts, dim=False)
    heading("Log")
    table((moment_text(line.time), line.level, line.text) for line in run.lines)


def seconds_text(span: timedelta) -> str:
    return f"{span.total_seconds():,.1f}".removesuffix(".0") + " s"


def _plain(value: object) -> str:
    return " or ".join(map(str, value)) or "''" if isinstance(value, list | tuple) else str(value)


def hints_after(report: "ResumeReport", engine: "Engine", target: Target) -> Hints:
    from wakeful._exports import ReturnCode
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
    elif ReturnCode.NOT_SENT in report.codes.values() and not report.simulated:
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


def log_row(log: "JobLog | RunLog") -> list[Piece]:
    from wakeful._exports import JobLog

    if isinstance(log, JobLog):
        kind = "preview" if log.simulated else "resume"
        counts = (outcome_text(name, count).text for name in OUTCOMES if (count := getattr(log, name)))
        outcome = ", ".join(counts) or "nothing selected"
    else:
        kind, outcome = JOB + log.job, "" if log.result is None else value_text(log.result)[:MAX_RESULT]
    took = seconds_text(log.ended_at - log.started_at) if log.ended_at else ""
    code = "" if log.return_code is None else f"{log.return_code:d}"
    return [log.id, moment_text(log.started_at), log.user, kind, log.status, took, code, outcome]


def show_cause(cause: "Cause", with_traceback: bool) -> None:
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
    for line in sample.traceback.splitlines() if with_traceback else ():
        say(Styled(f"    {line}", dim=True))
