"""Reading instances, in statements that both databases run."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec

from wakeful.core.data.effects import HistoryEntry, WorkKind
from wakeful.core.data.state import UNDECODABLE, Status
from wakeful.errors import UnreadableState
from wakeful.failure import Failure
from wakeful.store.base.records import ClaimedWork, Head, HistoryRow, Progress, Snapshot, StoredIncident, Survey
from wakeful.store.base.sql import LISTED, Query, Row, json_list, moment

HEAD_AND_WHETHER_MORE = """
    SELECT i.*, EXISTS (SELECT 1 FROM wakeful_incidents WHERE instance_id = i.id)
        OR EXISTS (SELECT 1 FROM wakeful_parts WHERE instance_id = i.id)
        OR EXISTS (SELECT 1 FROM wakeful_instances WHERE parent_id = i.id)
    FROM wakeful_instances AS i WHERE i.id = ?"""
_HEADS = f"""
    SELECT i.*, (SELECT number FROM wakeful_work WHERE instance_id = i.id AND number < 0 LIMIT 1) IS NOT NULL
    FROM wakeful_instances AS i WHERE i.id {LISTED}"""
_decode_entries = msgspec.msgpack.Decoder(list[HistoryEntry]).decode


def above_parked(condition: str) -> str:
    """A table `above` that pairs each called instance that is parked with its caller, that one's caller, and so on."""
    parent = "(SELECT parent_id FROM wakeful_instances WHERE id = {})"
    return f"""
        WITH RECURSIVE climb (caller, parked) AS (
            SELECT {parent.format("instance_id")}, instance_id FROM wakeful_incidents WHERE parks AND {condition}
            UNION SELECT {parent.format("caller")}, parked FROM climb WHERE caller IS NOT NULL
        ), above AS (SELECT * FROM climb WHERE caller IS NOT NULL)"""


def parked_below(query: Query, ids: Collection[str]) -> list[tuple[str, str]]:
    same_root = f"root_id IN (SELECT root_id FROM wakeful_instances WHERE id {LISTED})"
    return sorted(query(f"{above_parked(same_root)} SELECT * FROM above WHERE caller {LISTED}", [json_list(ids)] * 2))


def head(row: Sequence[Any], has_inputs: bool = False) -> Head:
    id, process, version, key, status, revision, parent_id, root_id, started_at, ended_at, state = row
    started, ended = moment(started_at), None if ended_at is None else moment(ended_at)
    return Head(
        id, process, version, key, Status(status), revision, parent_id, root_id, started, ended, state, has_inputs
    )


def heads(query: Query, ids: Collection[str]) -> list[Head]:
    return [head(row, bool(has_inputs)) for *row, has_inputs in query(_HEADS, [json_list(ids)])]


def receipts(query: Query, keys: Collection[str]) -> dict[str, str]:
    return dict(query(f"SELECT key, result FROM wakeful_receipts WHERE key {LISTED}", [json_list(keys)]))


def incidents(query: Query, ids: Iterable[str]) -> list[StoredIncident]:
    sql = f"SELECT * FROM wakeful_incidents WHERE instance_id {LISTED} ORDER BY instance_id, number"
    return [incident(row) for row in query(sql, [json_list(ids)])]


def incident(row: Sequence[Any]) -> StoredIncident:
    id, number, element, service, parks, tries, opened_at, _, revision, cause_id, needs_person, failure = row
    facts = (element, service, bool(parks), tries, moment(opened_at), revision, cause_id, bool(needs_person))
    return StoredIncident(id, number, *facts, stored_failure(failure))


def progress(query: Query, ids: Collection[str]) -> dict[str, list[Progress]]:
    found: dict[str, dict[int, Progress]] = {id: {} for id in ids}
    columns = "instance_id, number, element, kind, fence IS NOT NULL, due_at, queue"
    sql = f"SELECT {columns} FROM wakeful_work WHERE instance_id {LISTED}"
    for id, number, element, kind, is_leased, due, queue in query(sql, [json_list(ids)]):
        found[id][number] = Progress(number, element, WorkKind(kind), bool(is_leased), due and moment(due), queue=queue)
    for each in incidents(query, ids):
        parked = found[each.instance_id].setdefault(each.number, Progress(each.number, each.element))
        parked.failure, parked.cause_id = each.failure, each.cause_id
    return {id: list(numbered.values()) for id, numbered in found.items()}


def survey(findings: list[Row]) -> Survey:
    ready, suspects = ({queue for finding, queue in findings if finding == kind} for kind in ("ready", "suspect"))
    return Survey(ready, suspects, ("expired", "") in findings)


def claimed(rows: Iterable[Row]) -> list[ClaimedWork]:
    """From rows that begin with their due time."""
    return [ClaimedWork(id, number, WorkKind(kind), *rest) for _, id, number, kind, *rest in sorted(rows)]


def history_row(row: Row) -> HistoryRow:
    revision, time, entries = row
    try:
        return HistoryRow(revision, moment(time), _decode_entries(entries))
    except UNDECODABLE as error:
        reason = f"step {revision} of the history cannot be read: {error}"
        return HistoryRow(revision, moment(time), [("unreadable", None, {"reason": reason})])


def snapshots(query: Query, heads: Iterable[Row]) -> list[Snapshot]:
    found = {row[0]: Snapshot(head(row)) for row in heads}
    ids = [json_list(found)]
    for incident in incidents(query, found):
        found[incident.instance_id].incidents.append(incident)
    for id, digest, value in query(f"SELECT * FROM wakeful_parts WHERE instance_id {LISTED}", ids):
        found[id].parts[digest] = value
    for id, child in sorted(query(f"SELECT parent_id, id FROM wakeful_instances WHERE parent_id {LISTED}", ids)):
        found[id].children.append(child)
    if callers := [id for id, snapshot in found.items() if snapshot.children]:
        for id, _ in parked_below(query, callers):
            found[id].parked_below = True
    return list(found.values())


def stored_failure(data: bytes) -> Failure:
    try:
        return msgspec.msgpack.decode(data, type=Failure)
    except UNDECODABLE as error:
        return Failure(UnreadableState.__name__, f"the stored failure cannot be read: {error}")
