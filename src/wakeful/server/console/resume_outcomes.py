"""The outcomes of a resume's instances: in groups, one by one, and as a file."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from itertools import islice

from wakeful.engine.queries import Queries
from wakeful.fingerprint import masked
from wakeful.recovery.resume.report import JobLog, outcome_of

OUTCOMES = {
    "would_resume": "would be resumed",
    "recovered": "recovered",
    "failed_again": "failed again",
    "skipped": "skipped",
    "pending": "pending",
}
MAX_REASONS, SAMPLES, KEYS_BATCH = 10, 5, 1_000
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[^\S\t\r\n]*\"*[=+@-])")


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    key: str | None
    outcome: str
    code: int
    reason: str


@dataclass(frozen=True, slots=True)
class Group:
    outcome: str
    reason: str
    """One that is true of each member: where they differ, it has a mask."""
    like: str
    """Selects its members. Empty if they have nothing in common."""
    count: int
    samples: list[str]


def groups_of(queries: Queries, log: JobLog) -> list[Group]:
    """For each outcome, its commonest reasons."""
    members: dict[str, dict[str, list[tuple[str, str]]]] = defaultdict(lambda: defaultdict(list))
    for result in queries.resume_results(log):
        members[outcome_of(result.code, log.simulated)][_like(result.reason)].append((result.id, result.reason))
    groups = []
    for outcome in OUTCOMES:
        ranked = sorted(members[outcome].items(), key=lambda group: len(group[1]), reverse=True)
        for like, pairs in ranked[:MAX_REASONS]:
            first = pairs[0][1]
            reason = first if all(reason == first for _, reason in pairs) else masked(first)
            groups.append(Group(outcome, reason, like, len(pairs), [id for id, _ in pairs[:SAMPLES]]))
        if rest := [pairs for _, pairs in ranked[MAX_REASONS:]]:
            samples = [pairs[0][0] for pairs in rest[:SAMPLES]]
            groups.append(Group(outcome, "other reasons", "", sum(map(len, rest)), samples))
    return groups


def rows_of(queries: Queries, log: JobLog, outcome: str, like: str, q: str) -> Iterator[Row]:
    """Each filter that is not empty narrows them."""
    wanted = q.strip().casefold()
    results = (
        each
        for each in queries.resume_results(log)
        if outcome in ("", outcome_of(each.code, log.simulated)) and (not like or like == _like(each.reason))
    )
    while some := list(islice(results, KEYS_BATCH)):
        keys = queries.business_keys([each.id for each in some])
        for each in some:
            key = keys.get(each.id)
            if wanted in f"{each.id}\n{key or ''}\n{each.reason}".casefold():
                yield Row(each.id, key, outcome_of(each.code, log.simulated), int(each.code), each.reason)


def as_csv(rows: Iterable[Row]) -> str:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(("instance_id", "key", "outcome", "code", "reason"))
    writer.writerows((_cell(row.id), _cell(row.key or ""), row.outcome, row.code, _cell(row.reason)) for row in rows)
    return file.getvalue()


def _cell(text: str) -> str:
    """A spreadsheet would run text that begins like a formula. In many countries it begins a cell at a semicolon."""
    return _FORMULA.sub("'", text)


@lru_cache(1_024)
def _like(reason: str) -> str:
    return blake2b(masked(reason).encode(), digest_size=5).hexdigest()
