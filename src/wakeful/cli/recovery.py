"""`resume`."""

import json
from typing import IO, TYPE_CHECKING, Any

import click

from wakeful.cli.engines import open_engine
from wakeful.cli.hints import show_hints
from wakeful.cli.incident_filters import Time, with_filters
from wakeful.cli.job_text import hints_after, report_document, show_report
from wakeful.cli.json_output import emit
from wakeful.cli.options import Target, with_json, with_target, with_user
from wakeful.cli.progress import progress_bar
from wakeful.cli.refusals import Refusal
from wakeful.cli.text import say

if TYPE_CHECKING:
    from wakeful.api import JobLog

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
