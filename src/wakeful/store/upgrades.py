"""Gives the open incidents the causes that their failures have today. It runs in the transaction that migrates."""

from collections import defaultdict

import msgspec

from wakeful.failure import Failure
from wakeful.fingerprint import cause_id
from wakeful.store.base.sql import Query, Row
from wakeful.store.queries.breakers import OutageState

PAGE = 1_000

_PAGE = """SELECT instance_id, number, service, cause, failure FROM wakeful_incidents
           WHERE (instance_id, number) > (?, ?) ORDER BY instance_id, number LIMIT ?"""


def regroup_incidents(query: Query) -> None:
    successors: dict[str, set[str]] = defaultdict(set)
    after: Row = ("", 0)
    while page := query(_PAGE, (*after, PAGE)):
        for id, number, service, old, failure in page:
            try:
                new = cause_id(service, msgspec.msgpack.decode(failure, type=Failure))
            except msgspec.DecodeError:
                continue  # It keeps its cause, and is listed as damaged.
            if new != old:
                successors[old].add(new)
                query("UPDATE wakeful_incidents SET cause = ? WHERE instance_id = ? AND number = ?", (new, id, number))
        after = page[-1][:2]
    # The release of a hold resumes the incidents of its causes.
    for service, stored in query("SELECT service, course FROM wakeful_holds", ()) if successors else ():
        outage = msgspec.json.decode(stored, type=OutageState)
        for causes in (outage.causes, outage.streak.causes if outage.streak else []):
            causes[:] = sorted({new for old in causes for new in successors.get(old, (old,))})
        query("UPDATE wakeful_holds SET course = ? WHERE service = ?", (msgspec.json.encode(outage).decode(), service))
