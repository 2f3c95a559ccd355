"""What clients of other engines list and search, each in the order of an index."""

from collections.abc import Collection, Iterator
from datetime import datetime

from msgspec import Struct

from wakeful.core.data.effects import BROADCASTS, STEP_QUEUE
from wakeful.store.base.keyset import walk
from wakeful.store.base.records import StoredIncident, WorkKey
from wakeful.store.base.sql import LISTED, Database, json_list, moment
from wakeful.store.queries import instances

_IDENTITY = "process, version, key, parent_id, root_id"
_INCIDENT = "element, service, parks, tries, opened_at, root_id, revision, cause, needs_person, failure"
_DEPLOYMENT = "(SELECT {0} FROM wakeful_deployment_names WHERE number = added_in) AS deployment_{0}"
_DEFINITION = (
    "file, deployed_at, tag, added_in",
    "version = (SELECT max(version) FROM wakeful_definitions WHERE name = d.name)",
    *map(_DEPLOYMENT.format, ("name", "source")),
)


class Identity(Struct, frozen=True, gc=False):
    """An instance without its state."""

    id: str
    process: str
    version: int
    key: str | None
    parent_id: str | None
    root_id: str


class Version(Struct, frozen=True):
    process: str
    version: int
    file: str
    deployed_at: datetime
    tag: str | None
    deployment: int
    is_latest: bool
    deployment_name: str | None
    deployment_source: str | None


class Catalogue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def identities(self, ids: Collection[str]) -> dict[str, Identity]:
        sql = f"SELECT id, {_IDENTITY} FROM wakeful_instances WHERE id {LISTED}"
        return {row[0]: Identity(*row) for row in self._database.query(sql, (json_list(ids),))}

    def last_called(self, callers: Collection[str], limit: int) -> list[Identity]:
        """Newest first."""
        sql = f"""SELECT id, {_IDENTITY} FROM wakeful_instances WHERE parent_id {LISTED}
                  ORDER BY parent_id DESC, id DESC LIMIT ?"""
        return [Identity(*row) for row in self._database.query(sql, (json_list(callers), limit))]

    def running(
        self,
        *,
        ids: Collection[str] | None = None,
        key: str | None = None,
        parent_id: str | None = None,
        process: str | None = None,
        newest_first: bool = False,
    ) -> Iterator[list[Identity]]:
        """Only the first condition that is given counts, as the one that narrows most."""
        if ids is not None:
            where, arguments = f"id {LISTED} AND ended_at IS NULL", [json_list(ids)]
        elif key is not None:
            where, arguments = "key = ? AND ended_at IS NULL", [key]
        elif parent_id is not None:
            where, arguments = "parent_id = ? AND ended_at IS NULL", [parent_id]
        elif process is not None:
            where, arguments = "process = ? AND status = 'active'", [process]
        else:
            # "status <> 'completed'" is there for the partial index.
            where, arguments = "status <> 'completed' AND status = 'active'", []
        source = f"FROM wakeful_instances WHERE {where}"
        for page in walk(self._database, ("id",), (_IDENTITY,), source, arguments, descending=newest_first):
            yield [Identity(*row) for row in page]

    def incidents(self, instance_id: str | None = None, service: str | None = None) -> Iterator[list[StoredIncident]]:
        given = {column: value for column, value in (("instance_id", instance_id), ("service", service)) if value}
        source, arguments = (
            f"FROM wakeful_incidents WHERE TRUE{''.join(f' AND {each} = ?' for each in given)}",
            [*given.values()],
        )
        for page in walk(self._database, ("instance_id", "number"), (_INCIDENT,), source, arguments):
            yield [instances.incident(row) for row in page]

    def timers(self, instance_id: str | None = None) -> Iterator[list[tuple[int, str, int, str]]]:
        """The due time, instance, number and element of each. The list of all leaves out those that are firing."""
        where = "queue = ? AND fence IS NULL" if instance_id is None else "instance_id = ?"
        source = f"FROM wakeful_work WHERE {where} AND due_at IS NOT NULL AND kind = 'timer'"
        return walk(
            self._database, ("due_at", "instance_id", "number"), ("element",), source, (instance_id or STEP_QUEUE,)
        )

    def listeners(self, message: str, instance_id: str | None, key: str | None) -> Iterator[list[WorkKey]]:
        """The subscriptions to it. `key` may be their own, or the business key of their instance."""
        if instance_id is not None:
            ways = [("instance_id = ? AND '' || name = ?", [instance_id, message])]
        elif key is not None:
            of_key = "instance_id IN (SELECT id FROM wakeful_instances WHERE key = ? AND ended_at IS NULL)"
            ways = [
                ("mailbox = ? AND name = ?", [key, message]),
                (f"{of_key} AND '' || name = ? AND mailbox <> ?", [key, message, key]),
            ]
        else:
            ways = [("name || '' = ?", [message])]
        # The few of a key are to be sorted, not picked out of all others in the order of their index.
        order = ("instance_id" if key is None else "instance_id || ''", "number")
        for where, arguments in ways:
            source = f"FROM wakeful_subscriptions WHERE {where} AND mailbox <> ?"
            yield from walk(self._database, order, (), source, (*arguments, BROADCASTS))

    def versions(self, process: str | None = None, version: int | None = None) -> Iterator[list[Version]]:
        given = {column: value for column, value in (("name", process), ("version", version)) if value is not None}
        source = f"FROM wakeful_definitions AS d WHERE TRUE{''.join(f' AND {column} = ?' for column in given)}"
        for page in walk(self._database, ("name", "version"), _DEFINITION, source, list(given.values())):
            yield [
                Version(name, number, file, moment(time), tag, deployment, bool(is_latest), *called)
                for name, number, file, time, tag, deployment, is_latest, *called in page
            ]

    def name_deployment(self, number: int, name: str | None, source: str | None) -> None:
        sql = "INSERT INTO wakeful_deployment_names VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        self._database.write(sql, (number, name, source))
