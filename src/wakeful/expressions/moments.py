"""Points in time."""

from datetime import UTC, date, datetime, time

from wakeful.errors import ExpressionError
from wakeful.expressions.quoting import describe


def parse_moment(value: object) -> datetime:
    """Reads a datetime, a date or ISO 8601 text as a moment in UTC. No offset means UTC."""
    try:
        moment = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        if isinstance(moment, datetime):
            return moment.replace(tzinfo=UTC) if moment.utcoffset() is None else moment.astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise _not_a_date(value) from error
    if isinstance(moment, date):
        return datetime.combine(moment, time(), UTC)
    raise _not_a_date(value)


def _not_a_date(value: object) -> ExpressionError:
    return ExpressionError(f"{describe(value)} is not a date such as '2030-01-31T09:00:00Z'")
