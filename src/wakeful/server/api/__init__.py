"""The HTTP API."""

from wakeful.server.api import (
    access,
    callbacks,
    definitions,
    doctor,
    incidents,
    instances,
    jobs,
    messages,
    openapi,
    purging,
    repairs,
    replies,
    resumes,
    schedules,
    services,
    starts,
    statistics,
    tasks,
)
from wakeful.server.api.error_shape import respond
from wakeful.server.auth import guarded_router

__all__ = ["respond", "router"]

router = guarded_router()
for _part in (
    definitions, instances, starts, purging, replies, callbacks, messages, tasks, incidents, resumes, repairs,
    services, doctor, schedules, jobs, access, statistics, openapi,
):  # fmt: skip
    router.include_router(_part.router)
