"""The times for which an instance was held up. A message with the default ttl does not age for it during those."""

from collections.abc import Sequence
from datetime import datetime, timedelta

Delays = Sequence[tuple[datetime, datetime]]
"""From when until when, in order and without overlap."""

DEFAULT_TTL = timedelta(days=1)
MIN_DELAY = timedelta(minutes=1)
MAX_DELAYS = 10


def merge_delays(delays: Delays, more: Delays, now: datetime) -> Delays:
    """Without those that no message can outlast any more, and if there are too many, without the shortest."""
    spans: list[tuple[datetime, datetime]] = []
    for since, until in sorted((*delays, *more)):
        if spans and since <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(until, spans[-1][1])
        else:
            spans.append((since, until))
    oldest = published_after(spans, now)
    useful = sorted((span for span in spans if span[1] > oldest), key=lambda span: span[0] - span[1])
    return sorted(useful[:MAX_DELAYS]) or ()


def published_after(delays: Delays, now: datetime) -> datetime:
    """A message with the default ttl that is younger than this has not expired for the instance."""
    left, reached = DEFAULT_TTL, now
    for since, until in reversed(delays):
        if reached - until >= left:
            break
        left, reached = left - (reached - until), since
    return reached - left
