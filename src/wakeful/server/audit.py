"""What the audit log says of a change. It names variables, and never gives their values."""

from contextlib import suppress

from fastapi import Request

from wakeful.arguments import task_id
from wakeful.engine import Engine
from wakeful.errors import UnknownSchedule
from wakeful.schedules.views import Schedule
from wakeful.text import length_text, local_moment_text


def note(request: Request, *, target: str | None = None, detail: str | None = None) -> None:
    """Adds to the audit entry. Its target is at first the path's parameters; name an instance wherever there is one.

    The detail has names and counts, never a variable's value.
    """
    if target is not None:
        request.state.audit_target = target
    if detail is not None:
        request.state.audit_detail = detail


def note_change(request: Request, target: str, *facts: object, **named: object) -> None:
    """Fills in the audit entry. A fact that is empty or false is left out."""
    said = [name if value is True else f"{name} {value}" for name, value in named.items() if value]
    note(request, target=target, detail="; ".join(map(str, filter(None, (*facts, *said)))))


def note_instance(request: Request, id: str, *facts: object, **named: object) -> None:
    """As the engine spells the id, so that a search of the audit log finds it."""
    note_change(request, id.strip().lower(), *facts, **named)


def note_task(request: Request, id: str, *facts: object, **named: object) -> None:
    note_change(request, task_id(id)[0], f"task {id}", *facts, **named)


def schedule_or_none(engine: Engine, name: str) -> Schedule | None:
    with suppress(UnknownSchedule):
        return engine.find_schedule(name)
    return None


def changes_text(old: Schedule | None, new: Schedule) -> str:
    before, after = _facts(old) if old else {}, _facts(new)
    said = [
        f"{name}: {before[name] or 'none'} → {text or 'none'}" if old else f"{name}: {text}"
        for name, text in after.items()
        if text != before.get(name, "")
    ]
    was, now = old.variables if old else {}, new.variables
    named = {
        "variables set": [name for name in now if name not in was or repr(was[name]) != repr(now[name])],
        "variables removed": [name for name in was if name not in now],
    }
    said += (f"{what}: {', '.join(names)}" for what, names in named.items() if names)
    return "; ".join(said) or "nothing changed"


def _facts(schedule: Schedule) -> dict[str, str]:
    zone = schedule.timezone
    return {
        "when": schedule.when,
        "target": schedule.target,
        "status": schedule.status,
        "time zone": zone,
        "start": local_moment_text(schedule.start, zone) if schedule.start else "",
        "end": local_moment_text(schedule.end, zone) if schedule.end else "",
        "overlap": schedule.overlap,
        "missed": schedule.missed,
        "window": length_text(schedule.window) if schedule.window else "",
        "key": schedule.key or "",
        "runs as": schedule.user,
    }
