"""Schedules, for people. Times are those of each schedule's zone."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from wakeful.cli.options.common import Target
from wakeful.cli.output.hints import show_hints
from wakeful.cli.output.text import (
    Piece,
    Styled,
    fields_of,
    header,
    heading,
    say,
    show_facts,
    table,
    value_text,
)
from wakeful.reserved_names import JOB
from wakeful.text import counted, length_text, local_moment_text

if TYPE_CHECKING:
    from wakeful._exports import Schedule, ScheduledRun

MAX_VARIABLES = 200

_COLOURS = {
    **dict.fromkeys(("active", "running"), "cyan"),
    **dict.fromkeys(("paused", "skipped"), "yellow"),
    **dict.fromkeys(("suspended", "stopped", "not-started"), "red"),
    "completed": "green",
}


def document(schedule: "Schedule", runs: "Sequence[ScheduledRun]") -> dict[str, Any]:
    return fields_of(schedule) | {"runs": runs}


def show_list(found: "Sequence[tuple[Schedule, Sequence[ScheduledRun]]]") -> None:
    rows: list[list[Piece]] = [header("NAME", "TARGET", "WHEN", "STATUS", "NEXT", "LAST", "OUTCOME")]
    for each, runs in found:
        last: list[Piece] = [_local(each, runs[0].slot), _outcome(runs[0])] if runs else ["-", "-"]
        upcoming = _local(each, each.next_slot) if each.next_slot and each.status != "paused" else "-"
        rows.append([each.name, each.target, each.when, _coloured(each.status), upcoming, *last])
    table(rows, indent="")


def show_schedule(schedule: "Schedule", target: Target) -> None:
    say(Styled(schedule.name, bold=True), "  ", _coloured(schedule.status))
    variables = value_text(schedule.variables) if schedule.variables else ""
    facts = {
        "target": schedule.target + (f", at {schedule.start_event}" if schedule.start_event else ""),
        "when": schedule.when,
        "time zone": schedule.timezone,
        "from": schedule.start and _local(schedule, schedule.start),
        "until": schedule.end and _local(schedule, schedule.end),
        "overlap": schedule.overlap,
        "missed slots": schedule.missed + (f", within {length_text(schedule.window)}" if schedule.window else ""),
        "variables": variables if len(variables) <= MAX_VARIABLES else f"{variables[:MAX_VARIABLES]}...",
        "key": schedule.key,
        "runs as": schedule.target.startswith(JOB) and schedule.user,
        "queued": schedule.queued and counted(len(schedule.queued), "slot"),
        "changed": schedule.changed_at and f"{_local(schedule, schedule.changed_at)} by {schedule.changed_by}",
        "scheduler": schedule.instance_id,
    }
    show_facts(facts)
    if schedule.upcoming:
        heading("Next slots, once it is unpaused" if schedule.status == "paused" else "Next slots")
        table([_local(schedule, slot)] for slot in schedule.upcoming)
    elif schedule.service and schedule.status == "active":
        heading("Next slots")
        say(f"  A worker has yet to ask {schedule.service}.")
    if schedule.status == "suspended" and schedule.instance_id:
        show_hints({target.command("why", schedule.instance_id): "See what has failed"})
    elif schedule.status == "stopped":
        show_hints({target.command("schedules", "unpause", "--", schedule.name): "Start another scheduler"})
    elif schedule.status == "aborted":
        show_hints({target.command("schedules", "reschedule", "--", schedule.name): "Start it again"})


def show_runs(schedule: "Schedule", runs: "Sequence[ScheduledRun]", target: Target) -> None:
    if runs:
        heading("Last runs")
        table([header("SLOT", "OUTCOME", "INSTANCE", ""), *(_run_row(schedule, run) for run in runs)])
    if latest := next((run.job_id for run in runs if run.job_id), None):
        show_hints({target.command("jobs", latest): "Read the latest log"})


def _run_row(schedule: "Schedule", run: "ScheduledRun") -> list[Piece]:
    notes = (
        f"{run.count:,} slots, up to {_local(schedule, run.until)}" if run.until else None,
        run.asked_by and f"asked for by {run.asked_by}",
        run.reason,
        f"log {run.job_id}" if run.job_id not in (None, run.instance_id) else None,
    )
    return [_local(schedule, run.slot), _outcome(run), run.instance_id or "-", "; ".join(filter(None, notes))]


def _outcome(run: "ScheduledRun") -> Styled:
    facts = (
        run.outcome,
        "" if run.return_code is None else f"code {run.return_code}",
        "only a preview" * run.simulated,
    )
    return Styled(", ".join(filter(None, facts)), "red" if run.return_code else _COLOURS.get(run.outcome))


def _local(schedule: "Schedule", time: datetime) -> str:
    return local_moment_text(time, schedule.timezone)


def _coloured(word: str) -> Styled:
    return Styled(word, _COLOURS.get(word))
