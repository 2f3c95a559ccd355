"""A clock that moves only when told to."""

from datetime import UTC, datetime, timedelta

from wakeful.errors import InvalidArgument


class ManualClock:
    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        """A start with no time zone is taken as UTC."""
        self._now = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)

    def now(self) -> datetime:
        return self._now

    def advance(self, by: timedelta) -> None:
        if by < timedelta(0):
            raise InvalidArgument("a clock does not go backwards")
        self._now += by
