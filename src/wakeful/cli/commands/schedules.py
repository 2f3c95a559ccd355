"""`schedules` and `run-job`. A change is applied before the command returns, and only the runs need a worker."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import starmap
from typing import TYPE_CHECKING, Any

import click

from wakeful.cli.commands.common import first, main, open_engine
from wakeful.cli.options.common import (
    Group,
    Target,
    spelled_out,
    together,
    with_idempotency_key,
    with_key,
    with_limit,
    with_user,
    with_variables,
)
from wakeful.cli.output.errors import SUSPENDED
from wakeful.cli.output.hints import show_hints
from wakeful.cli.output.instances import summary_document
from wakeful.cli.output.text import (
    Piece,
    Styled,
    emit,
    emit_or_say,
    fields_of,
    header,
    heading,
    say,
    say_if_more,
    show_facts,
    show_list,
    table,
    value_text,
)
from wakeful.reserved_names import JOB
from wakeful.text import counted, length_text, local_moment_text

if TYPE_CHECKING:
    from wakeful._exports import Engine, Schedule, ScheduledRun


MAX_VARIABLES = 200

_COLOURS = {
    **dict.fromkeys(("active", "running"), "cyan"),
    **dict.fromkeys(("paused", "skipped"), "yellow"),
    **dict.fromkeys(("suspended", "stopped", "not-started"), "red"),
    "completed": "green",
}
with_name = click.argument("name")
with_cancel = click.option("--cancel-runs", is_flag=True, help="Also cancel its runs in progress.")
with_timing = together(
    click.option("--cron", metavar="TEXT", help="Such as '30 2 * * MON-FRI'."),
    click.option("--every", metavar="LENGTH", help="Such as 90, 10m, '2 hours' or P1M."),
    click.option("--at", metavar="DATE", help="Once, such as at 2030-01-31T09:00."),
    click.option("--service", metavar="NAME", help="A service that works out each next date."),
    click.option("--timezone", metavar="ZONE", help="Of cron, and of dates with no offset. A new schedule has UTC."),
    click.option("--start", metavar="DATE", help="No slot before this. An interval counts from it."),
    click.option("--end", metavar="DATE", help="No slot after this."),
)


class _ListingByDefault(Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_bare = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
        return super().parse_args(ctx, ["list", *args] if is_bare else args)


@main.group(cls=_ListingByDefault)
def schedules() -> None:
    """Run processes and jobs again and again. By itself, it lists the schedules."""


@schedules.command()
@with_name
@click.argument("what", metavar="TARGET")
@with_timing
@click.option("--overlap", type=click.Choice(["skip", "queue", "allow"]), help="While a run goes on.  [default: skip]")
@click.option("--missed", type=click.Choice(["skip", "once", "all"]), help="After downtime.  [default: once]")
@click.option("--window", metavar="LENGTH", help="Skip any slot that is later than this.")
@with_variables
@with_key
@click.option("--run-as", metavar="NAME", help="The user that a job acts as.  [default: scheduler]")
@with_user
def add(name: str, what: str, target: Target, as_json: bool, **options: Any) -> None:
    """Create a schedule of a process or a job, or replace it. --var gives a job's parameters."""
    options |= {length: spelled_out(options[length]) for length in ("every", "window")}
    given = {option: value for option, value in options.items() if value is not None}
    _change(target, as_json, lambda engine: engine.schedule(name, what, force=True, **given))


@schedules.command("list")
@with_limit
def list_schedules(limit: int, target: Target, as_json: bool) -> None:
    """List the schedules, with the next slot and the last outcome of each."""
    with open_engine(target) as engine:
        found, has_more = first(engine.schedules(), limit)
        shown = [(each, engine.schedule_runs(each.name, 1)) for each in found]
    if as_json:
        emit([fields_of(schedule) | {"runs": runs} for schedule, runs in shown])
    else:
        titles = ("NAME", "TARGET", "WHEN", "STATUS", "NEXT", "LAST", "OUTCOME")
        show_list(titles, starmap(_row, shown), "There is no schedule. `wakeful schedules add` makes one.")
    say_if_more(has_more, limit)


@schedules.command()
@with_name
@click.option("--runs", metavar="N", type=click.IntRange(1, 1_000), default=10, help="How many.  [default: 10]")
def show(name: str, runs: int, target: Target, as_json: bool) -> None:
    """Show a schedule, its next slots, and its last runs with their outcomes."""
    with open_engine(target) as engine:
        found, last = engine.find_schedule(name), engine.schedule_runs(name, runs)
    if as_json:
        emit(fields_of(found) | {"runs": last})
    else:
        _show_schedule(found, target)
        _show_runs(found, last, target)


