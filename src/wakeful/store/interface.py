"""What the runtime needs of a database. Every method is thread-safe, and raises only StoreError or OutcomeUnknown."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Protocol, TypeGuard

from wakeful.core.data.effects import Message
from wakeful.errors import OutcomeUnknown, StoreError
from wakeful.store.base.records import (
    Change,
    ClaimedWork,
    Conflicts,
    Head,
    HistoryRow,
    Lease,
    NewDefinition,
    Progress,
    Selection,
    Snapshot,
    StartEvent,
    StoredDefinition,
    StoredIncident,
    StoredInput,
    StoredMessage,
    StoredTask,
    Survey,
    TaskSelection,
    Waiter,
    Wanted,
    WorkKey,
)
from wakeful.store.queries.alerts import Alerts
from wakeful.store.queries.audit import Audit
from wakeful.store.queries.breakers import Holds
from wakeful.store.queries.calls import Calls
from wakeful.store.queries.catalogue import Catalogue
from wakeful.store.queries.counters import Counts
from wakeful.store.queries.early_answers import EarlyAnswer, EarlyAnswers
from wakeful.store.queries.expired_messages import ExpiredMessages
from wakeful.store.queries.external_tasks import ExternalCalls
from wakeful.store.queries.incidents import Failures
from wakeful.store.queries.instance_search import Browsing
from wakeful.store.queries.internal_queues import Bus
from wakeful.store.queries.metrics import Gauges
from wakeful.store.queries.repairs import Repairs
from wakeful.store.queries.resumes import Jobs
from wakeful.store.queries.retention import Purge
from wakeful.store.queries.schedules import Schedules
from wakeful.store.queries.users import Access
from wakeful.store.queries.watchdog import Watch
from wakeful.store.queries.workers import Workers


class DataRefused(StoreError):
    """The database is well, but will not take this data."""


def is_outage(error: object) -> TypeGuard[StoreError | OutcomeUnknown]:
    """The database is to blame, so the same work may succeed later."""
    return isinstance(error, StoreError | OutcomeUnknown) and not isinstance(error, DataRefused)


class Directory(Protocol):
    """Who listens for what."""

    def subscribers(self, mailbox: str, name: str, limit: int) -> list[WorkKey]: ...

    def first_subscribers(self, mailbox: str, name: str) -> list[Waiter]:
        """The oldest of each version of each process, oldest first."""

    def starts(self, kind: str, name: str) -> list[StartEvent]: ...


class Transaction(Directory, Protocol):
    """A caller's own. It sees what the caller has written, and neither commits nor locks an instance."""

    def heads(self, ids: Collection[str]) -> list[Head]: ...

    def receipts(self, keys: Collection[str]) -> dict[str, str]: ...

    def add_instances(self, changes: Sequence[Change]) -> Conflicts: ...

    def add_input(self, instance_id: str, now: datetime, data: bytes, receipt: str | None, may_listen: bool) -> None:
        """Does nothing if the receipt is taken. With `may_listen`, later signals follow it to its instance."""

    def add_early_answer(self, answer: EarlyAnswer, now: datetime) -> bool:
        """False if one is kept for that reference already."""

    def add_message(self, message: Message, receipt: str | None) -> int | None:
        """To be routed after the commit. Gives its id, or does nothing if the receipt is taken."""


