"""`purge` and `db`."""

from typing import TYPE_CHECKING

import click

from wakeful.cli.commands.common import open_engine
from wakeful.cli.options.common import Target, reporting, spelled_out
from wakeful.cli.output.text import Styled, emit, heading, progress_bar, say, table
from wakeful.text import counted

if TYPE_CHECKING:
    from wakeful.retention import PurgeReport


_REASONS = {
    "incident": "an open incident",
    "task": "a task that is still open",
    "work": "a one-way call, handler or input that is still to do",
    "running": "a called instance that has not ended",
    "period": "a called instance whose own period has not passed",
}


@click.command()
@click.option("--process", metavar="NAME", help="Only instances of this process, with those that they called.")
@click.option(
    "--older-than",
    metavar="PERIOD",
    help="Such as 30d, '6 months' or P1Y: in place of the default period, and of that of --process.",
)
@click.option("--simulate/--no-simulate", default=True, help="Only preview, or really delete.  [default: simulate]")
@reporting
def purge(process: str | None, older_than: str | None, simulate: bool, target: Target, as_json: bool) -> None:
    """Preview or delete finished instances that are old enough.

    Each goes with its history, its idempotency keys and the instances that it called. This cannot be undone.
    """
    from wakeful.retention import unknown_process_warning

    with open_engine(target) as engine, progress_bar("Counting" if simulate else "Purging") as advance:
        report = engine.purge(
            process, older_than=_period(older_than), simulate=simulate, on_progress=lambda done: advance(done, None)
        )
    for name in report.unknown_processes:
        say(f"Warning: {unknown_process_warning(name)}.", err=True)
    if as_json:
        emit(report)
        return
    _show(report)
    if simulate and (report.instances or report.message_keys):
        flags = [f"{flag}={value}" for flag, value in (("--process", process), ("--older-than", older_than)) if value]
        say()
        say("To delete them:")
        say("    ", target.command("purge", *flags, "--no-simulate"))


def _period(text: str | None) -> str | None:
    """A bare 30 stays refused, as does 6m: either may be meant as a far longer time than it reads."""
    return spelled_out(text) if text and text.endswith(("h", "d", "w")) else text


def _show(report: "PurgeReport") -> None:
    what = counted(report.instances, "instance")
    if report.message_keys:
        what += f" and {counted(report.message_keys, 'message key')}"
    if report.simulated:
        say(Styled("Preview", bold=True), f": {what} would be purged; nothing was changed")
    else:
        say(Styled("Purged", bold=True), f" {what}")
    table((process, f"{count:,}") for process, count in sorted(report.by_process.items()))
    if report.kept:
        heading("Old enough, but kept")
        table((f"{kept.count:,}", _REASONS[why], f"such as {kept.examples[0]}") for why, kept in report.kept.items())


@click.group()
def db() -> None:
    """Look after the database."""


@db.command()
@reporting
def upgrade(target: Target, as_json: bool) -> None:
    """Create the database's tables, or bring them up to date.

    Every program does this as it opens the database, unless the setting `migrate` is off.
    """
    from wakeful.settings import without_password

    with open_engine(target, create=True, migrate=True) as engine:
        version = engine.schema_version()
        is_empty = not (as_json or next(engine.instances(), None))
    if as_json:
        emit({"schema": version})
    else:
        say(f"The database is up to date, with schema {version}.")
        if is_empty:  # A mistyped address makes a new database.
            say(f"{without_password(engine.settings.db)} has no instances.")