@schedules.command()
@with_name
@with_timing
@click.option("--clear", type=click.Choice(["start", "end"]), multiple=True, help="Drop its start or its end.")
@with_user
def reschedule(name: str, target: Target, as_json: bool, **options: Any) -> None:
    """Change when it runs. What is not given stays. One that was aborted starts again."""
    options["every"] = spelled_out(options["every"])
    _change(target, as_json, lambda engine: engine.reschedule(name, **options))


@schedules.command()
@with_name
@with_user
def pause(name: str, user: str | None, target: Target, as_json: bool) -> None:
    """Start no runs until it is unpaused. One in progress goes on."""
    _change(target, as_json, lambda engine: engine.pause_schedule(name, user=user))


@schedules.command()
@with_name
@with_user
def unpause(name: str, user: str | None, target: Target, as_json: bool) -> None:
    """Go on with the next slot. Those of the pause are skipped."""
    _change(target, as_json, lambda engine: engine.unpause_schedule(name, user=user))


@schedules.command()
@with_name
@with_user
@with_idempotency_key
def run(name: str, user: str | None, idempotency_key: str | None, target: Target, as_json: bool) -> None:
    """Start one more run now, and print its id. The exit status is 3 if it is skipped."""
    with open_engine(target) as engine:
        started = engine.run_schedule_now(name, user=user, idempotency_key=idempotency_key)
    if as_json:
        emit(started)
    elif started is None:
        say("It is queued, and starts when the earlier runs have ended.", err=True)
    elif started.instance_id:
        say(started.instance_id)
    else:
        say(f"No run was started: {started.reason}.", err=True)
    if started and not started.instance_id:
        raise click.exceptions.Exit(SUSPENDED)


@schedules.command()
@with_name
@with_cancel
@with_user
def abort(name: str, target: Target, as_json: bool, **options: Any) -> None:
    """End it. Its record and its last runs can still be shown."""
    _change(target, as_json, lambda engine: engine.abort_schedule(name, **options))


@schedules.command()
@with_name
@with_cancel
@with_user
def delete(name: str, target: Target, as_json: bool, **options: Any) -> None:
    """End it, and forget it."""
    with open_engine(target) as engine:
        engine.delete_schedule(name, **options)
    emit_or_say(as_json, {"name": name, "status": "deleted"}, f"The schedule {name} is deleted.")


def _change(target: Target, as_json: bool, change: "Callable[[Engine], Schedule]") -> None:
    with open_engine(target) as engine:
        changed = change(engine)
    if as_json:
        emit(changed)
    else:
        _show_schedule(changed, target)


@main.command("run-job")
@click.argument("job", required=False)
@with_variables
@with_idempotency_key
@with_user
def run_job(job: str | None, variables: dict[str, Any], target: Target, as_json: bool, **options: str | None) -> None:
    """Start a run of a job, and print its id. With no JOB, list the jobs and their parameters.

    --var gives a parameter. A worker does the run, and `wakeful jobs ID` shows its log.
    """
    if job is None:
        _list_jobs(target, as_json)
        return
    with open_engine(target) as engine:
        instance = engine.instance(engine.run_job(job, variables, **options))
    emit_or_say(as_json, summary_document(instance), instance.id)


def _list_jobs(target: Target, as_json: bool) -> None:
    with open_engine(target) as engine:
        jobs = engine.job_definitions()
    if as_json:
        emit(jobs)
        return
    for job in jobs:
        say(Styled(job.name, bold=True), f"  {job.description} Runs are kept for {length_text(job.retention)}.")
        table((each.name, each.type, each.default or "required") for each in job.parameters)


# What is shown. Times are those of each schedule's zone.


def _row(schedule: "Schedule", runs: "Sequence[ScheduledRun]") -> list[Piece]:
    last: list[Piece] = [_local(schedule, runs[0].slot), _outcome(runs[0])] if runs else ["-", "-"]
    upcoming = _local(schedule, schedule.next_slot) if schedule.next_slot and schedule.status != "paused" else "-"
    return [schedule.name, schedule.target, schedule.when, _coloured(schedule.status), upcoming, *last]


def _show_schedule(schedule: "Schedule", target: Target) -> None:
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


def _show_runs(schedule: "Schedule", runs: "Sequence[ScheduledRun]", target: Target) -> None:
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
