"""The form of a schedule: its fields from a schedule, and a schedule from its fields."""

from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from wakeful.expressions import parse_duration
from wakeful.schedules import declaring
from wakeful.schedules.record import Missed, Overlap
from wakeful.schedules.timing import TICK
from wakeful.schedules.views import UPCOMING, Schedule
from wakeful.server.console.fields import shown, variables_of
from wakeful.wording import length_text

_KINDS = ("cron", "every", "at", "service")
_MOMENTS = ("at", "start", "end")


class ScheduleForm(BaseModel):
    name: str = ""
    target: str = ""
    kind: Literal["cron", "every", "at", "service"] = "cron"
    cron: str = "0 2 * * *"
    every: str = "15 minutes"
    at: str = ""
    service: str = ""
    timezone: str = "UTC"
    start: str = ""
    end: str = ""
    variables: str = ""
    types: str = ""
    key: str = ""
    overlap: Overlap = "skip"
    missed: Missed = "once"
    window: str = ""

    @classmethod
    def of(cls, schedule: Schedule) -> Self:
        variables = shown(schedule.variables)
        texts = {
            name: getattr(schedule, name)
            for name in ("name", "target", "cron", "service", "timezone", "key", "overlap", "missed")
        }
        texts |= {name: _on_the_clock(getattr(schedule, name), schedule.timezone) for name in _MOMENTS}
        texts |= {
            "kind": next(kind for kind in _KINDS if getattr(schedule, kind)),
            "every": schedule.every and _interval_text(schedule.every),
            "window": schedule.window and _in_words(schedule.window),
            "variables": schedule.variables and variables.text,
            "types": variables.types,
        }
        return cls(**{name: text for name, text in texts.items() if text})

    def times(self, old: Schedule | None) -> dict[str, Any]:
        """The arguments that say when. A moment that was left alone keeps what the field cannot show of it."""
        given: dict[str, Any] = dict.fromkeys(_KINDS) | {self.kind: getattr(self, self.kind).strip()}
        given |= {"timezone": self.timezone, "start": self.start or None, "end": self.end or None}
        for name in _MOMENTS if old and old.timezone == self.timezone else ():
            stored, text = getattr(old, name), given[name]
            if text and _on_the_clock(stored, self.timezone) in (text, f"{text}:00"):
                given[name] = stored
        return given

    def rules(self) -> dict[str, Any]:
        return {
            "variables": variables_of(self.variables, self.types),
            "key": self.key.strip() or None,
            "overlap": self.overlap,
            "missed": self.missed,
            "window": self.window.strip() or None,
        }

    def upcoming(self, old: Schedule | None, now: datetime) -> tuple[list[datetime], str]:
        """The next slots if it were saved now, and the name of their zone."""
        timing = declaring.timing(now, **self.times(old))
        # An interval that stays the same keeps its beat.
        keeps_beat = old is not None and old.every == timing.every and old.start is None
        anchor = old.next_slot if old and keeps_beat and old.next_slot else now.replace(microsecond=0)
        first = timing.after(timing.at - TICK if timing.at else now, anchor)
        return list(islice(timing.slots(first, anchor), UPCOMING)), timing.timezone


def _interval_text(every: str) -> str:
    step = parse_duration(every)
    return every if step.months else _in_words(step.delta)


def _in_words(span: timedelta) -> str:
    text = length_text(span)
    return f"{span.total_seconds():.15g} seconds" if text.endswith(" s") else text.replace(",", "")


def _on_the_clock(time: datetime | None, zone: str) -> str:
    return f"{time.astimezone(ZoneInfo(zone)):%Y-%m-%dT%H:%M:%S}" if time else ""
