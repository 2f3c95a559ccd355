"""Jobs: functions with typed parameters, of which each run is an instance."""

from operator import attrgetter
from typing import Any

from fastapi import Response

from wakeful import JobDefinition, Page, RunLog
from wakeful.access import Role
from wakeful.errors import UnknownJob
from wakeful.server.api import reserved
from wakeful.server.api.instances import Started, started
from wakeful.server.api.routing import api_router
from wakeful.server.api.schemas import Body, InQuery, NameInPath, Paging, Sender, TypesBeside, by_key
from wakeful.server.request import AppRequest

router = api_router("jobs")


class JobRun(Body):
    parameters: dict[str, Any] = {}  # noqa: RUF012
    types: TypesBeside = {}  # noqa: RUF012


@router.get("/job-runs/{id}", Role.VIEWER, errors=[UnknownJob])
def get_run_log(request: AppRequest, id: str) -> RunLog:
    """Read the return code and the log of one run of a job."""
    return request.engine.run_log(id)


@router.get("/jobs", Role.VIEWER)
def list_jobs(request: AppRequest, query: InQuery[Paging]) -> Page[JobDefinition]:
    """List the jobs of this server and of the other workers, by name."""
    return by_key(request.engine.job_definitions(), query, attrgetter("name"))


@router.post("/jobs/{name:path}/run", Role.WORKER, status_code=201, errors=[UnknownJob])
def run_job(
    request: AppRequest,
    response: Response,
    name: NameInPath,
    sender: Sender,
    body: JobRun = JobRun(),  # noqa: B008
) -> Started:
    """Start one run of a job.

    The run is an instance, whose variable `result` will have the function's result. The job `resume` needs an operator.
    """
    reserved.check_job(request.caller, name)
    id = request.engine.run_job(name, **body.arguments(), **sender)
    request.note(target=id, job=name, parameters=", ".join(body.parameters))
    return started(request, response, id)
