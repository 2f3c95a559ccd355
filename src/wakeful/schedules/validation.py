"""Checks what is said of a schedule, so that its scheduler gets nothing that it cannot use."""

from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, Literal, get_args
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from wakeful.arguments import optional_text
from wakeful.errors import ExpressionError, InvalidArgument
from wakeful.expressions import Duration, as_text, parse_duration
from wakeful.expressions.time.cron import is_cron, parse_cron
from wakeful.expressions.time.instants import read_datetime, time_zone
from wakeful.reserved_names import is_users
from wakeful.schedules.record import ScheduleRequest, Timing
from wakeful.text import shown
from wakeful.values import check_name

MIN_INTERVAL = timedelta(milliseconds=100)
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)

Bound = Literal["start", "end"]
BOUNDS: tuple[Bound, ...] = get_args(Bound)
Moment = datetime | date | str
"""With no offset, it is in the schedule's zone."""
Interval = timedelta | float | str
"""Also seconds, ISO 8601 such as `P1M`, or words such as `10 minutes`."""


def schedule_name(name: object) -> str:
    return check_name(name, "a schedule's name")


def with_terms(request: ScheduleRequest, timing: Timing, if_revision: object, anchor: object) -> ScheduleRequest:
    moment = None if anchor is None else local_moment(anchor, timing.timezone, "anchor")
    return replace(request, if_revision=optional_text(if_revision, "if_revision"), anchor=moment)


def timing(
    now: datetime,
    *,
    cron: object,
    every: object,
    at: object,
    service: object,
    timezone: object,
    start: object,
    end: object,
) -> Timing:
    kinds = {"cron": cron, "every": every, "at": at, "service": service}
    given = [name for name, value in kinds.items() if value is not None]
    if len(given) != 1:
        instead = f", not {' and '.join(given)}" if given else ""
        raise InvalidArgument(f"give one of cron, every, at and service{instead}")
    zone = _zone_name(timezone)
    single, first, last = (
        None if value is None else local_moment(value, zone, name)
        for name, value in (("at", at), ("start", start), ("end", end))
    )
    result = Timing(
        None if cron is None else _cron(cron, now),
        None if every is None else interval_text(_interval(every)),
        single,
        None if service is None else _service(service),
        zone,
        first,
        last,
    )
    if first and last and last < first:
        raise InvalidArgument(f"end ({last}) lies before start ({first})")
    if single and not (first or single) <= single <= (last or single):
        raise InvalidArgument(f"at ({single}) lies outside start and end")
    return result


def changed_timing(
    now: datetime, old: Timing, kinds: Mapping[str, object], bounds: Mapping[str, object], clear: object
) -> Timing:
    """What is None stays as it was, unless `clear` names it. A new `at` keeps no `start` or `end`."""
    dropped = [clear] if isinstance(clear, str) or not isinstance(clear, Collection) else list(clear)
    for name in dropped:
        if name not in BOUNDS:
            raise InvalidArgument(f"clear takes 'start' and 'end', not {shown(name)}")
        if bounds[name] is not None:
            raise InvalidArgument(f"give {name} or clear it, not both")
    if kinds["at"] is not None:
        dropped = list(BOUNDS)
    if all(value is None for value in kinds.values()):
        kinds = {kind: getattr(old, kind) for kind in kinds}
    kept = {name: getattr(old, name) for name, value in bounds.items() if value is None and name not in dropped}
    return timing(now, **{**kinds, **bounds, **kept})


def local_moment(value: object, zone: str, what: str) -> datetime:
    try:
        moment = read_datetime(value.strip()) if isinstance(value, str) else value
        if isinstance(moment, date) and not isinstance(moment, datetime):
            moment = datetime.combine(moment, time())
        if isinstance(moment, datetime):
            moment = (moment if moment.tzinfo else moment.replace(tzinfo=time_zone(zone))).astimezone(UTC)
    except (ValueError, OverflowError, ExpressionError):
        moment = None
    if not (isinstance(moment, datetime) and _EARLIEST <= moment <= _LATEST):
        raise InvalidArgument(f"{what} must be a date from 1970 on, such as '2030-01-31T09:00', not {shown(value)}")
    return moment


def window(value: object) -> timedelta | None:
    length = None if value is None else _duration(value, "window")
    if length and (length.months or not timedelta(0) < length.delta <= timedelta(days=3_650)):
        raise InvalidArgument(f"window must be more than zero and up to ten years, in days or less, not {shown(value)}")
    return length.delta if length else None


def policy(value: object, kind: object, what: str) -> Any:
    if value not in get_args(kind):
        raise InvalidArgument(f"{what} must be one of {', '.join(map(repr, get_args(kind)))}, not {shown(value)}")
    return value


def interval_text(step: Duration) -> str:
    """One spelling, so that declaring it in other words changes nothing."""
    rest = as_text(step.delta).removeprefix("P") if step.delta else ""
    return f"P{step.months}M{rest}" if step.months else f"P{rest}"


def _service(value: object) -> str:
    """The engine's own would take the schedule's variables as a command, such as to deploy."""
    name = check_name(value, "a service's name")
    if not is_users(name):
        raise InvalidArgument(f"{name!r} is one of the engine's own services, and gives no dates")
    return name


def _zone_name(value: object) -> str:
    name = value.key if isinstance(value, ZoneInfo) else "UTC" if value is UTC else value
    if not isinstance(name, str):
        kind = "a fixed offset" if isinstance(value, tzinfo) else shown(value)
        raise InvalidArgument(f"timezone must be a name such as 'Europe/Berlin', not {kind}")
    try:
        return str(time_zone(name.strip()))
    except ExpressionError as error:
        raise InvalidArgument(str(error)) from None


def _cron(value: object, now: datetime) -> str:
    if not (isinstance(value, str) and is_cron(value)):
        raise InvalidArgument(
            f"{shown(value)} is not a cron expression, which has five fields such as '30 2 * * MON-FRI', "
            "or six or seven that begin with the second"
        )
    text = " ".join(value.split())
    try:
        cron = parse_cron(text)
    except ExpressionError as error:
        raise InvalidArgument(str(error)) from None
    if cron.after(_EARLIEST if cron.years else now) is None:
        raise InvalidArgument(f"the cron expression {text!r:.80} matches no date")
    return text


def _duration(value: object, what: str) -> Duration:
    try:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        length = parse_duration(timedelta(seconds=value) if is_number else value)  # type: ignore[arg-type]
    except (ExpressionError, OverflowError, ValueError) as error:
        raise InvalidArgument(f"{what}: {error}") from None
    if length.business:
        raise InvalidArgument(f"{what} cannot be in business time; use cron, or a service that gives the next date")
    return length


def _interval(value: object) -> Duration:
    step = _duration(value, "every")
    if step.months < 0 or step.delta < (timedelta(0) if step.months else MIN_INTERVAL):
        raise InvalidArgument(f"every must be at least {MIN_INTERVAL.total_seconds()} s, not {shown(value)}")
    return step
