"""Getting many rows, lists and times into statements."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec

Row = tuple[Any, ...]
Arguments = Sequence[Any] | Mapping[str, Any]

MOST_ROWS = 256
MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def micros(moment: datetime) -> int:
    return (moment - _EPOCH) // MICROSECOND


def moment(micros: int) -> datetime:
    return _EPOCH + micros * MICROSECOND


def json_list(items: Iterable[str]) -> str:
    return msgspec.json.encode(list(items)).decode()


def for_rows(db: sqlite3.Connection, sql: str, rows: Sequence[Row]) -> list[Row]:
    """Run a statement whose `{rows}` is a VALUES list.

    `executemany` gives up the GIL at every row, which is very slow beside a busy thread.
    Long lists go in powers of two, so that few statements need preparing.
    """
    results: list[Row] = []
    done = 0
    while left := len(rows) - done:
        size = left if left <= 8 else min(MOST_ROWS, 1 << left.bit_length() - 1)
        arguments = list(chain.from_iterable(rows[done : done + size]))
        results += db.execute(_expand(sql, size, len(rows[0])), arguments).fetchall()
        done += size
    return results


@lru_cache(maxsize=512)
def _expand(sql: str, rows: int, columns: int) -> str:
    row = f"({','.join('?' * columns)})"
    return sql.format(rows=f"VALUES {','.join([row] * rows)}")
