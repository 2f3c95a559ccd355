"""Camunda 7's REST API, as far as its workers, its Modeler and its usual clients need it."""

from wakeful.server.auth import auth_router
from wakeful.server.camunda import (
    definitions,
    deployments,
    external_tasks,
    incidents,
    instances,
    messages,
    polling,
    user_tasks,
    variables,
)
from wakeful.server.camunda.errors import respond

__all__ = ["respond", "router"]

router = auth_router("/engine-rest", include_in_schema=False)
for _part in (polling, external_tasks, deployments, definitions, instances):
    router.include_router(_part.router)
for _part in (variables, messages, incidents, user_tasks):
    router.include_router(_part.router)
