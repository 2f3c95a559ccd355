"""Open incidents, their causes, and resumes. Workers do a resume's work, and a request only begins or reads it."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from wakeful import Cause, Incident, Page, UnusedAnswer
from wakeful.access import Role
from wakeful.errors import UnknownJob
from wakeful.recovery.resume.plan import MAX_BLOCK_SIZE
from wakeful.recovery.resume.report import JobLog, JobStatus, outcome_of
from wakeful.recovery.resume.service import MIN_RATE
from wakeful.server.api.long_poll import Waiting, long_poll
from wakeful.server.api.routing import api_router
from wakeful.server.api.schemas import Body, InQuery, Name, Paging, Span, Version, by_key, by_position
from wakeful.server.request import AppRequest

incident_router = api_router("incidents")


class IncidentFilters(BaseModel):
    """All that are given must hold, and of each list any one."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    process: list[Name] | None = None
    version: Version | None = None
    element: list[Name] | None = None
    service: list[Name] | None = None
    cause: list[Name] | None = None
    """A cause's id, or a part of its text."""
    older_than: Span | None = None
    """In seconds since the incident opened."""
    newer_than: Span | None = None

    def filters(self) -> Any:
        return {name: getattr(self, name) for name in IncidentFilters.model_fields}


class IncidentSearch(Paging, IncidentFilters):
    pass


@incident_router.get("/incidents", Role.VIEWER)
def list_incidents(request: AppRequest, query: InQuery[IncidentSearch]) -> Page[Incident]:
    """List open incidents, those of the oldest instance first."""
    return request.engine.incidents(cursor=query.cursor, limit=query.limit, **query.filters())


@incident_router.get("/causes", Role.VIEWER)
def list_causes(request: AppRequest, query: InQuery[IncidentSearch]) -> Page[Cause]:
    """Group the open incidents by service, error type and message, the largest group first."""
    found = request.engine.causes(query.position + query.limit + 1, **query.filters())
    return by_position(found, query)


router = api_router("resumes")

_UNKNOWN = [UnknownJob]


class NewResume(Body, IncidentFilters):
    simulate: bool = Field(default=True, examples=[True])
    """Only say what it would do."""
    ids: list[str] | None = None
    """Ids or business keys. With no ids, job or filters it takes all."""
    job: Name | None = None
    """Take the instances of this earlier one, such as a preview, or join it if it is running."""
    timeout: Span | None = None
    """After how many seconds its status is `timed-out`, though it goes on; by default 600."""
    block_size: int | None = Field(default=None, ge=1, le=MAX_BLOCK_SIZE)
    rate: float | None = Field(default=None, ge=MIN_RATE, allow_inf_nan=False)
    """Instances a second, across all workers."""
    automatic: bool = False
    """Count towards `max_automatic_resumes`, and skip what is left for a person."""


@dataclass(frozen=True)
class ResumeResult(UnusedAnswer):
    outcome: Literal["would_resume", "recovered", "failed_again", "pending", "skipped"]


@router.post("/resumes", Role.OPERATOR, status_code=202, errors=_UNKNOWN)
async def resume_instances(
    request: AppRequest,
    response: Response,
    query: InQuery[Waiting],
    body: NewResume = NewResume(),  # noqa: B008
) -> JobLog:
    """Preview or begin a resume.

    It only previews unless `simulate` is false. Read the resume until its `status` is no longer `running`.
    """
    kind = "preview" if body.simulate else ""
    request.note(kind)
    log = (await run_in_threadpool(request.engine.resume, **body.arguments(), user=request.caller.name, wait=False)).log
    assert log
    request.note(kind, f"{log.selected} selected", target=log.id, **log.parameters)
    response.headers["Location"] = f"{request.prefix}/api/resumes/{log.id}"
    return await _once_ended(request, log.id, query.wait) if query.wait else log


@router.get("/resumes", Role.VIEWER)
def list_resumes(request: AppRequest, query: InQuery[Paging]) -> Page[JobLog]:
    """List resumes and their previews, newest first."""
    return request.engine.queries.resumes().page(query.cursor, query.limit)


@router.get("/resumes/{id}", Role.VIEWER, errors=_UNKNOWN)
async def get_resume(request: AppRequest, id: str, query: InQuery[Waiting]) -> JobLog:
    """Read how far a resume is, or wait for its end."""
    return await _once_ended(request, id, query.wait)


@router.get("/resumes/{id}/results", Role.VIEWER, errors=_UNKNOWN)
def list_resume_results(request: AppRequest, id: str, query: InQuery[Paging]) -> Page[ResumeResult]:
    """List each selected instance with its outcome so far."""
    log, end = request.engine.queries.resume(id), query.position + query.limit
    items = []
    for each in islice(request.engine.queries.resume_results(log, query.position), query.limit):
        items.append(ResumeResult(each.id, each.code, each.reason, outcome_of(each.code, log.simulated)))
    return Page(items=items, next=str(end) if end < log.selected else None)


@router.get("/resumes/{id}/unused-answers", Role.VIEWER, errors=_UNKNOWN)
def list_unused_answers(request: AppRequest, id: str, query: InQuery[Paging]) -> Page[UnusedAnswer]:
    """List the answers that came after a resume had ended, or that matched none of its instances."""
    return by_key(request.engine.queries.unused_answers(id), query, lambda answer: answer.instance_id)


@router.post("/resumes/{id}/cancel", Role.OPERATOR, errors=_UNKNOWN)
def cancel_resume(request: AppRequest, id: str) -> JobLog:
    """Resume no more of its instances.

    Those that have been resumed go on, and are accounted for.
    """
    log = request.engine.cancel_job(id, user=request.caller.name)
    request.note(target=log.id)
    return log


async def _once_ended(request: AppRequest, id: str, seconds: float) -> JobLog:
    read = partial(request.engine.queries.resume, id)
    return await long_poll(request, seconds, read, lambda log: log.status != JobStatus.RUNNING)
