"""What the classes in `queries/` are built on."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

import msgspec
from msgspec import Struct

from wakeful.store.base.sql import Database, Row, json_list, micros, moment

Record = TypeVar("Record", bound=Struct)


class Table:
    """The statements on one table, or on a close group of tables."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def _rows(self, sql: str, *arguments: object) -> list[Row]:
        return self._database.query(sql, arguments)

    def _column(self, sql: str, *arguments: object) -> list[Any]:
        return [value for (value,) in self._database.query(sql, arguments)]

    def _value(self, sql: str, *arguments: object) -> Any:
        """None if there is no row."""
        rows = self._database.query(sql, arguments)
        return rows[0][0] if rows else None

    def _bytes(self, sql: str, *arguments: object) -> bytes | None:
        value: bytes | None = self._value(sql, *arguments)
        return value

    def _all(self, record: type[Record], sql: str, *arguments: object) -> list[Record]:
        return records(record, self._database.query(sql, arguments))

    def _one(self, record: type[Record], sql: str, *arguments: object) -> Record | None:
        return next(iter(self._all(record, sql, *arguments)), None)

    def _write(self, sql: str, *arguments: object) -> list[Row]:
        return self._database.write(sql, arguments)

    def _changes(self, sql: str, *arguments: object) -> int:
        """Writes, and counts the rows that it has changed."""
        return len(self._database.write(f"{sql} RETURNING 1", arguments))


def where(conditions: Mapping[str, object]) -> tuple[str, list[object]]:
    """Joins those conditions whose argument is not None. A tuple is the argument of a `LISTED`."""
    given = {
        sql: json_list(value) if isinstance(value, tuple) else micros(value) if isinstance(value, datetime) else value
        for sql, value in conditions.items()
        if value is not None
    }
    return " AND ".join(given) or "TRUE", list(given.values())


def records(record: type[Record], rows: Sequence[Sequence[Any]]) -> list[Record]:
    """From rows that have its fields in their order. Each column is converted to the type of its field."""
    conversions, found = _conversions(record), []
    for values in map(list, rows):
        for place, convert, is_optional in conversions:
            if not (is_optional and values[place] is None):
                values[place] = convert(values[place])
        found.append(record(*values))
    return found


@cache
def _conversions(record: type[Struct]) -> list[tuple[int, Callable[[Any], object], bool]]:
    found: list[tuple[int, Callable[[Any], object], bool]] = []
    for place, field in enumerate(msgspec.structs.fields(record)):
        kinds = get_args(field.type) if isinstance(field.type, UnionType) else (field.type,)
        kind = get_origin(kinds[0]) or kinds[0]
        if kind is datetime:
            found.append((place, moment, NoneType in kinds))
        elif isinstance(kind, type) and issubclass(kind, bool | Enum):
            found.append((place, kind, NoneType in kinds))
        elif isinstance(kind, type) and issubclass(kind, tuple | frozenset | Struct):
            found.append((place, msgspec.json.Decoder(kinds[0]).decode, NoneType in kinds))
    return found
