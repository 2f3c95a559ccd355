"""When the slots of a schedule are."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from msgspec import Struct

from wakeful.errors import ExpressionError
from wakeful.expressions import Duration, parse_duration
from wakeful.expressions.time.cron import parse_cron
from wakeful.expressions.time.cycles import step_after
from wakeful.expressions.time.instants import time_zone

TICK = timedelta(microseconds=1)
_DAY = timedelta(days=1)


class Timing(Struct, frozen=True, omit_defaults=True):
    """It has one of the first four. Field names are the stored format."""

    cron: str | None = None
    every: str | None = None
    at: datetime | None = None
    service: str | None = None
    timezone: str = "UTC"
    start: datetime | None = None
    end: datetime | None = None

    def after(self, moment: datetime, anchor: datetime) -> datetime | None:
        """The next slot, if it can be worked out. An interval counts from `start`, or else from the anchor."""
        moment, slot = self.not_before_start(moment), None
        if self.cron:
            slot = parse_cron(self.cron).after_in(moment, time_zone(self.timezone))
        elif self.every:
            slot = _next_step(parse_duration(self.every), self.start or anchor, moment, time_zone(self.timezone))
        elif self.at and self.at > moment:
            slot = self.at
        return self.unless_over(slot)

    def slots(self, first: datetime | None, anchor: datetime) -> Iterator[datetime]:
        while first:
            yield first
            first = self.after(first, anchor)

    def not_before_start(self, moment: datetime) -> datetime:
        return max(moment, self.start - TICK) if self.start else moment

    def unless_over(self, slot: datetime | None) -> datetime | None:
        return None if slot and self.end and slot > self.end else slot


def _next_step(step: Duration, anchor: datetime, moment: datetime, zone: tzinfo) -> datetime | None:
    """Whole days and months keep their time on the clock."""
    origin = anchor.astimezone(UTC if step.delta % _DAY else zone)
    try:
        return step_after(step, origin, moment).due
    except (ExpressionError, OverflowError):  # Beyond the year 9999.
        return None
