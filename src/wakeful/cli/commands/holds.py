"""`hold`, `release` and `holds`. None of them creates a database or calls a service."""

from typing import TYPE_CHECKING

import click

from wakeful.cli.commands.common import main, open_engine
from wakeful.cli.options.common import Target, with_user
from wakeful.cli.output.text import Piece, emit, say, show_list
from wakeful.text import counted, moment_text

if TYPE_CHECKING:
    from wakeful._exports import Engine
    from wakeful.recovery.holds import Hold


@main.command()
@click.argument("service")
@click.option("--reason", metavar="TEXT", help="Why, for whoever finds the hold.")
@with_user
def hold(service: str, reason: str | None, user: str | None, target: Target, as_json: bool) -> None:
    """Keep all workers from calling a service, until you release it."""
    with open_engine(target) as engine:
        held = engine.hold(service, reason=reason, user=user)
        _say_if_unserved(engine, service)
    if as_json:
        emit(held)
    else:
        say(f"Held by {held.held_by}: {held.reason}")
        say(f"{service} is held, with {counted(held.waiting, 'call')} waiting. To let them go:")
        say("    ", target.command("release", *(["--"] if service.startswith("-") else []), service))


@main.command()
@click.argument("service")
@click.option("--at-once", is_flag=True, help="End the hold now: keep to no rate, and resume no suspended instance.")
@with_user
def release(service: str, at_once: bool, user: str | None, target: Target, as_json: bool) -> None:
    """Let a held service's calls go, at a rising rate."""
    with open_engine(target) as engine:
        held = engine.release(service, at_once=at_once, user=user)
        if held:
            _say_if_unserved(engine, service)
    if as_json:
        emit(held or {"service": service, "state": "released"})
    elif held:
        backlog = f"{counted(held.waiting, 'waiting call')} and {counted(held.suspended, 'suspended one')}"
        say(f"Releasing {service}: workers let {backlog} go, from {_rate(held)} upwards.")
        say(held.if_still_failing)
    else:
        say(f"{service} is no longer held.")


@main.command()
def holds(target: Target, as_json: bool) -> None:
    """List the services that are held or being released."""
    with open_engine(target) as engine:
        found = engine.holds()
    if as_json:
        emit(found)
    else:
        titles = ("SERVICE", "STATE", "SINCE", "BY", "WAITING", "SUSPENDED", "NEXT", "REASON")
        show_list(titles, map(_row, found), "No service is held.")


def _row(held: "Hold") -> list[Piece]:
    probe = f"probe at {moment_text(held.next_probe)}" if held.next_probe else "-"
    facts = (held.service, held.state, moment_text(held.since), held.held_by or "the engine")
    return [*facts, f"{held.waiting:,}", f"{held.suspended:,}", _rate(held) if held.rate else probe, held.reason]


def _rate(held: "Hold") -> str:
    return f"{held.rate:,g} a second"


def _say_if_unserved(engine: "Engine", service: str) -> None:
    """It also shows up a misspelt name."""
    if not engine.monitor.is_served(service):
        say(f"No running worker serves {service}.", err=True)
