"""The commands that would move an instance on."""

from dataclasses import replace
from typing import TYPE_CHECKING

from wakeful.cli.options import Target
from wakeful.cli.text import Styled, heading, say

if TYPE_CHECKING:
    from wakeful.api import Engine, Instance, Wait

Hints = dict[str, str]
"""Each command, with what it does."""


def next_steps(instance: "Instance", engine: "Engine", target: Target) -> Hints:
    hints: Hints = {}
    if instance.incidents:
        hints[target.command("resume", instance.id, "--no-simulate")] = "Try again, once the cause is mended"
    failed = {incident.element for incident in instance.incidents if not incident.one_way}
    unbound: list[str] = []
    needs_worker = False
    for wait in instance.waits:
        code = wait.handler or wait.service
        if wait.kind in ("signal", "task", "message"):
            hints[target.command("signal", instance.id, *_address(wait))] = f"End the wait at {wait.element}"
        elif code and wait.element not in failed:
            needs_worker = True
            if code not in engine.services and code not in engine.handlers:
                unbound.append(code)
        needs_worker |= bool(wait.timers)
    if unbound:
        names = ", ".join(dict.fromkeys(unbound))
        hints[replace(target, app="YOUR_APP.py").command("worker")] = f"Run a worker whose app binds {names}"
    elif needs_worker:
        hints[target.command("worker")] = "Run a worker, if none is running, for calls, retries and timers"
    return hints


def show_hints(hints: Hints) -> None:
    if hints:
        heading("To go on")
    for command, purpose in hints.items():
        say(f"  {purpose}:")
        say("    ", Styled(command, "cyan"))


def _address(wait: "Wait") -> list[str]:
    can_be_pasted = wait.element.isprintable() and not wait.element.startswith("-")
    return [wait.element] if can_be_pasted else ["--wait", wait.id]
