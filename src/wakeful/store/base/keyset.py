"""Reading a long result in the order of an index, a page at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from wakeful.store.base.sql import Database, Query, Row

FIRST_PAGE, MAX_PAGE = 64, 1_024

# With statistics from before a burst of starts, PostgreSQL would sort all rows for every page.
_SWITCH_OFF = "SELECT set_config(name, 'off', true) FROM unnest('{{enable_sort, enable_seqscan, jit{}}}'::text[]) name"


def walk(
    database: Database,
    order: Sequence[str],
    others: Sequence[str],
    source: str,
    arguments: Sequence[Any] = (),
    *,
    descending: bool = False,
) -> Iterator[list[Row]]:
    """`source` has FROM and WHERE. Rows begin with the columns of `order`, which together must be unique."""
    beyond, direction = ("<", " DESC") if descending else (">", "")
    select = f"SELECT {', '.join((*order, *others))} {source}"
    ordered = f"ORDER BY {', '.join(column + direction for column in order)} LIMIT ?"
    onwards = f"AND {order[0]} {beyond}= ? AND ({', '.join(order)}) {beyond} ({', '.join('?' * len(order))})"
    size, last = FIRST_PAGE, tuple[Any, ...]()
    while True:
        sql = f"{select} {onwards if last else ''} {ordered}"
        rows = by_index(database, sql, (*arguments, *last[:1], *last, size))
        if rows:
            yield rows
        if len(rows) < size:
            return
        size, last = min(4 * size, MAX_PAGE), rows[-1][: len(order)]


def by_index(database: Database, sql: str, arguments: Sequence[Any], *, is_shrinking: bool = False) -> list[Row]:
    if database.kind == "sqlite":
        return database.query(sql, arguments)
    with database.reading() as query:
        prefer_indexes(database, query, is_shrinking)
        return query(sql, arguments)


@contextmanager
def reading_by_index(database: Database) -> Iterator[Query]:
    with database.reading() as query:
        prefer_indexes(database, query)
        yield query


def prefer_indexes(database: Database, query: Query, is_shrinking: bool = False) -> None:
    """For the rest of that reading. The statistics of a table that is being emptied are no guide at all."""
    if database.kind == "postgres":
        query(_SWITCH_OFF.format(", enable_bitmapscan" if is_shrinking else ""), ())
