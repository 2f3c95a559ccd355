"""Writing the counts. PostgreSQL has the same as a function."""

from collections.abc import Collection

from wakeful.store.base.sql import Query, Row, for_rows

_COUNT = """INSERT INTO wakeful_counts {rows}
            ON CONFLICT (element, process, version, status) DO UPDATE SET count = count + excluded.count"""
_ACTIVITY = """
    INSERT INTO wakeful_activity {rows} ON CONFLICT (place) DO UPDATE SET period = excluded.period,
        started = excluded.started + started * (period = excluded.period),
        completed = excluded.completed + completed * (period = excluded.period),
        cancelled = excluded.cancelled + cancelled * (period = excluded.period),
        failed = excluded.failed + failed * (period = excluded.period)"""


def write(query: Query, shifts: list[Row], losers: Collection[str]) -> None:
    counts: list[Row] = []
    activity: list[Row] = []
    for _, ids, changes, place, period, *events in shifts:
        winners = sum(id not in losers for id in ids) if losers else len(ids)
        counts += changes if winners == 1 else [(*change[:-1], change[-1] * winners) for change in changes]
        if any(events):
            activity.append((place, period, *[each * winners for each in events]))
    for_rows(query, _COUNT, counts)
    for_rows(query, _ACTIVITY, activity)
