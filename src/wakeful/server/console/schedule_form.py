"""The form of a schedule: its fields from a schedule, and a schedule from its fields."""

from datetime import datetime, timedelta
from typing import Any, Literal, Self

from pydantic import BaseModel

from wakeful.engine.queries import Queries
from wakeful.errors import InvalidArgument
from wakeful.expressions import parse_duration
from wakeful.schedules import validation
from wakeful.schedules.views import Schedule
from wakeful.server.console.fields import shown, variables_of
from wakeful.text import length_text, zone_named

_KINDS = {"cron": "a cron expression", "every": "an interval", "at": "a date", "service": "a service"}
_MOMENTS = ("at", "start", "end")
_NEEDED = _KINDS | {
    "name": "a name",
    "target": "something to run",
    "timezone": "a time zone",
    "overlap": "a rule for overlaps",
    "missed": "a rule for missed slots",
}


class ScheduleForm(BaseModel):
    """A field that is sent empty takes its default, so all defaults are empty."""

    name: str = ""
    target: str = ""
    kind: Literal["cron", "every", "at", "service", ""] = ""
    cron: str = ""
    every: str = ""
    at: str = ""
    service: str = ""
    timezone: str = ""
    start: str = ""
    end: str = ""
    variables: str = ""
    types: str = ""
    key: str = ""
    overlap: str = ""
    missed: str = ""
    window: str = ""
    revision: str = ""
    """That of the schedule when the form was opened."""
    opened_at: str = ""
    """A new interval counts from this, both in the preview and once it is saved."""

    @classmethod
    def new(cls, now: datetime, **texts: Any) -> Self:
        usual = {"kind": "cron", "cron": "0 2 * * *", "every": "15 minutes", "timezone": "UTC"}
        return cls.model_validate(usual | {"overlap": "skip", "missed": "once", "opened_at": now.isoformat()} | texts)

    @classmethod
    def of(cls, schedule: Schedule, now: datetime) -> Self:
        return cls.new(now, **{name: text for name, text in _texts(schedule).items() if text})

    def times(self, old: Schedule | None) -> dict[str, Any]:
        """The arguments that say when."""
        if not self.kind:
            raise InvalidArgument("choose cron, an interval, a date or a service")
        given: dict[str, Any] = dict.fromkeys(_KINDS) | {name: self.needed(name) for name in (self.kind, "timezone")}
        given |= {"start": self.start.strip() or None, "end": self.end.strip() or None}
        # In another zone, the same text is another moment.
        is_in_same_zone = old is not None and old.timezone == given["timezone"]
        used = [name for name, value in given.items() if value and (is_in_same_zone or name not in _MOMENTS)]
        return given | self._left_alone(old, *used)

    def rules(self, old: Schedule | None) -> dict[str, Any]:
        given = {
            "variables": variables_of(self.variables, self.types),
            "key": self.key.strip() or None,
            "overlap": self.needed("overlap"),
            "missed": self.needed("missed"),
            "window": self.window.strip() or None,
        }
        return given | self._left_alone(old, *given)

    def upcoming(self, queries: Queries, old: Schedule | None) -> tuple[list[datetime], str]:
        """The next slots if it were saved now, and the name of their zone."""
        now = queries.now()
        timing = validation.timing(now, **self.times(old))
        anchor = validation.local_moment(self.opened_at, "UTC", "opened_at") if self.opened_at else now
        return queries.upcoming_slots(old.name if old else None, timing, anchor), timing.timezone

    def needed(self, name: str) -> str:
        text: str = getattr(self, name).strip()
        if not text:
            raise InvalidArgument(f"the schedule needs {_NEEDED[name]}, and that field is empty")
        return text

    def _left_alone(self, old: Schedule | None, *names: str) -> dict[str, Any]:
        """These keep their stored values, of which a field may not show all."""
        before = _texts(old) if old else {}
        return {
            name: getattr(old, name)
            for name in names
            if old and _as_sent(name, before[name] or "") == _as_sent(name, getattr(self, name))
        }


def _texts(schedule: Schedule) -> dict[str, Any]:
    variables = shown(schedule.variables)
    plain = ("name", "target", "cron", "service", "timezone", "key", "overlap", "missed", "revision")
    return {
        **{name: getattr(schedule, name) for name in plain},
        **{name: _on_the_clock(getattr(schedule, name), schedule.timezone) for name in _MOMENTS},
        "kind": next(kind for kind in _KINDS if getattr(schedule, kind)),
        "every": schedule.every and _interval_text(schedule.every),
        "window": schedule.window and _in_words(schedule.window),
        "variables": schedule.variables and variables.text,
        "types": variables.types,
    }


def _as_sent(name: str, text: str) -> str:
    """A browser drops or rewrites line breaks, and leaves out seconds that are zero."""
    if name in _MOMENTS:
        return f"{text}:00" if text.count(":") == 1 else text
    return text.replace("\r", "").replace("\n", "")


def _interval_text(every: str) -> str:
    step = parse_duration(every)
    return every if step.months else _in_words(step.delta)


def _in_words(span: timedelta) -> str:
    text = length_text(span)
    return f"{span.total_seconds():.15g} seconds" if text.endswith(" s") else text.replace(",", "")


def _on_the_clock(time: datetime | None, zone: str) -> str:
    return f"{time.astimezone(zone_named(zone)):%Y-%m-%dT%H:%M:%S}" if time else ""
