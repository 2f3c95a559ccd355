"""The Engine's pages: of definitions, instances, incidents and history. Each costs the same however much is stored."""

from typing import Unpack

from wakeful.core.data.tokens import wait_id
from wakeful.engine import pages, queries
from wakeful.engine.base import EngineBase
from wakeful.errors import InvalidArgument, UnknownProcess
from wakeful.recovery.filters import LAST_VERSION, Filters, criteria
from wakeful.reserved_names import OWN
from wakeful.runtime.base import arguments
from wakeful.store.queries.instance_search import NEWEST, RUNNING, StoredVersion
from wakeful.values import as_key, check_name
from wakeful.views.instances import Definition, HistoryEvent, Incident, view_incident
from wakeful.views.pages import InstanceSummary, Page, summary

USUAL_PAGE, LARGEST_PAGE = 50, 1_000
MOST_EXAMINED = 1_000
"""A search by what no index holds looks at so many instances, and then gives a cursor."""


class Browsing(EngineBase):
    def definitions(
        self, process: str | None = None, *, cursor: str | None = None, limit: int = USUAL_PAGE
    ) -> Page[Definition]:
        """The latest version of each process, by name; or the versions of one, newest first."""
        browsing, limit = self._environment.store.browsing, _limit(limit)
        if process is None:
            page = pages.cut(
                browsing.latest_versions(as_key(cursor, "cursor") or "", limit + 1), limit, lambda each: each.name
            )
        else:
            found = browsing.versions(check_name(process, "a process's name"), _number(cursor), limit + 1)
            page = pages.cut(found, limit, lambda each: each.version)
        return Page([self._view_version(each) for each in page.items], page.next)

    def definition(self, process: str, version: int | None = None) -> Definition:
        """By default the latest version."""
        name = check_name(process, "a process's name")
        newest = (
            LAST_VERSION - 1
            if version is None
            else min(arguments.whole_number(version, "version", 1), LAST_VERSION - 1)
        )
        for found in self._environment.store.browsing.versions(name, newest + 1, 1):
            if version in (None, found.version):
                return self._view_version(found)
            raise UnknownProcess(f"{name!r} has no version {version}; its latest is {found.version}")
        raise UnknownProcess(f"no process named {name!r} is deployed")

    def definition_source(self, process: str, version: int | None = None) -> bytes:
        """The XML as it was deployed. A process that was built in Python has none."""
        found = self.definition(process, version)
        return self._environment.store.browsing.source(found.name, found.version) or b""

    def search(
        self,
        process: str | None = None,
        status: str | None = None,
        key: object = None,
        *,
        version: int | None = None,
        element: str | None = None,
        parent: str | None = None,
        cursor: str | None = None,
        limit: int = USUAL_PAGE,
    ) -> Page[InstanceSummary]:
        """Instances, newest first. `status` may also be `running`, which is active or suspended.

        The runs of schedulers are left out, unless `process` names theirs.
        """
        version = None if version is None else arguments.whole_number(version, "version", 1)
        is_live = status == RUNNING or bool(element and not status)
        wanted, limit = queries.selection(process, None if is_live else status, key), _limit(limit)
        parent, element = parent and arguments.instance_id(parent), as_key(element, "element")
        browsing, before = self._environment.store.browsing, as_key(cursor, "cursor") or NEWEST
        names = [process] if process else [each for each in browsing.processes() if not each.startswith(OWN)]
        is_among = set(names).__contains__

        def matches(each: InstanceSummary) -> bool:
            given = ((wanted.status, each.status), (wanted.key, each.key), (version, each.version))
            is_there = (element is None or element in each.elements) and not (is_live and each.ended_at)
            return is_there and is_among(each.process) and all(asked in (None, has) for asked, has in given)

        found: list[InstanceSummary] = []
        size, examined = limit + 1, 0
        while examined < MOST_EXAMINED:
            if parent or wanted.key:
                ids = browsing.newest_with("parent_id" if parent else "key", parent or wanted.key or "", before, size)
            else:
                ids = browsing.newest(names, RUNNING if is_live else wanted.status, before, size)
            heads, suspended = browsing.standing(ids)
            summaries = (summary(head, head.id in suspended) for head in heads)
            found += sorted(filter(matches, summaries), key=lambda each: each.id, reverse=True)
            if len(found) > limit or len(ids) < size:
                return pages.cut(found, limit, lambda each: each.id)
            before, examined, size = ids[-1], examined + size, max(size, MOST_EXAMINED // 4)
        return Page(found, before)

    def incidents(
        self, *, cursor: str | None = None, limit: int = USUAL_PAGE, **filters: Unpack[Filters]
    ) -> Page[Incident]:
        """Open incidents, those of the oldest instance first. The filters are those of `resume`."""
        store, limit = self._environment.store, _limit(limit)
        id, number = pages.parts_of(cursor, arguments.INCIDENT_ID_FORM, "", "0")
        found = store.failures.page(criteria(self._environment, filters), (id, int(number)), limit + 1)
        page = pages.cut([(spot.instance_id, spot.number) for _, spot in found], limit, lambda key: wait_id(*key))
        return Page([view_incident(each) for each in store.failures.at(page.items)], page.next)

    def timeline(self, id: str, *, cursor: str | None = None, limit: int = USUAL_PAGE) -> Page[HistoryEvent]:
        """The events of an instance's last `limit` steps, oldest first. The next page has the steps before those."""
        store, id = self._environment.store, arguments.instance_id(id)
        heads = store.heads([id])
        if not heads:
            raise arguments.unknown_instance(id)
        last = min(heads[0].revision, _number(cursor) - 1)
        earlier = max(0, last - _limit(limit))
        rows = [row for row in store.history(id, earlier, limit) if row.revision <= last]
        return Page(list(queries.events_of(rows)), str(earlier + 1) if earlier else None)

    def _view_version(self, stored: StoredVersion) -> Definition:
        title = self._environment.definitions.graph_or_blank(stored.name, stored.version).model.title
        return Definition(stored.name, stored.version, stored.file, stored.deployed_at, False, (), title, stored.tag)


def _limit(limit: int) -> int:
    if arguments.whole_number(limit, "limit", 1) > LARGEST_PAGE:
        raise InvalidArgument(f"limit must be at most {LARGEST_PAGE:,}")
    return limit


def _number(cursor: str | None) -> int:
    return int(pages.parts_of(cursor, "([0-9]{1,9})", str(LAST_VERSION))[0])
