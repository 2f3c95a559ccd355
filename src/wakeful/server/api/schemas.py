"""What requests are made of."""

from typing import Annotated, TypeVar

from fastapi import Header, Path, Query
from pydantic import BaseModel, ConfigDict, Field

from wakeful.runtime.base.arguments import LONGEST_SPAN
from wakeful.values import MAX_NAME

_T = TypeVar("_T")


class Body(BaseModel):
    # Strict, so that `"simulate": "no"` is refused and not guessed at.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, use_attribute_docstrings=True)


class Parameters(BaseModel):
    """Of a query. A route takes them as its argument `query`, and any others are refused."""

    model_config = ConfigDict(use_attribute_docstrings=True)


InQuery = Annotated[_T, Query()]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
Key = Name | int
Version = Annotated[int, Field(ge=1, lt=2**31)]
Span = Annotated[float, Field(ge=0, le=LONGEST_SPAN.total_seconds())]

NameInPath = Annotated[str, Path(description="Percent-encoded. It may have slashes.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=MAX_NAME,
        description="A repeat with the same key does nothing, and gives the first result.",
    ),
]
