"""The query of a list, which is given a page at a time."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from pydantic import Field

from wakeful import Page
from wakeful.server.api.schemas import Parameters
from wakeful.views.pages import MAX_PAGE_SIZE, NUMBER, cut, parts_of

_Item = TypeVar("_Item")


class Paging(Parameters):
    cursor: str | None = None
    """The `next` of the page before. The other parameters must stay as they were."""
    limit: int = Field(default=100, ge=1, le=MAX_PAGE_SIZE)

    @property
    def position(self) -> int:
        """In a list whose cursor counts its items."""
        return int(parts_of(self.cursor, NUMBER, "0")[0])


def by_position(items: Sequence[_Item], paging: Paging) -> Page[_Item]:
    """Of a list that is read whole."""
    end = paging.position + paging.limit
    return Page(list(items[paging.position : end]), str(end) if len(items) > end else None)


def by_key(items: Iterable[_Item], paging: Paging, key: Callable[[_Item], str]) -> Page[_Item]:
    """Likewise, but what comes or goes between two pages moves no other item."""
    later = sorted((each for each in items if key(each) > (paging.cursor or "")), key=key)
    return cut(later, paging.limit, key)
