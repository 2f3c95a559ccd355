"""Instances: those that are running, and the record of any."""

import operator
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from fastapi import Request, Response

from wakeful.access import Role, User
from wakeful.arguments import unknown_instance
from wakeful.camunda.external_tasks import ExternalTaskService
from wakeful.camunda.variable_reader import VariableFilters, head_of, passing
from wakeful.core.data.state import Status
from wakeful.errors import InstanceEnded, InvalidArgument, UnknownInstance
from wakeful.reserved_names import is_users
from wakeful.server.auth import Caller, TheEngine, needs
from wakeful.server.camunda.lists import Listing, is_descending, like, one, same, several
from wakeful.server.camunda.wire import (
    MILLISECOND,
    Json,
    JsonResponse,
    TheDesk,
    camunda_router,
    date,
    definition_id,
    flag,
    links,
    no_content,
    takes,
)
from wakeful.store.base.records import Head
from wakeful.store.queries.history import LAST_STEPS
from wakeful.store.queries.instances import Identity

_CONDITION = re.compile(r"(.+?)_(eq|neq|gt|gteq|lt|lteq|like)_(.*)")
_NUMBER = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?")
_COMPARISONS = {
    "eq": operator.eq,
    "neq": operator.ne,
    "gt": operator.gt,
    "gteq": operator.ge,
    "lt": operator.lt,
    "lteq": operator.le,
}
_SKIPS = ("skipCustomListeners", "skipIoMappings", "skipSubprocesses")

router = camunda_router()


def shown_head(desk: ExternalTaskService, id: str) -> Head:
    head = head_of(desk.store, id)
    if not is_users(head.process):
        raise unknown_instance(id)
    return head


def describe(instance: Head | Identity, own_links: list[Json]) -> Json:
    return {
        "id": instance.id,
        "definitionId": definition_id(instance.process, instance.version),
        "definitionKey": instance.process,
        "businessKey": instance.key,
        "caseInstanceId": None,
        "tenantId": None,
        "ended": isinstance(instance, Head) and instance.ended_at is not None,
        "suspended": False,
        "links": own_links,
    }


def _comparison(way: str, text: str) -> Callable[[Any], bool]:
    """The text is read as whatever the variable is: a text, a number or a boolean."""
    if way == "like":
        fits = like(text)
        return lambda value: isinstance(value, str) and fits(value)
    compare, is_number = _COMPARISONS[way], _NUMBER.fullmatch(text)

    def test(value: Any) -> bool:
        if isinstance(value, bool | str):
            return bool(compare(str(value).lower() if isinstance(value, bool) else value, text))
        if not (is_number and isinstance(value, int | float | Decimal)):
            return False
        number = Decimal(repr(value) if isinstance(value, float) else value)
        return not number.is_nan() and bool(compare(number, Decimal(text)))

    return test


def _variable_tests(request: Request) -> VariableFilters:
    tests: dict[str, list[Callable[[Any], bool]]] = {}
    for condition in filter(None, ",".join(request.query_params.getlist("variables")).split(",")):
        parts = _CONDITION.fullmatch(condition)
        if parts is None:
            raise InvalidArgument(f"a condition in variables looks like name_eq_value, not {condition!r:.80}")
        tests.setdefault(parts[1], []).append(_comparison(parts[2], parts[3]))
    return {name: _all_of(own, request.state.caller) for name, own in tests.items()}


def _all_of(tests: list[Callable[[Any], bool]], user: User) -> Callable[[Any], bool]:
    """On what the user may see, or a pattern could find a reply token letter by letter."""
    return lambda value: all(test(user.view_of(value)) for test in tests)


