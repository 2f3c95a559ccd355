"""Users' values in requests, with `types` beside them as on the bus."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from wakeful.errors import UnstorableValue
from wakeful.json_values import Types, with_types
from wakeful.server.api.schemas import Body
from wakeful.values import MAX_DEPTH

MOST_NAMED = 20

TypesBeside = Annotated[
    Types,
    Field(
        description="The type of each string that stands for another value, by its JSON pointer: `decimal`, `date`, "
        "`datetime`, `duration`, `bytes`, `uuid`, `float` or `integer`.",
    ),
]


class WithVariables(Body):
    variables: dict[str, Any] = Field(default={}, examples=[{"total": 250}])
    types: TypesBeside = {}  # noqa: RUF012 - pydantic copies it

    def values(self) -> Any:
        return restored(self.variables, self.types)

    def named(self) -> str:
        """For the audit log, which has no values."""
        names, more = list(self.variables)[:MOST_NAMED], len(self.variables) - MOST_NAMED
        return f"variables {', '.join(names)}{f' and {more:,} more' if more > 0 else ''}" if names else ""


class Expecting(Body):
    expected: dict[str, Any] = Field(default={}, examples=[{}])
    """Variables as you have read them, with null for one that was not set. If one differs by now, nothing is done."""
    expected_types: TypesBeside = {}  # noqa: RUF012 - pydantic copies it

    def seen(self) -> Any:
        return restored(self.expected, self.expected_types)


def restored(value: Any, types: Types) -> Any:
    """Unlike on the bus, a pointer that leads to no string is refused: its value would be stored as the wrong type."""
    if types and (stray := types.keys() - set(_strings(value, "", 0))):
        raise UnstorableValue(f"types has {min(stray)!r:.200}, and there is no string at that JSON pointer")
    try:
        return with_types(value, types)
    except ValueError as error:
        raise UnstorableValue(str(error)) from None


def _strings(value: object, pointer: str, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield pointer
    elif isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise UnstorableValue(f"a value cannot be stored: it is nested more than {MAX_DEPTH} deep")
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(item, f"{pointer}/{str(place).replace('~', '~0').replace('/', '~1')}", depth + 1)
