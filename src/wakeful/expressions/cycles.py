"""ISO 8601 repeating intervals."""

import re
from datetime import datetime, timedelta

from msgspec import Struct

from wakeful.errors import ExpressionError
from wakeful.expressions.durations import parse_duration
from wakeful.expressions.moments import parse_moment
from wakeful.expressions.quoting import describe, quote

_CYCLE = re.compile(r"R(?P<count>[0-9]{0,9})/(?:(?P<start>[0-9][^/]*)/)?(?P<interval>-?P[^/]*)")
_CRON = re.compile(r"@[a-z]+|[0-9*]\S*(?:\s+\S+){4,6}")


class Cycle(Struct, frozen=True):
    count: int | None
    """How often it fires, which may be never. None is without end."""
    start: datetime | None
    interval: str
    """A positive ISO 8601 duration, for `parse_duration`."""


def parse_cycle(value: object) -> Cycle:
    """Reads `R[count]/[start/]duration`."""
    text = value.strip() if isinstance(value, str) else ""
    if _CRON.fullmatch(text):
        raise ExpressionError(f"{quote(text)}: cron cycles are not supported yet; write one like 'R/PT5M'")
    match = _CYCLE.fullmatch(text)
    if not match:
        raise ExpressionError(f"{describe(value)} is not a cycle such as 'R3/PT10M'")
    interval = parse_duration(match["interval"])
    if interval.months <= 0 and interval.delta <= timedelta(0):
        raise ExpressionError(f"{quote(text)}: the interval of a cycle must be positive")
    count = int(match["count"]) if match["count"] else None
    return Cycle(count, parse_moment(match["start"]) if match["start"] else None, match["interval"])
