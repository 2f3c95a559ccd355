"""`set`, `skip`, `move` and `migrate`."""

from typing import TYPE_CHECKING, Any

import click

from wakeful.cli.commands.common import change_instance, main, open_engine
from wakeful.cli.options.common import Target, together, with_idempotency_key, with_user, with_variables
from wakeful.cli.output.errors import REFUSED
from wakeful.cli.output.text import Styled, emit, heading, progress_bar, say, table
from wakeful.text import counted

if TYPE_CHECKING:
    from wakeful.recovery.migrate_many import MigrationReport

MAX_REASONS, MAX_EXAMPLES = 20, 3
_with_repair_options = together(
    click.option("--at", metavar="ELEMENT", help="Where the token is."),
    click.option("--wait", metavar="WAIT", help="The id of a wait or an incident, if there are several."),
    with_variables,
    with_user,
    with_idempotency_key,
)


@main.command("set")
@click.argument("id")
@_with_repair_options
def set_variables(id: str, variables: dict[str, Any], target: Target, as_json: bool, **options: Any) -> None:
    """Set an instance's variables.

    Its conditions test them at once, and a parked call sends them when it is resumed. With --at or --wait, a variable
    that the token has for itself is set there.
    """
    if not variables:
        raise click.UsageError("Give a variable with --var or --vars.")
    change_instance(id, target, as_json, lambda engine: engine.set_variables(id, variables, **options))


@main.command()
@click.argument("id")
@click.option("--transition", metavar="NAME", help="Leave by this one, whatever its condition gives.")
@_with_repair_options
def skip(id: str, target: Target, as_json: bool, **options: Any) -> None:
    """Pass over a step that has failed or waits.

    Of a step that has failed in a listener or in mapping its results, only that is left out. A failed one-way call is
    dropped. Variables stand in for the step's results.
    """
    change_instance(id, target, as_json, lambda engine: engine.skip(id, **options))


@main.command()
@click.argument("id")
@click.option("--to", metavar="ELEMENT", required=True, help="The element to enter.")
@click.option("--end-others", is_flag=True, help="End the other branches or runs, so that it goes on alone.")
@_with_repair_options
def move(id: str, target: Target, as_json: bool, **options: Any) -> None:
    """Move a token to another element, or back into its own."""
    change_instance(id, target, as_json, lambda engine: engine.move(id, **options))


@main.command()
@click.argument("process", required=False)
@click.option("--id", "ids", metavar="ID", multiple=True, help="Only these instances. An empty ID takes none.")
@click.option("--from", "from_version", metavar="N", type=int, help="Only this version.  [default: all older ones]")
@click.option("--to", "to_version", metavar="N", type=int, help="The version to move to.  [default: the latest]")
@click.option("--map", "pairs", metavar="OLD=NEW", multiple=True, help="An element whose id has changed.")
@click.option("--update-events", is_flag=True, help="Start changed timers and subscriptions again.")
@click.option("--simulate/--no-simulate", default=True, help="Only preview, or really migrate.  [default: simulate]")
@with_user
def migrate(
    process: str | None, ids: tuple[str, ...], pairs: tuple[str, ...], target: Target, as_json: bool, **options: Any
) -> None:
    """Preview or move running instances to a newer version.

    Each moves whole or not at all. The exit status is 1 if any cannot move.
    """
    if process is None and not ids:
        raise click.UsageError("Give a PROCESS or --id.")
    mapping, label = _read_mapping(pairs), "Checking" if options["simulate"] else "Migrating"
    with open_engine(target) as engine, progress_bar(label) as advance:
        report = engine.migrate(process, ids or None, mapping=mapping, on_progress=advance, **options)
    if as_json:
        emit(report)
    else:
        _show_report(report)
    raise click.exceptions.Exit(REFUSED if report.refused else 0)


def _read_mapping(pairs: tuple[str, ...]) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in pairs:
        old, _, new = pair.partition("=")
        if not (old and new):
            raise click.UsageError(f"--map takes OLD=NEW, not {pair!r:.80}.")
        if mapping.setdefault(old, new) != new:
            raise click.UsageError(f"--map gives {old!r} two targets.")
    return mapping


def _show_report(report: "MigrationReport") -> None:
    if not (selected := report.selected):
        say("Nothing is selected, so there is nothing to migrate.")
        return
    kind, note = ("Preview", "; nothing was changed") if report.simulated else ("Migration", "")
    say(Styled(kind, bold=True), f": {counted(len(selected), 'instance')} selected{note}")
    for outcome, colour, ids in (
        ("would be migrated", "cyan", report.would_migrate),
        ("migrated", "green", report.migrated),
        ("cannot be migrated", "red", report.refused),
        ("skipped", "yellow", report.skipped),
    ):
        if ids:
            say()
            say(Styled(f"{len(ids):,} {outcome}", colour, bold=True))
            _show_reasons(ids, report.reasons)
    if report.events:
        heading("Timers and subscriptions")
        table((counted(count, "instance"), change) for change, count in sorted(report.events.items()))
    if report.would_migrate:
        say()
        say("To migrate, give the same command with --no-simulate.")


def _show_reasons(ids: list[str], reasons: dict[str, str]) -> None:
    groups: dict[str, list[str]] = {}
    for id in filter(reasons.__contains__, ids):
        groups.setdefault(reasons[id], []).append(id)
    for reason, members in sorted(groups.items(), key=lambda group: -len(group[1]))[:MAX_REASONS]:
        more = f" and {len(members) - MAX_EXAMPLES:,} more" if len(members) > MAX_EXAMPLES else ""
        say(f"  {reason}")
        say(Styled(f"    {', '.join(members[:MAX_EXAMPLES])}{more}", dim=True))
    if len(groups) > MAX_REASONS:
        say(Styled(f"  and {counted(len(groups) - MAX_REASONS, 'more reason')}; --json lists all", dim=True))
