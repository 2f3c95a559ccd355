"""Deleting finished instances."""

from datetime import timedelta

from fastapi import Request
from pydantic import Field

from wakeful import PurgeReport
from wakeful.access import Role
from wakeful.errors import UnknownProcess
from wakeful.server.api.routing import api_router, note_change, refusing
from wakeful.server.api.schemas import Body, Name, Span
from wakeful.server.auth import TheEngine, needs
from wakeful.text import counted

router = api_router("instances")


class Purge(Body):
    process: Name | None = None
    """Only the root instances of this one."""
    older_than: Name | Span | None = Field(default=None, examples=["30 days"])
    """Seconds, ISO 8601 or words. It stands in for the default retention period, and for that of `process`."""
    simulate: bool = Field(default=True, examples=[True])
    """Only say what it would do."""


@router.post("/purges", responses=refusing(UnknownProcess))
@needs(Role.ADMIN)
def purge_instances(
    request: Request,
    engine: TheEngine,
    body: Purge = Purge(),  # noqa: B008 - frozen
) -> PurgeReport:
    """Delete the finished instances whose retention period has passed.

    It only reports unless `simulate` is false. The answer comes when it is done.
    """
    kind, age = "dry run" if body.simulate else "", body.older_than
    note_change(request, body.process or "", kind, older_than=age)
    period = age if isinstance(age, str | None) else timedelta(seconds=age)
    report = engine.purge(body.process, older_than=period, simulate=body.simulate)
    note_change(request, body.process or "", kind, counted(report.instances, "instance"), older_than=age)
    return report
