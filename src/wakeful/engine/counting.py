"""The Engine's figures, and the diagrams that show them."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from wakeful.core.data.state import Status
from wakeful.engine import queries
from wakeful.engine.browsing import Browsing
from wakeful.errors import InvalidArgument
from wakeful.model import Fork, Scope
from wakeful.runtime.base.arguments import Span, optional_function, seconds
from wakeful.store.base.sql import MICROSECOND, moment
from wakeful.store.queries.counters import PERIOD, period_of
from wakeful.views.instances import head_of
from wakeful.views.pages import Activity, Statistics, summary

LONGEST_PATH = 50_000
"""So many of an instance's last steps are drawn."""

Linker = Callable[[str, bool], str]
"""From an element, and whether its failures or its waits are meant, to an address."""


class Counting(Browsing):
    def statistics(self) -> list[Statistics]:
        """For each version that has had an instance. One from a caller's transaction counts from its first step."""
        found: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        for process, version, status, count in self._environment.store.counts.totals():
            found[process, version][status] = count
        return [
            Statistics(*version, each[Status.ACTIVE], each[Status.COMPLETED], each[Status.CANCELLED])
            for version, each in found.items()
        ]

    def activity(self, span: Span = timedelta(hours=1), every: Span = timedelta(minutes=1)) -> list[Activity]:
        """Up to now, oldest first, for at most a day. `every` is a multiple of 15 seconds."""
        length, step = (timedelta(seconds=seconds(each, what)) for each, what in ((span, "span"), (every, "every")))
        if step % PERIOD or not PERIOD <= step <= length <= timedelta(days=1):
            raise InvalidArgument(f"span must be at most a day, and every a multiple of {PERIOD.seconds} s within it")
        count, together, last = length // step, step // PERIOD, period_of(self._environment.now())
        first = (last // together - count + 1) * together
        sums = self._environment.store.counts.activity(first, last, together)
        begin = moment(first * (PERIOD // MICROSECOND))
        return [Activity(begin + n * step, *sums.get(n, (0, 0, 0, 0))) for n in range(count)]

    def diagram(self, process: str, version: int | None = None, *, link: Linker | None = None) -> str:
        """As SVG, with how many instances wait or have failed at each element."""
        from wakeful.diagrams import Mark, draw

        optional_function(link, "link")
        found, store = self.definition(process, version), self._environment.store
        model = self._environment.definitions.graph(found.name, found.version).model
        # The token of a scope or a fork only waits for those inside, which are counted where they are.
        leaves = [node.id for node in model.nodes if not isinstance(node.behaviour, Scope | Fork)]
        present = store.counts.at_elements(found.name, found.version, leaves)
        failed = {row[2]: row[3] for row in store.browsing.failures() if row[:2] == (found.name, found.version)}
        marks = {
            element: Mark(
                max(0, present.get(element, 0) - failed.get(element, 0)),
                failed.get(element, 0),
                link(element, False) if link else None,
                link(element, True) if link else None,
            )
            for element in present.keys() | failed.keys()
        }
        return draw(model, self.definition_source(found.name, found.version), marks)

    def instance_diagram(self, id: str) -> str:
        """As SVG, with its path, what was skipped or cancelled on it, and where it waits or has failed."""
        from wakeful.diagrams import Mark, draw
        from wakeful.diagrams.trail import retrace

        instance = queries.instance(self._environment, id)
        waiting = Counter(wait.element for wait in instance.waits)
        failed = Counter(incident.element or "" for incident in instance.incidents)
        marks = {element: Mark((waiting - failed)[element], failed[element]) for element in waiting | failed}
        head, graphs = head_of(instance), partial(self._environment.definitions.graph, instance.process)
        steps = queries.steps(self._environment, head.id, max(0, head.revision - LONGEST_PATH))
        entries = [entry for step in steps if step.revision <= head.revision for entry in step.entries]
        model = graphs(head.version).model
        trail = retrace(model, entries, summary(head, False).elements, lambda version: graphs(version).model)
        return draw(model, self.definition_source(instance.process, instance.version), marks, trail)
