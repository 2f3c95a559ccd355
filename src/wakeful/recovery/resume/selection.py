"""Which instances a resume is about, and which of their failures."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from wakeful.recovery.resume.pasting import MAX_SELECTED
from wakeful.recovery.resume.plan import Item, all_blocks, unpack_items
from wakeful.store.interface import Store
from wakeful.store.queries.incidents import Criteria, Spot

PAGE = 2_000


def everything(store: Store, criteria: Criteria) -> tuple[list[Item], bool]:
    """And whether there is more than one job takes."""
    found: dict[str, list[Spot]] = defaultdict(list)
    after, count = ("", 0), 0
    while page := store.failures.page(criteria, after, PAGE):
        if count >= MAX_SELECTED:
            break
        for owner, spot in page:
            found[owner].append(spot)
        after, count = (spot.instance_id, spot.number), count + len(page)
    return [Item(id, found[id]) for id in sorted(found)], bool(page)


def listed(store: Store, ids: Sequence[str], criteria: Criteria) -> Iterator[Item]:
    why_none = "" if criteria == Criteria() else "none of its incidents matches the filters"
    for start in range(0, len(ids), PAGE):
        page = ids[start : start + PAGE]
        pairs = store.parked_below(page)
        spots = _by_instance(store.failures.among(criteria, {*page, *(member for _, member in pairs)}))
        items = {id: Item(id, list(spots.get(id, ()))) for id in page}
        for id, member in pairs:
            items[id].spots += (spot for spot in spots.get(member, ()) if spot.parks)
        for item in items.values():
            item.why_none = "" if item.spots else why_none
            yield item


def as_in_job(store: Store, job_id: str, criteria: Criteria) -> Iterator[Item]:
    """The elements that had failed then, with those of their present incidents that meet the job's criteria."""
    for block in all_blocks(store.jobs, job_id):
        items = unpack_items(block.items)
        members = {spot.instance_id for item in items for spot in item.spots}
        spots = _by_instance(store.failures.among(criteria, members))
        for item in items:
            shown = {(spot.instance_id, spot.element, spot.parks) for spot in item.spots}
            now = [
                spot
                for member in dict.fromkeys(spot.instance_id for spot in item.spots)
                for spot in spots.get(member, ())
                if (member, spot.element, spot.parks) in shown
            ]
            yield Item(item.id, now, "" if now else item.why_none or "it has no incident that the earlier job showed")


def without_flagged(item: Item) -> Item:
    spots = [spot for spot in item.spots if not spot.needs_person]
    is_left = bool(item.spots and not spots)
    return Item(item.id, spots, "it has been resumed too often, and is left for a person" if is_left else item.why_none)


def _by_instance(spots: Iterable[Spot]) -> dict[str, list[Spot]]:
    found: dict[str, list[Spot]] = defaultdict(list)
    for spot in spots:
        found[spot.instance_id].append(spot)
    return found
