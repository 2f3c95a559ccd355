"""What the audit log says of a changed schedule. It names variables, and never gives their values."""

from contextlib import suppress

from wakeful.engine import Engine
from wakeful.errors import UnknownSchedule
from wakeful.schedules.views import Schedule
from wakeful.text import length_text, local_moment_text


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
