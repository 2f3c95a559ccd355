"""A clock that moves only when told to."""

from datetime import UTC, datetime, timedelta

from wakeful.errors import InvalidArgument
from wakeful.text import shown

_LAST_YEAR = 9_000


class ManualClock:
    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        """A start with no time zone is taken as UTC."""
        if not isinstance(start, datetime) or not 1970 <= start.year < _LAST_YEAR:
            raise InvalidArgument(f"a clock starts at a datetime from 1970 to {_LAST_YEAR}, not {shown(start)}")
        self._now = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)

    def now(self) -> datetime:
        return self._now

    def advance(self, by: timedelta) -> None:
        self._now = self.after(by)

    def after(self, span: timedelta) -> datetime:
        """The time that `advance` would lead to."""
        if not isinstance(span, timedelta):
            raise InvalidArgument(f"a clock advances by a timedelta, not by {shown(span)}")
        if span < timedelta(0):
            raise InvalidArgument("a clock does not go backwards")
        if span > datetime(_LAST_YEAR, 1, 1, tzinfo=UTC) - self._now:
            raise InvalidArgument(f"a clock does not go beyond the year {_LAST_YEAR}")
        return self._now + span
