"""Open incidents by their cause, a resume from its preview to its outcomes, and holding and releasing services."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Annotated, Any

from fastapi import Depends, Query, Response

from wakeful.access import Role
from wakeful.engine.queries import Queries
from wakeful.errors import InvalidArgument
from wakeful.fingerprint import masked
from wakeful.recovery.causes import Filters
from wakeful.recovery.resume.logs import progress_of
from wakeful.recovery.resume.report import JobLog, JobStatus, outcome_of
from wakeful.recovery.resume.selection import MAX_SELECTED
from wakeful.server.auth import AuthRouter
from wakeful.server.console.fields import Checkbox, Number, Text
from wakeful.server.console.rendering import done, render
from wakeful.server.request import AppRequest

router = AuthRouter()

MAX_CAUSES, PAGE, OUTCOMES_PAGE = 100, 25, 100
OUTCOMES = {
    "would_resume": "would be resumed",
    "recovered": "recovered",
    "failed_again": "failed again",
    "skipped": "skipped",
    "pending": "pending",
}
MAX_REASONS, SAMPLES, KEYS_BATCH = 10, 5, 1_000
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[^\S\t\r\n]*\"*[=+@-])")


async def _filters(process: str = "", version: Number = None, element: str = "", service: str = "") -> Filters:
    return Filters(process=process or None, version=version, element=element or None, service=service or None)


IncidentFilters = Annotated[Filters, Depends(_filters)]


@router.get("/incidents", Role.VIEWER)
def causes_page(request: AppRequest, filters: IncidentFilters) -> Response:
    causes = request.engine.causes(MAX_CAUSES + 1, **filters)
    held, has_more = {hold.service: hold for hold in request.engine.holds()}, len(causes) > MAX_CAUSES
    return render(request, "incidents.html", causes=causes[:MAX_CAUSES], has_more=has_more, filters=filters, held=held)


@router.get("/incidents/{id}", Role.VIEWER)
def cause_page(request: AppRequest, id: str, filters: IncidentFilters, cursor: str | None = None) -> Response:
    engine = request.engine
    wanted = filters | {"cause": id}
    cause = next((each for each in engine.causes(**wanted) if each.id == id), None)
    page = engine.incidents(cursor=cursor, **wanted) if cause else None
    held = {hold.service: hold for hold in engine.holds()}
    heads = engine.queries.heads({each.instance_id for each in page.items}) if page else {}
    return render(request, "cause.html", id=id, cause=cause, page=page, heads=heads, filters=filters, held=held)


@dataclass(frozen=True, slots=True)
class OutcomeRow:
    id: str
    key: str | None
    outcome: str
    code: int
    reason: str


@dataclass(frozen=True, slots=True)
class OutcomeGroup:
    outcome: str
    reason: str
    """One that is true of each member: where they differ, it has a mask."""
    like: str
    """Selects its members. Empty if they have nothing in common."""
    count: int
    samples: list[str]


def _groups_of(queries: Queries, log: JobLog) -> list[OutcomeGroup]:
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
            groups.append(OutcomeGroup(outcome, reason, like, len(pairs), [id for id, _ in pairs[:SAMPLES]]))
        if rest := [pairs for _, pairs in ranked[MAX_REASONS:]]:
            samples = [pairs[0][0] for pairs in rest[:SAMPLES]]
            groups.append(OutcomeGroup(outcome, "other reasons", "", sum(map(len, rest)), samples))
    return groups


def _rows_of(queries: Queries, log: JobLog, outcome: str, like: str, q: str) -> Iterator[OutcomeRow]:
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
                yield OutcomeRow(each.id, key, outcome_of(each.code, log.simulated), int(each.code), each.reason)


def _as_csv(rows: Iterable[OutcomeRow]) -> str:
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


async def _outcome_filters(outcome: str = "", like: str = "", q: str = "") -> dict[str, str]:
    if outcome and outcome not in OUTCOMES:
        raise InvalidArgument(f"outcome must be one of {', '.join(OUTCOMES)}, not {outcome!r:.80}")
    return {"outcome": outcome, "like": like, "q": q}


OutcomeFilters = Annotated[dict[str, str], Depends(_outcome_filters)]


@router.get("/resumes", Role.VIEWER)
def resumes_page(request: AppRequest, cursor: str | None = None) -> Response:
    page = request.engine.queries.resumes().page(cursor, PAGE)
    resumes = [progress_of(log) for log in page.items]
    return render(request, "resumes.html", resumes=resumes, following=page.next, outcomes=OUTCOMES)


@router.post("/resumes", Role.OPERATOR)
def preview_resume(request: AppRequest, filters: IncidentFilters, cause: str = "") -> Response:
    """With no filters it previews all."""
    return _begin(request, **filters | {"cause": cause or None})


@router.post("/resumes/listed", Role.OPERATOR)
def preview_resume_of_ids(request: AppRequest, ids: Text = "") -> Response:
    """A route of its own, so that an empty list selects nothing."""
    return _begin(request, ids=ids)


@router.get("/resumes/{id}", Role.VIEWER)
def resume_page(request: AppRequest, id: str) -> Response:
    engine = request.engine
    progress = progress_of(engine.queries.resume(id))
    log = progress.log
    is_running = log.status is JobStatus.RUNNING
    return render(
        request,
        "resume.html",
        log=log,
        progress=progress,
        run_id=engine.queries.run_of(id),
        is_running=is_running,
        has_worker=engine.monitor.count_engines() > 0,
        groups=[] if is_running else _groups_of(engine.queries, log),
        failing=0 if is_running else engine.queries.count_failing(log),
        outcomes=OUTCOMES,
    )


@router.get("/resumes/{id}/outcomes", Role.VIEWER)
def outcomes_page(
    request: AppRequest, id: str, narrowing: OutcomeFilters, cursor: Annotated[int, Query(ge=0, le=MAX_SELECTED)] = 0
) -> Response:
    log, end = request.engine.queries.resume(id), cursor + OUTCOMES_PAGE
    rows = list(islice(_rows_of(request.engine.queries, log, **narrowing), cursor, end + 1))
    context = {"log": log, "rows": rows[:OUTCOMES_PAGE], "narrowing": narrowing, "outcomes": OUTCOMES}
    return render(request, "resume_results.html", 200, following=end if len(rows) > OUTCOMES_PAGE else None, **context)


@router.get("/resumes/{id}/outcomes.csv", Role.VIEWER)
def download_outcomes(request: AppRequest, id: str, narrowing: OutcomeFilters) -> Response:
    log = request.engine.queries.resume(id)
    headers = {"Content-Disposition": f'attachment; filename="resume-{log.id}.csv"'}
    return Response(_as_csv(_rows_of(request.engine.queries, log, **narrowing)), media_type="text/csv", headers=headers)


@router.post("/resumes/{id}/run", Role.OPERATOR)
def resume(request: AppRequest, id: str, rate: Text = "") -> Response:
    if run_id := request.engine.queries.run_of(id):
        request.note("it had been run already", target=run_id)
        return done(request, "This preview had been run already, so nothing new was started.", f"/resumes/{run_id}")
    try:
        limit = float(rate) if rate.strip() else None
    except ValueError:
        raise InvalidArgument(f"the rate must be a number of instances a second, not {rate!r:.80}") from None
    return _begin(request, job=id, simulate=False, rate=limit)


@router.post("/resumes/{id}/cancel", Role.OPERATOR)
def cancel_resume(request: AppRequest, id: str) -> Response:
    log = request.engine.cancel_job(id, user=request.caller.name)
    notice = "No more instances will be resumed." if log.cancelled_by else "It had ended already."
    return done(request, notice, f"/resumes/{log.id}")


def _begin(request: AppRequest, **options: Any) -> Response:
    report = request.engine.resume(**options, user=request.caller.name, wait=False)
    request.note(f"{len(report.selected):,} selected", target=report.job_id)
    return done(request, "", f"/resumes/{report.job_id}")


MAX_SERVICES, MAX_COUNTED = 500, 1_000


@router.get("/services", Role.VIEWER)
def services_page(request: AppRequest) -> Response:
    workers = request.engine.monitor.workers()
    rows = request.engine.monitor.services(workers, MAX_SERVICES, MAX_COUNTED)
    rows.sort(key=lambda row: (not row.hold, row.state != "unserved", -row.incidents))
    return render(
        request, "services.html", services=rows[:MAX_SERVICES], workers=list(workers), max_counted=MAX_COUNTED
    )


@router.post("/services/hold", Role.OPERATOR)
def hold(request: AppRequest, name: Text = "", reason: Text = "") -> Response:
    request.note(reason, target=name)
    held = request.engine.hold(name.strip(), reason=reason.strip() or None, user=request.caller.name)
    is_known = held.waiting or request.engine.monitor.is_served(held.service)
    doubt = "" if is_known else " No worker serves that name and no call waits for it, so check its spelling."
    return done(request, f"Calls to {held.service} are held.{doubt}", "/services")


@router.post("/services/release", Role.OPERATOR)
def release(request: AppRequest, name: Text = "", at_once: Checkbox = False, seen: Text = "") -> Response:
    request.note("at once" if at_once else "", target=name)
    left = request.engine.release(name, at_once=at_once, user=request.caller.name, if_reason=seen or None)
    if left is None:
        return done(request, f"{name} is released.", "/services")
    return done(request, f"The calls to {name} are going out at a rising rate. {left.if_still_failing}", "/services")
