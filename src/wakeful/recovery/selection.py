"""Which instances a resume is about."""

import re
from collections.abc import Iterable

from wakeful.errors import InvalidArgument, UnknownJob
from wakeful.store.interface import Store
from wakeful.values import check_name

PAGE = 5_000
MOST_SELECTED = 1_000_000


def select(store: Store, ids: str | Iterable[str] | None, job: str | None) -> list[str]:
    """Only giving no ids at all means every instance with an incident."""
    if job is not None and ids is not None:
        raise InvalidArgument("give ids or a job, not both")
    if ids is not None:
        return _parse(ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids])
    selected: list[str] = []
    while len(selected) < MOST_SELECTED:
        if job is None:
            page = store.troubled(selected[-1] if selected else "", PAGE)
        else:
            raise UnknownJob(f"there is no job {job!r}")
        selected += page
        if len(page) < PAGE:
            break
    return selected


def _parse(texts: Iterable[str]) -> list[str]:
    selected: dict[str, None] = {}
    for text in texts:
        if not isinstance(text, str):
            raise InvalidArgument(f"an id is text, not {type(text).__name__}")
        selected |= {check_name(word, "an id"): None for word in re.findall(r"[^\s,;]+", text.lower())}
        if len(selected) > MOST_SELECTED:
            raise InvalidArgument(f"one resume takes at most {MOST_SELECTED:,} ids")
    return list(selected)
