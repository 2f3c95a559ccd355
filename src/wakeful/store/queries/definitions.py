"""Storing definitions and finding versions, in statements that both databases run."""

from collections.abc import Sequence
from datetime import datetime

from wakeful.errors import Finding, ModelError
from wakeful.model.graph import decode_model, is_same_model
from wakeful.store.base.records import NewDefinition, StartEvent, StoredDefinition
from wakeful.store.base.sql import Query, micros, moment

SEEN_BY = """
    SELECT max(version) FROM wakeful_definitions
    WHERE name = ? AND added_in <= (SELECT seen_in FROM wakeful_definitions WHERE name = ? AND version = ?)"""
TAGGED = "SELECT max(version) FROM wakeful_definitions WHERE name = ? AND tag = ?"
MOST_STARTS = 10_000


def add(query: Query, new: Sequence[NewDefinition], now: datetime, force: bool) -> list[StoredDefinition]:
    ((last,),) = query("SELECT coalesce(max(seen_in), 0) FROM wakeful_definitions", ())
    stored = [_add(query, definition, now, force, last + 1) for definition in new]
    for definition in new:
        for kind, name, element in definition.starts:
            events = starts(query, kind, name) if kind == "message" else []
            if len(events) > 1 and definition.name in (each.process for each in events) and not _share(query, events):
                both = " and ".join(repr(each.process) for each in events)
                message = f"the message {name!r} would start {both}, and may start only one"
                raise ModelError([Finding("error", message, definition.file, element=element)])
    return stored


def _share(query: Query, events: list[StartEvent]) -> bool:
    sql = "SELECT model FROM wakeful_definitions WHERE name = ? AND version = ?"
    return all(decode_model(query(sql, (each.process, each.version))[0][0]).shares_messages for each in events)


def _add(query: Query, new: NewDefinition, now: datetime, force: bool, deployment: int) -> StoredDefinition:
    ((latest,),) = query("SELECT coalesce(max(version), 0) FROM wakeful_definitions WHERE name = ?", (new.name,))
    same = """SELECT version, file, deployed_at, model FROM wakeful_definitions
              WHERE name = ? AND digest = ? ORDER BY version DESC LIMIT 1"""
    for version, file, deployed_at, model in () if force else query(same, (new.name, new.digest)):
        if new.kept_version <= version < latest:
            break  # A revert is a new version, so that all that follows the latest follows it too.
        if version == latest and not is_same_model(model, new.model):
            break  # An earlier release has read the same file in another way.
        seen = "UPDATE wakeful_definitions SET seen_in = ? WHERE name = ? AND version = ?"
        query(seen, (deployment, new.name, version))
        return StoredDefinition(new.name, version, file, moment(deployed_at))
    row = (new.name, latest + 1, new.digest, new.file, micros(now), new.model, new.source, new.tag)
    query("INSERT INTO wakeful_definitions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, deployment, deployment))
    query("DELETE FROM wakeful_starts WHERE process = ?", (new.name,))
    for kind, name, element in new.starts:
        query("INSERT INTO wakeful_starts VALUES (?, ?, ?, ?, ?)", (kind, name, new.name, element, latest + 1))
    return StoredDefinition(new.name, latest + 1, new.file, now, added=True)


def starts(query: Query, kind: str, name: str) -> list[StartEvent]:
    sql = "SELECT process, version, element FROM wakeful_starts WHERE kind = ? AND name = ? ORDER BY 1, 3 LIMIT ?"
    return [StartEvent(*row) for row in query(sql, (kind, name, MOST_STARTS))]
