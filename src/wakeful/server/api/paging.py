"""Every list is given a page at a time."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, Self, TypeVar

from pydantic import Field

from wakeful.engine import pages
from wakeful.engine.browsing import LARGEST_PAGE
from wakeful.server.api.schemas import Parameters, View
from wakeful.views import pages as listings

_Item = TypeVar("_Item")


class Paging(Parameters):
    cursor: str | None = None
    """The `next` of the page before. The other parameters must stay as they were."""
    limit: int = Field(default=100, ge=1, le=LARGEST_PAGE)

    @property
    def position(self) -> int:
        """In a list whose cursor counts its items."""
        return int(pages.parts_of(self.cursor, pages.NUMBER, "0")[0])


class Page(View, Generic[_Item]):
    items: list[_Item]
    next: str | None
    """The cursor of the next page, or null after the last. A page may be short, or empty, and still have one."""

    @classmethod
    def showing(cls, page: listings.Page[Any], view: Callable[[Any], _Item]) -> Self:
        return cls(items=[view(each) for each in page.items], next=page.next)


def by_position(items: Sequence[_Item], paging: Paging) -> listings.Page[_Item]:
    """Of a list that is read whole."""
    end = paging.position + paging.limit
    return listings.Page(list(items[paging.position : end]), str(end) if len(items) > end else None)


def by_key(items: Iterable[_Item], paging: Paging, key: Callable[[_Item], str]) -> listings.Page[_Item]:
    """Likewise, but what comes or goes between two pages moves no other item."""
    later = sorted((each for each in items if key(each) > (paging.cursor or "")), key=key)
    return pages.cut(later, paging.limit, key)