def _entries(desk: ExternalTaskService, request: Request) -> Iterator[Json | None]:
    tests = _variable_tests(request)
    pages = desk.store.instances.running(
        ids=several(request, "processInstanceIds"),
        key=one(request, "businessKey"),
        parent_id=one(request, "superProcessInstance"),
        process=one(request, "processDefinitionKey") or _process_of(one(request, "processDefinitionId")),
        newest_first=is_descending(request),
    )
    for page in pages:
        wanted = passing(desk.store, [each.id for each in page if is_users(each.process)], tests)
        yield from (describe(each, []) | {"_parent": each.parent_id} if each.id in wanted else None for each in page)


def _known_count(desk: ExternalTaskService, request: Request) -> int | None:
    if request.query_params.keys() - {"processDefinitionKey"}:
        return None
    wanted = one(request, "processDefinitionKey")
    running = (row for row in desk.store.counters.totals() if row[2] == Status.ACTIVE and is_users(row[0]))
    return sum(count for process, _, _, count in running if wanted in (None, process))


def _process_of(definition: str | None) -> str | None:
    return definition and definition.rpartition(":")[0]


Listing(
    _entries,
    same("businessKey")
    | {"processDefinitionKey": "definitionKey", "processDefinitionId": "definitionId"}
    | {"superProcessInstance": "_parent"},
    same("businessKey", "definitionKey", "definitionId") | {"instanceId": ""},
    {"rootProcessInstances": lambda instance: instance["_parent"] is None},
    own=("variables", "processInstanceIds"),
    known_count=_known_count,
).serve(router, "/process-instance", "running_instances")


@router.get("/process-instance/{id}")
@needs(Role.VIEWER)
def get_running_instance(id: str, request: Request, desk: TheDesk) -> Response:
    head = shown_head(desk, id)
    if head.ended_at:
        raise InstanceEnded(f"instance {head.id} is already {head.status}")
    return JsonResponse(describe(head, links(request, f"process-instance/{head.id}")))


@router.delete("/process-instance/{id}")
@needs(Role.OPERATOR)
@takes(*_SKIPS, "failIfNotExists")
def cancel_instance(id: str, request: Request, desk: TheDesk, engine: TheEngine, caller: Caller) -> Response:
    for name in _SKIPS:
        if flag(request, name):
            raise InvalidArgument(f"{name} is not supported")
    must_exist = flag(request, "failIfNotExists", default=True)
    try:
        engine.cancel(shown_head(desk, id).id, user=caller.name)
    except (UnknownInstance, InstanceEnded):
        if must_exist:
            raise
    return no_content()


@router.get("/history/process-instance/{id}")
@needs(Role.VIEWER)
def get_historic_instance(id: str, desk: TheDesk) -> Response:
    head = shown_head(desk, id)
    state, reason = _end(desk, head) if head.status is Status.CANCELLED else (head.status.upper(), None)
    model = desk.environment.definitions.graph_or_blank(head.process, head.version).model
    return JsonResponse(
        {
            "id": head.id,
            "businessKey": head.key,
            "processDefinitionId": definition_id(head.process, head.version),
            "processDefinitionKey": head.process,
            "processDefinitionName": model.title or None,
            "processDefinitionVersion": head.version,
            "superProcessInstanceId": head.parent_id,
            "rootProcessInstanceId": head.root_id,
            "tenantId": None,
            "startTime": date(head.started_at),
            "endTime": date(head.ended_at),
            "durationInMillis": head.ended_at and (head.ended_at - head.started_at) // MILLISECOND,
            "deleteReason": reason,
            "state": state,
        }
    )


def _end(desk: ExternalTaskService, head: Head) -> tuple[str, str | None]:
    """A cancellation that the engine has brought about says why."""
    steps = desk.store.history.page(head.id, max(0, head.revision - LAST_STEPS), LAST_STEPS)
    for kind, element, detail in (entry for step in steps for entry in step.entries):
        causes = [f"{name} {value}" for name, value in (detail or {}).items() if name not in ("user", "damage")]
        if kind == "cancelled" and element is None and causes:
            return "INTERNALLY_TERMINATED", ", ".join(causes)
    return "EXTERNALLY_TERMINATED", None
