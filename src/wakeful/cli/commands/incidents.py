"""`incidents`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from wakeful.cli.options.app import open_engine
from wakeful.cli.options.common import Target, with_json, with_limit, with_target
from wakeful.cli.options.incident_filters import as_flags, with_filters
from wakeful.cli.output.hints import show_hints
from wakeful.cli.output.json import emit
from wakeful.cli.output.text import Styled, say, say_if_more, table
from wakeful.text import counted, moment_text

if TYPE_CHECKING:
    from wakeful._exports import Cause


@click.command()
@with_filters
@click.option("--traceback", is_flag=True, help="Show the traceback of each sample.")
@with_limit
@with_target
@with_json
def incidents(filters: dict[str, Any], traceback: bool, limit: int, target: Target, as_json: bool) -> None:
    """Show the open incidents, grouped by cause, largest first."""
    with open_engine(target, create=False) as engine:
        found = engine.causes(limit + 1, **filters) if limit else engine.causes(**filters)
        held = {each.service for each in engine.holds() if each.suspended} if found and not as_json else set()
    shown = found[: limit or None]
    if as_json:
        emit([asdict(each) | {"sample_instance_id": each.sample.instance_id} for each in shown])
    elif not shown:
        say("No open incident matches." if filters else "There are no open incidents.")
    else:
        total = counted(sum(each.count for each in shown), "incident")
        say(Styled(f"{total} with {counted(len(shown), 'cause')}", bold=True))
        for cause in shown:
            _show(cause, traceback)
        flags = as_flags(filters | {"cause": shown[0].id})
        hints = {target.command("resume", *flags): "Preview the resume of the first, once it is mended"}
        if any(cause.service in held for cause in shown):
            hints = {target.command("holds"): "See how many the engine will resume by itself, on a release"} | hints
        show_hints(hints)
    say_if_more(len(found) > len(shown), limit)


def _show(cause: "Cause", with_traceback: bool) -> None:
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
    table((name, text) for name, text in facts.items() if text)
    for line in sample.traceback.splitlines() if with_traceback else ():
        say(Styled(f"    {line}", dim=True))