class Store(Directory, Protocol):
    """Times that a model sees are passed in. Leases go by the store's own real clock."""

    workers: Workers
    jobs: Jobs
    failures: Failures
    gauges: Gauges
    holds: Holds
    calls: Calls
    early_answers: EarlyAnswers
    watch: Watch
    alerts: Alerts
    purge: Purge
    expired_messages: ExpiredMessages
    repairs: Repairs
    schedules: Schedules
    external: ExternalCalls
    catalogue: Catalogue
    access: Access
    audit: Audit
    browsing: Browsing
    counts: Counts
    bus: Bus

    def real_now(self) -> int:
        """By that clock, in microseconds."""

    def close(self) -> None:
        """Let go of the database. The next call opens it again."""

    def schema_version(self) -> int:
        """Opens the database, and so migrates it if the settings allow."""

    def join(self, connection: object) -> AbstractContextManager[Transaction]: ...

    def notifying(self, wake: Callable[[], None]) -> AbstractContextManager[object]:
        """Call `wake` when another program has left work, if the database can tell."""

    def add_definitions(self, new: Sequence[NewDefinition], now: datetime, force: bool) -> list[StoredDefinition]:
        """All or none. Unless forced, the digest of the latest version, or of one below `kept_version`, adds none.

        Raises ModelError if a message would start two processes.
        """

    def latest_version(self, process: str) -> int | None: ...

    def version_seen_by(self, process: str, caller: str, caller_version: int) -> int | None:
        """The one that was the latest when that version of the caller was last deployed."""

    def tagged_version(self, process: str, tag: str) -> int | None: ...

    def model(self, process: str, version: int) -> bytes | None: ...

    def commit(self, changes: Sequence[Change], lease: Lease | None) -> Conflicts:
        """Store, in one synced transaction, each change whose guards hold."""

    def heads(self, ids: Collection[str]) -> list[Head]: ...

    def inputs(self, ids: Collection[str], limit: int) -> list[StoredInput]:
        """Those of each instance oldest first."""

    def part(self, instance_id: str, digest: str) -> bytes | None: ...

    def part_at(self, instance_id: str, name: str) -> tuple[int, bytes | None]:
        """With the instance's revision at that moment."""

    def unrouted(self, mailbox: str) -> tuple[Message, int] | None:
        """The oldest, and the id of the newest."""

    def pending(self, mailbox: str, up_to: int, limit: int) -> list[Message]:
        """Those that are still to be routed, oldest first."""

    def buffered(self, mailbox: str, after: Mapping[str, int], now: datetime, sharer: str) -> Message | None:
        """The oldest that has not expired, has one of those names, and lies after the id given for its name.

        For a `sharer`, the shared ones that this process has not got count too.
        """

    def listeners(self, instance_id: str, mailbox: str, name: str) -> list[int]:
        """The numbers of up to two of its subscriptions."""

    def audience(self, name: str, limit: int) -> list[str]:
        """The instances that listen for that BPMN signal, or that may once they have applied their stored inputs."""

    def messages(self, name: str | None, mailbox: str | None, after: int, limit: int) -> list[StoredMessage]: ...

    def tasks(self, selection: TaskSelection, after: WorkKey, limit: int) -> list[StoredTask]: ...

    def parked_below(self, ids: Collection[str]) -> list[tuple[str, str]]:
        """Pairs of one of these and an instance with a parked token that it called, or that is further down."""

    def receipts(self, keys: Collection[str]) -> dict[str, str]: ...

    def reference(self, service: str, reference: str) -> str | None: ...

    def incidents(self, ids: Collection[str]) -> list[StoredIncident]: ...

    def survey(self, queues: Collection[str], wanted: Wanted) -> Survey:
        """Writes nothing, so that an idle worker costs no commit."""

    def next_due(self, queues: Collection[str], after: datetime) -> datetime | None:
        """When the first free work in these queues falls due, after that time."""

    def claim(
        self, limits: Mapping[str, int], wanted: Wanted, lease: Lease, suspects: bool = False
    ) -> list[ClaimedWork]:
        """Lease up to so many from each queue, longest due first."""

    def renew(self, held: Mapping[WorkKey, int], duration: timedelta) -> set[WorkKey]:
        """Extend the leases with these fences, and give the work that is no longer held."""

    def hand_back(self, held: Mapping[WorkKey, int]) -> None:
        """End the leases with these fences, counting neither a try nor a crash."""

    def expire_leases(self, limit: int) -> None:
        """Free work whose lease has run out, counting a crash for each that runs a user's code."""

    def progress(self, ids: Collection[str]) -> dict[str, list[Progress]]:
        """The work and the incidents of each."""

    def snapshot(self, id: str) -> Snapshot | None: ...

    def snapshots(self, selection: Selection, after: str, limit: int) -> list[Snapshot]:
        """In order of id."""

    def count(self, selection: Selection) -> int: ...

    def history(self, instance_id: str, after: int, limit: int) -> list[HistoryRow]: ...
