"""An instance, for people."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from wakeful.cli.text import Piece, Styled, counted, heading, say, table
from wakeful.errors import UnreadableState

if TYPE_CHECKING:
    from wakeful.api import HistoryEvent, Instance, Wait

LONGEST_VALUE = 200
MOST_EVENTS = 100
LIST_HEADER = [Styled(title, bold=True) for title in ("ID", "PROCESS", "STATUS", "STARTED", "KEY", "AT")]

_COLOURS = {
    "active": "cyan",
    "completed": "green",
    "suspended": "red",
    "incident": "red",
    "failed": "red",
    "faulted": "yellow",
    "retrying": "yellow",
}
_AWAITED = {
    "signal": "a signal",
    "task": "a signal",
    "message": "a signal",
    "timer": "its timer",
    "join": "the other branches",
    "incident": "a resume",
}


def list_row(instance: "Instance") -> list[Piece]:
    try:
        places = ", ".join(dict.fromkeys(wait.element for wait in instance.waits))
    except UnreadableState:
        # One damaged instance must not hide the others. `show` gives the cause.
        places = "(unreadable)"
    started = _moment(instance.started_at)
    return [instance.id, instance.process, _coloured(instance.status), started, instance.key or "-", places or "-"]


def show_status(instance: "Instance") -> None:
    say(Styled(instance.id, bold=True), "  ", _coloured(instance.status))
    facts = {
        "process": f"{instance.process}, version {instance.version}",
        "key": instance.key,
        "started": _moment(instance.started_at),
        "ended": instance.ended_at and _moment(instance.ended_at),
        "parent": instance.parent_id,
        "children": " ".join(instance.children),
    }
    table((Styled(name, dim=True), fact) for name, fact in facts.items() if fact)


def show_variables(instance: "Instance", *, full: bool = False) -> None:
    if instance.variables:
        heading("Variables")
        table((name, _shortened(_value(value), full)) for name, value in instance.variables.items())


def show_waits(instance: "Instance", *, tokens: bool = False) -> None:
    if instance.waits:
        heading("Waits")
    for wait in instance.waits:
        say("  ", Styled(wait.element, bold=True), f" waits for {_awaited(wait)} since {_moment(wait.since)}")
        details = [("wait", wait.id), *(("timer", f"{timer.name}, due {_moment(timer.due)}") for timer in wait.timers)]
        if tokens and wait.reply_token:
            details.append(("reply token", wait.reply_token))
        table(((Styled(name, dim=True), detail) for name, detail in details), indent="    ")


def show_incidents(instance: "Instance", *, tracebacks: bool = False) -> None:
    if instance.incidents:
        heading("Incidents")
    for incident in instance.incidents:
        kind = "the one-way call" if incident.one_way else "the call"
        what = f": {kind} to {incident.service}" if incident.service else ""
        when = f" failed after {counted(incident.tries, 'try', 'tries')}, at {_moment(incident.since)}"
        say("  ", Styled(incident.element or instance.process, bold=True), what, when)
        say("    ", Styled(incident.cause, "red"))
        for line in incident.traceback.splitlines() if tracebacks else ():
            say("    ", Styled(line, dim=True))


def show_history(title: str, history: "list[HistoryEvent]", *, full: bool = False) -> None:
    heading(title)
    events = history if full else history[-MOST_EVENTS:]
    if earlier := len(history) - len(events):
        say(Styled(f"  ({counted(earlier, 'earlier event')}; `wakeful show --full` has all)", dim=True))
    table(
        (Styled(_moment(each.time), dim=True), _coloured(each.kind), each.element or "", _detail(each, full))
        for each in events
    )


def _awaited(wait: "Wait") -> str:
    if wait.handler:
        return f"a worker with the handler {wait.handler}"
    return f"the service {wait.service}" if wait.service else _AWAITED.get(wait.kind, wait.kind)


def _detail(event: "HistoryEvent", full: bool) -> str:
    # A visit's number looks like a count of visits, which it is not.
    rest = {name: value for name, value in event.detail.items() if name != "visit"}
    cause = ": ".join(filter(None, (rest.pop("code", ""), rest.pop("message", ""))))
    facts = ", ".join(f"{name} {value}" for name, value in rest.items())
    return "; ".join(filter(None, (_shortened(cause, full), facts)))


def _value(value: object) -> str:
    from wakeful.json_values import as_json

    return str(value) if isinstance(value, Decimal) else json.dumps(as_json(value), ensure_ascii=False)


def _shortened(text: str, full: bool) -> str:
    return text if full or len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}... ({len(text):,} characters)"


def _coloured(word: str) -> Styled:
    return Styled(word, _COLOURS.get(word))


def _moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
