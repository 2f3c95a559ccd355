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
    repairs,
    replies,
    resumes,
    schedules,
    services,
    statistics,
    tasks,
)
from wakeful.server.api.errors import respond
from wakeful.server.auth import AuthRouter

__all__ = ["respond", "router"]

router = AuthRouter()
for _part in (
    definitions, instances, replies, callbacks, messages, tasks, incidents, resumes, repairs,
    services, doctor, schedules, jobs, access, statistics, openapi,
):  # fmt: skip
    router.include_router(_part.router)
router.include_router(instances.other_paths)
