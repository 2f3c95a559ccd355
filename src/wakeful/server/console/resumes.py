"""A resume from its preview to its log."""

from collections import defaultdict
from dataclasses import dataclass

from fastapi import Request, Response

from wakeful.access import Role
from wakeful.causes import masked
from wakeful.engine import pages
from wakeful.engine.base import environment_of
from wakeful.errors import InvalidArgument
from wakeful.recovery.report import JobStatus, ResumeReport
from wakeful.recovery.resume import logs
from wakeful.server.console.fields import Text
from wakeful.server.console.incidents import Narrowing
from wakeful.server.console.rendering import done, render
from wakeful.server.guard import Caller, TheEngine, guarded_router, needs, note

router = guarded_router()

OUTCOMES = {
    "would_resume": "would be resumed",
    "recovered": "recovered",
    "failed_again": "failed again",
    "skipped": "skipped",
    "pending": "pending",
}
PAGE, MOST_REASONS, SAMPLES = 25, 10, 5


@dataclass(frozen=True, slots=True)
class Group:
    outcome: str
    reason: str
    count: int
    samples: list[str]


@router.get("/resumes")
@needs(Role.VIEWER)
def resumes_page(request: Request, engine: TheEngine, cursor: str | None = None) -> Response:
    page = pages.job_logs(environment_of(engine), cursor, PAGE)
    return render(request, "resumes.html", jobs=page.items, following=page.next, outcomes=OUTCOMES)


@router.post("/resumes")
@needs(Role.OPERATOR)
def preview_resume(
    request: Request, engine: TheEngine, caller: Caller, filters: Narrowing, cause: str = ""
) -> Response:
    """With no filters it previews all."""
    return _to_job(request, engine.resume(user=caller.name, wait=False, **filters | {"cause": cause or None}))


@router.post("/resumes/listed")
@needs(Role.OPERATOR)
def preview_resume_of_ids(request: Request, engine: TheEngine, caller: Caller, ids: Text = "") -> Response:
    """A route of its own, so that an empty list selects nothing."""
    return _to_job(request, engine.resume(ids, user=caller.name, wait=False))


@router.get("/resumes/{id}")
@needs(Role.VIEWER)
def resume_page(request: Request, engine: TheEngine, id: str) -> Response:
    environment = environment_of(engine)
    job = logs.find_log(environment, id)
    is_running = job.status is JobStatus.RUNNING
    return render(
        request,
        "resume.html",
        job=job,
        is_running=is_running,
        has_worker=environment.store.workers.count_engines() > 0,
        groups=[] if is_running else _groups(engine.job_report(id)),
        outcomes=OUTCOMES,
    )


@router.post("/resumes/{id}/run")
@needs(Role.OPERATOR)
def resume(request: Request, engine: TheEngine, caller: Caller, id: str, rate: Text = "") -> Response:
    try:
        limit = float(rate) if rate.strip() else None
    except ValueError:
        raise InvalidArgument(f"the rate must be a number of instances a second, not {rate!r:.80}") from None
    return _to_job(request, engine.resume(job=id, simulate=False, rate=limit, user=caller.name, wait=False))


@router.post("/resumes/{id}/cancel")
@needs(Role.OPERATOR)
def cancel_resume(request: Request, engine: TheEngine, caller: Caller, id: str) -> Response:
    job = engine.cancel_job(id, user=caller.name)
    return done(
        request,
        "No more instances will be resumed." if job.cancelled_by else "It had ended already.",
        f"/resumes/{job.id}",
    )


def _to_job(request: Request, report: ResumeReport) -> Response:
    note(request, target=report.job_id, detail=f"{len(report.selected):,} selected")
    return done(request, "", f"/resumes/{report.job_id}")


def _groups(report: ResumeReport) -> list[Group]:
    """For each outcome, its commonest reasons."""
    groups, patterns = [], {reason: masked(reason) for reason in set(report.reasons.values())}
    for outcome in OUTCOMES:
        by_pattern: dict[str, list[str]] = defaultdict(list)
        for id in getattr(report, outcome):
            by_pattern[patterns.get(report.reasons.get(id, ""), "")].append(id)
        ranked = sorted(by_pattern.values(), key=len, reverse=True)
        groups += [
            Group(outcome, report.reasons.get(ids[0], ""), len(ids), ids[:SAMPLES]) for ids in ranked[:MOST_REASONS]
        ]
        if rest := ranked[MOST_REASONS:]:
            groups.append(Group(outcome, "other reasons", sum(map(len, rest)), [ids[0] for ids in rest[:SAMPLES]]))
    return groups
