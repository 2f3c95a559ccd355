"""What an external worker asks for. A topic is the name of a service."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from wakeful.camunda.variable_reader import VariableFilters, passing
from wakeful.store.queries.instances import Identity
from wakeful.store.store import Store


@dataclass(frozen=True, slots=True)
class Topic:
    """What an external worker asks for. Its name is that of a service."""

    name: str
    lock_for: timedelta
    variables: Collection[str] | None = None
    """The names of those to be sent. None is all."""
    only_local: bool = False
    business_key: str | None = None
    accepts: Callable[[Identity], bool] | None = None
    tests: VariableFilters = field(default_factory=dict)
    """An instance must pass one of them."""

    @property
    def has_filters(self) -> bool:
        return bool(self.business_key is not None or self.accepts or self.tests)

    def candidates(self, store: Store, now: datetime, newest_first: bool) -> Iterator[tuple[int, str, int]]:
        """The due time, instance and number of each free call that fits. Those that do not are read past."""
        for page in store.external_tasks.free(
            self.name, now, business_key=self.business_key, newest_first=newest_first
        ):
            ids = {id for _, id, _ in page}
            if self.accepts:
                ids = {id for id, identity in store.instances.identities(ids).items() if self.accepts(identity)}
            ids = passing(store, ids, *({name: test} for name, test in self.tests.items()))
            yield from (row for row in page if row[1] in ids)
