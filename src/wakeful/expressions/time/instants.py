"""Points in time."""

import re
from datetime import UTC, date, datetime, time, tzinfo

from wakeful.errors import ExpressionError
from wakeful.expressions.quoting import describe, quote
from wakeful.text import zone_named

_ZONED = re.compile(r"([^\[@]+)(?:\[([^\]]+)\]|@(.+))")
_ZONE_NAME = re.compile(r"[A-Za-z][\w+-]{0,30}(?:/[\w+-]{1,30}){0,2}|[+-]\d\d:[0-5]\d", re.ASCII)


def parse_moment(value: object) -> datetime:
    """Reads a datetime, a date or ISO 8601 text as a moment in UTC. No offset or zone means UTC."""
    try:
        moment = read_datetime(value.strip()) if isinstance(value, str) else value
        if isinstance(moment, datetime):
            return moment.replace(tzinfo=UTC) if moment.utcoffset() is None else moment.astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise _not_a_date(value) from error
    if isinstance(moment, date):
        return datetime.combine(moment, time(), UTC)
    raise _not_a_date(value)


def read_datetime(text: str) -> datetime:
    """ISO 8601, perhaps ending in `[Europe/Berlin]` or `@Europe/Berlin`. An offset beside a zone fixes the moment."""
    zoned = _ZONED.fullmatch(text)
    if not zoned:
        return datetime.fromisoformat(text)
    moment, zone = datetime.fromisoformat(zoned[1]), time_zone(zoned[2] or zoned[3])
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def time_zone(name: str) -> tzinfo:
    problem = f"{quote(name)} is not a time zone such as 'Europe/Berlin'"
    if not _ZONE_NAME.fullmatch(name):
        raise ExpressionError(problem)
    try:
        return zone_named("UTC" if name == "Z" else name)
    except (KeyError, ValueError, OSError) as error:
        raise ExpressionError(problem) from error


def _not_a_date(value: object) -> ExpressionError:
    return ExpressionError(f"{describe(value)} is not a date such as '2030-01-31T09:00:00Z'")
