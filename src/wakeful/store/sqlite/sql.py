"""Getting many rows into one statement."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

from wakeful.store.sql import Query, Row

MOST_ROWS = 256


def for_rows(query: Query, sql: str, rows: Sequence[Row]) -> list[Row]:
    """Run a statement whose `{rows}` is a VALUES list.

    `executemany` gives up the GIL at every row, which is very slow beside a busy thread.
    Long lists go in powers of two, so that few statements need preparing.
    """
    results: list[Row] = []
    done = 0
    while left := len(rows) - done:
        size = left if left <= 8 else min(MOST_ROWS, 1 << left.bit_length() - 1)
        results += query(_expand(sql, size, len(rows[0])), list(chain.from_iterable(rows[done : done + size])))
        done += size
    return results


@lru_cache(maxsize=512)
def _expand(sql: str, rows: int, columns: int) -> str:
    row = f"({','.join('?' * columns)})"
    return sql.format(rows=f"VALUES {','.join([row] * rows)}")
