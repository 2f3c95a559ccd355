"""Counts that every commit keeps up to date, so that reading them costs the same with any number of instances."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import lru_cache

from wakeful.core.data.state import Status
from wakeful.reserved_names import OWN
from wakeful.store.base.records import CounterDelta
from wakeful.store.base.sql import LISTED, MICROSECOND, Row, Rows, json_list, micros
from wakeful.store.base.table import Table

PERIOD = timedelta(seconds=15)
PERIODS_KEPT = 6_000
"""A day and an hour."""
MAX_COUNTS = 100_000

_NOBODY = ""
_IDLE = (0, 0, 0, 0)


def period_of(time: datetime) -> int:
    return micros(time) // (PERIOD // MICROSECOND)


def add_rows(rows: Rows, deltas: Mapping[CounterDelta, list[str]], now: datetime) -> None:
    """One row for each delta. It counts once for each of its instances whose change is stored."""
    period = period_of(now)
    for delta, ids in deltas.items():
        counts, activity = _effect(delta)
        if counts or activity != _IDLE:
            rows["counter_deltas"].append((_NOBODY, ids, counts, period % PERIODS_KEPT, period, *activity))
        if activity != _IDLE:
            rows["has_activity"] = [(_NOBODY,)]


@lru_cache(4_096)
def _effect(delta: CounterDelta) -> tuple[tuple[Row, ...], tuple[int, ...]]:
    (old, new), process = delta.versions, delta.process
    before, after = {(old, each) for each in delta.left}, {(new, each) for each in delta.reached}
    counts = [
        (process, version, Status.ACTIVE.value, element, 1 if (version, element) in after else -1)
        for version, element in sorted(before ^ after)
    ]
    if delta.end:
        counts.append((process, new, delta.end.value, "", 1))
    activity = (delta.is_start, delta.end is Status.COMPLETED, delta.end is Status.CANCELLED, delta.incidents)
    return tuple(counts), _IDLE if process.startswith(OWN) else tuple(map(int, activity))


class Counters(Table):
    def totals(self) -> list[tuple[str, int, str, int]]:
        """Process, version, status and count."""
        sql = """SELECT process, version, status, CAST(sum(count) AS BIGINT) FROM wakeful_counts WHERE element = ''
                 GROUP BY 1, 2, 3 ORDER BY 1, 2, 3 LIMIT ?"""
        return self._rows(sql, MAX_COUNTS)

    def at_elements(self, process: str, version: int, elements: list[str]) -> dict[str, int]:
        sql = f"""SELECT element, CAST(sum(count) AS BIGINT) FROM wakeful_counts
                  WHERE element {LISTED} AND process = ? AND version = ? GROUP BY 1 HAVING sum(count) > 0"""
        return dict(self._rows(sql, json_list(elements), process, version))

    def activity(self, first: int, last: int, together: int) -> dict[int, Row]:
        """Sums of so many periods each, by how many such sums they lie after the first."""
        sums = ", ".join(f"CAST(sum({each}) AS BIGINT)" for each in ("started", "completed", "cancelled", "failed"))
        sql = f"SELECT (period - ?) / ?, {sums} FROM wakeful_activity WHERE period BETWEEN ? AND ? GROUP BY 1"
        return {row[0]: row[1:] for row in self._rows(sql, first, together, first, last)}
