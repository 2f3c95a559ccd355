"""The commands that would move things on."""

from dataclasses import replace
from typing import TYPE_CHECKING

from wakeful.cli.options import Target
from wakeful.cli.text import Styled, heading, say

if TYPE_CHECKING:
    from wakeful.api import Engine, Instance, ResumeReport, Wait

Hints = dict[str, str]
"""Each command, with what it does."""


def next_steps(instance: "Instance", engine: "Engine", target: Target) -> Hints:
    hints: Hints = {}
    if instance.incidents:
        command = target.command("resume", instance.id, "--no-simulate")
        hints[command] = f"Try again, once the cause is mended{_app_advice(engine)}"
    failed = {incident.element for incident in instance.incidents if not incident.one_way}
    unbound: list[str] = []
    needs_worker = False
    for wait in instance.waits:
        code = wait.handler or wait.service
        if wait.kind in ("signal", "task", "message"):
            hints[target.command("signal", instance.id, *_address(wait))] = f"End the wait at {wait.element}"
        elif code and wait.element not in failed:
            needs_worker = True
            if code not in engine.served() and code not in engine.handlers:
                unbound.append(code)
        needs_worker |= bool(wait.timers)
    if unbound:
        names = ", ".join(dict.fromkeys(unbound))
        hints[replace(target, app="YOUR_APP.py").command("worker")] = f"Run a worker whose app binds {names}"
    elif needs_worker:
        hints[target.command("worker")] = "Run a worker, if none is running, for calls, retries and timers"
    return hints


def after_resume(report: "ResumeReport", engine: "Engine", target: Target) -> Hints:
    if report.would_resume:
        command = target.command("resume", "--job", report.job_id, "--no-simulate")
        return {command: f"Run exactly this preview{_app_advice(engine)}"}
    if report.pending:
        return {target.command("worker"): f"Let a worker finish the pending ones{_app_advice(engine)}"}
    return {}


def show_hints(hints: Hints) -> None:
    if hints:
        heading("To go on")
    for command, purpose in hints.items():
        say(f"  {purpose}:")
        say("    ", Styled(command, "cyan"))


def _app_advice(engine: "Engine") -> str:
    has_code = engine.services or engine.handlers or engine.settings.routes
    return "" if has_code else " (add --app, unless a worker with your code is running)"


def _address(wait: "Wait") -> list[str]:
    can_be_pasted = wait.element.isprintable() and not wait.element.startswith("-")
    return [wait.element] if can_be_pasted else ["--wait", wait.id]
