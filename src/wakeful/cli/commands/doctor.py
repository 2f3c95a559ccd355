"""`doctor` and `why`."""

from typing import TYPE_CHECKING

import click

from wakeful.cli.commands.common import main, open_engine
from wakeful.cli.options.common import Target
from wakeful.cli.output.instances import full_document, read_report, show_outcome
from wakeful.cli.output.text import Styled, emit, fields_of, say, table
from wakeful.text import counted, moment_text

if TYPE_CHECKING:
    from wakeful.recovery.watchdog.findings import Diagnosis, ProblemGroup

FOUND_PROBLEMS = 3
"""Apart from a refusal's status, so that a monitor can tell trouble from a check that could not run."""


@main.command()
@click.option("--repair", is_flag=True, help="Repair stranded tokens where that is safe.")
@click.option("--test-alert", is_flag=True, help="Only send a test alert to each destination.")
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(1, 10**6),
    help="List at most so many findings.  [default: 5 of each cause; 1,000 in all with --json]",
)
def doctor(repair: bool, test_alert: bool, limit: int | None, target: Target, as_json: bool) -> None:
    """Find what is overdue, unserved, stranded or unwell. The exit status is 3 if anything is."""
    if test_alert and (repair or limit):
        raise click.UsageError("--test-alert goes with neither --repair nor --limit.")
    if not (_test_alert(target, as_json) if test_alert else _diagnose(target, repair, limit, as_json)):
        raise click.exceptions.Exit(FOUND_PROBLEMS)


def _diagnose(target: Target, repair: bool, limit: int | None, as_json: bool) -> bool:
    with open_engine(target) as engine:
        found = engine.doctor(limit=limit or 1_000, repair=repair, will_work=False)
    is_healthy = all(group.kind == "repaired" for group in found.groups)
    if as_json:
        causes = [fields_of(each, omit="samples") for each in found.groups]
        facts = {"healthy": is_healthy, "examined": found.examined, "omitted": found.omitted}
        emit(facts | {"causes": causes, "findings": found})
    else:
        _show_diagnosis(found, is_healthy, is_listed=limit is not None)
    return is_healthy


def _show_diagnosis(found: "Diagnosis", is_healthy: bool, is_listed: bool) -> None:
    for group in found.groups:
        _show_group(group, found if is_listed else None)
    examined = counted(found.examined, "live instance")
    if is_healthy:
        say(Styled("Nothing is wrong", "green"), f" among {examined}.")
    else:
        causes = counted(sum(group.kind != "repaired" for group in found.groups), "cause")
        say(f"{'More than ' if found.crowded else ''}{causes} of trouble among {examined}.")


def _show_group(group: "ProblemGroup", listed: "Diagnosis | None") -> None:
    since = f", since {moment_text(group.since)}" if group.since else ""
    colour = "green" if group.kind == "repaired" else "red"
    say(Styled(group.kind, colour), "  ", Styled(group.title, bold=True), f" ({group.count:,}{since})")
    shown = [each for each in listed or () if each.cause == group.cause] or group.samples[: 1 if listed else None]
    rows = [[each.instance_id or "-", each.element or "-", each.message] for each in shown]
    table(rows if any(each.instance_id for each in shown) else [row[2:] for row in rows])
    if more := group.count - len(shown):
        say(Styled(f"  and {more:,} more", dim=True))
    say("  ", Styled(group.advice, "cyan"))
    say()


def _test_alert(target: Target, as_json: bool) -> bool:
    with open_engine(target) as engine:
        failures = engine.send_test_alert()
    if as_json:
        emit([{"destination": name, "sent": not error, "error": error} for name, error in failures.items()])
    else:
        rows = ((name, Styled(error, "red") if error else Styled("sent", "green")) for name, error in failures.items())
        table(rows, indent="")
    return not any(failures.values())


@main.command()
@click.argument("id")
def why(id: str, target: Target, as_json: bool) -> None:
    """Say what holds an instance up, and what would move it on."""
    with open_engine(target) as engine:
        report = read_report(id, engine, target, explain=True)
    if as_json:
        called = list(map(full_document, report.called))
        more = {"tasks": list(report.tasks.values()), "explanations": report.explanations}
        emit(full_document(report.instance) | {"called": called} | more)
    else:
        show_outcome(report)
