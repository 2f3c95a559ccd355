"""`resume`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from wakeful.cli.engines import open_engine
from wakeful.cli.hints import after_resume, show_hints
from wakeful.cli.json_output import emit
from wakeful.cli.options import Target, with_json, with_target
from wakeful.cli.progress import progress_bar
from wakeful.cli.text import Styled, counted, say, table

if TYPE_CHECKING:
    from wakeful.api import ResumeReport

MOST_LISTED = 20


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--job", metavar="JOB", help="Take the instances of an earlier preview.")
@click.option("--simulate/--no-simulate", default=True, help="Only preview, or really resume.  [default: simulate]")
@with_target
@with_json
def resume(ids: tuple[str, ...], job: str | None, simulate: bool, target: Target, as_json: bool) -> None:
    """Preview or resume instances that have incidents.

    Each goes on where it failed, with fresh tries. With no ID and no --job, all are taken. An empty ID takes none.

    The exit status is the worst outcome: 0 all is well, 1 skipped, 2 failed again, 4 pending, 8 refused.
    """
    with open_engine(target, create=False) as engine, progress_bar("Checking" if simulate else "Resuming") as advance:
        report = engine.resume(ids or None, simulate=simulate, job=job, on_progress=advance)
    if as_json:
        emit(asdict(report) | {"return_code": report.return_code})
    else:
        _show_report(report)
        show_hints(after_resume(report, engine, target))
    raise click.exceptions.Exit(int(report.return_code))


def _show_report(report: "ResumeReport") -> None:
    if not report.selected:
        say("Nothing is selected, so there is nothing to resume.")
        return
    selected = f"{counted(len(report.selected), 'instance')} selected"
    kind, note = ("Preview", "; nothing was changed") if report.simulated else ("Resume", "")
    say(Styled(f"{kind} {report.job_id}", bold=True), f": {selected}{note}")
    for outcome, colour, ids in (
        ("would be resumed", "cyan", report.would_resume),
        ("recovered", "green", report.recovered),
        ("failed again", "red", report.failed_again),
        ("pending", "yellow", report.pending),
        ("skipped", "yellow", report.skipped),
    ):
        if ids:
            say()
            say(Styled(f"{len(ids):,} {outcome}", colour, bold=True))
            table((id, report.reasons.get(id, "")) for id in ids[:MOST_LISTED])
        if len(ids) > MOST_LISTED:
            say(Styled(f"  and {len(ids) - MOST_LISTED:,} more; --json lists all", dim=True))
