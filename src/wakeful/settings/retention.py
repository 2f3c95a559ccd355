"""How long what is finished is kept."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Final, Literal

from pydantic import BaseModel, ConfigDict, PlainValidator

from wakeful.errors import ExpressionError
from wakeful.expressions.time.durations import Duration, add_months, parse_duration
from wakeful.settings.spans import PositiveSpan

FOREVER: Final = "forever"

_SOME_DAY = datetime(2000, 1, 1, tzinfo=UTC)
_LONGEST = timedelta(days=366 * 200)
_SHORTEST_SETTING = timedelta(hours=1)


def read_period(value: object) -> Duration:
    """A bare number is refused: 30 that was meant as days would delete after 30 seconds."""
    try:
        period = parse_duration(value)
        length = _SOME_DAY - period_before(_SOME_DAY, period)
    except (ExpressionError, OverflowError, ValueError):
        period = None
    if period is None or period.business or not timedelta(0) <= length <= _LONGEST:
        raise ValueError(f"give a period of up to 200 years, such as '30 days' or 'P10Y', not {value!r:.80}")
    return period


def period_before(now: datetime, period: Duration) -> datetime:
    """Months and years are those of the calendar."""
    return add_months(now - period.delta, -period.months)


def _setting(value: object) -> Duration | Literal["forever"]:
    if value == FOREVER:
        return FOREVER
    period = read_period(value)
    if not period.months and period.delta < _SHORTEST_SETTING:
        raise ValueError(f"a period must be at least an hour, and {value!r:.80} is less")
    return period


Period = Annotated[Duration | Literal["forever"], PlainValidator(_setting)]


class RetentionSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True)

    default: Period = FOREVER
    """Counted from an instance's end."""
    processes: dict[str, Period] = {}
    """By the name of the process, in place of the default."""
    message_keys: Period | None = None
    """For the idempotency keys that belong to no instance. If not set, the default."""
    every: PositiveSpan = timedelta(minutes=10)
    """How often a worker purges."""

    @property
    def has_a_period(self) -> bool:
        return any(isinstance(each, Duration) for each in (self.default, self.message_keys, *self.processes.values()))
