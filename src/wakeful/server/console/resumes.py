"""A resume from its preview to its log."""

from itertools import islice
from typing import Annotated

from fastapi import Depends, Query, Request, Response

from wakeful.access import Role
from wakeful.errors import InvalidArgument
from wakeful.recovery.resume.pasting import MOST_SELECTED
from wakeful.recovery.resume.progress import progress_of
from wakeful.recovery.resume.report import JobStatus, ResumeReport
from wakeful.server.audit import note
from wakeful.server.auth import Caller, TheEngine, auth_router, needs
from wakeful.server.console.fields import Text
from wakeful.server.console.incidents import Narrowing
from wakeful.server.console.rendering import done, render
from wakeful.server.console.resume_outcomes import OUTCOMES, as_csv, groups_of, rows_of

router = auth_router()

PAGE, OUTCOMES_PAGE = 25, 100


async def _outcome_filters(outcome: str = "", like: str = "", q: str = "") -> dict[str, str]:
    if outcome and outcome not in OUTCOMES:
        raise InvalidArgument(f"outcome must be one of {', '.join(OUTCOMES)}, not {outcome!r:.80}")
    return {"outcome": outcome, "like": like, "q": q}


OutcomeFilters = Annotated[dict[str, str], Depends(_outcome_filters)]


@router.get("/resumes")
@needs(Role.VIEWER)
def resumes_page(request: Request, engine: TheEngine, cursor: str | None = None) -> Response:
    page = engine.queries.resumes().page(cursor, PAGE)
    jobs = [progress_of(log) for log in page.items]
    return render(request, "resumes.html", jobs=jobs, following=page.next, outcomes=OUTCOMES)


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
    progress = progress_of(engine.queries.resume(id))
    job = progress.log
    is_running = job.status is JobStatus.RUNNING
    return render(
        request,
        "resume.html",
        job=job,
        progress=progress,
        run_id=engine.queries.run_of(id),
        is_running=is_running,
        has_worker=engine.monitor.count_engines() > 0,
        groups=[] if is_running else groups_of(engine.queries, job),
        failing=0 if is_running else engine.queries.count_failing(job),
        outcomes=OUTCOMES,
    )


@router.get("/resumes/{id}/outcomes")
@needs(Role.VIEWER)
def outcomes_page(
    request: Request,
    engine: TheEngine,
    id: str,
    narrowing: OutcomeFilters,
    cursor: Annotated[int, Query(ge=0, le=MOST_SELECTED)] = 0,
) -> Response:
    job, end = engine.queries.resume(id), cursor + OUTCOMES_PAGE
    rows = list(islice(rows_of(engine.queries, job, **narrowing), cursor, end + 1))
    context = {"job": job, "rows": rows[:OUTCOMES_PAGE], "narrowing": narrowing, "outcomes": OUTCOMES}
    return render(request, "resume_results.html", 200, following=end if len(rows) > OUTCOMES_PAGE else None, **context)


@router.get("/resumes/{id}/outcomes.csv")
@needs(Role.VIEWER)
def download_outcomes(engine: TheEngine, id: str, narrowing: OutcomeFilters) -> Response:
    job = engine.queries.resume(id)
    headers = {"Content-Disposition": f'attachment; filename="resume-{job.id}.csv"'}
    return Response(as_csv(rows_of(engine.queries, job, **narrowing)), media_type="text/csv", headers=headers)


@router.post("/resumes/{id}/run")
@needs(Role.OPERATOR)
def resume(request: Request, engine: TheEngine, caller: Caller, id: str, rate: Text = "") -> Response:
    if run_id := engine.queries.run_of(id):
        note(request, target=run_id, detail="it had been run already")
        return done(request, "This preview had been run already, so nothing new was started.", f"/resumes/{run_id}")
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
