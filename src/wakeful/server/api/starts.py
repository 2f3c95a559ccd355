"""Starting, signalling and cancelling instances."""

from dataclasses import dataclass

from fastapi import Request, Response
from pydantic import Field

from wakeful import errors
from wakeful.access import Role
from wakeful.server.api import reserved
from wakeful.server.api.routing import api_router, note_change, refusing
from wakeful.server.api.schemas import Body, IdempotencyKey, Key, Name
from wakeful.server.api.variables import WithVariables
from wakeful.server.auth import Caller, TheEngine, needs
from wakeful.server.mounting import prefix_of
from wakeful.text import counted

router = api_router("instances")

LARGEST_BATCH = 10_000
MOST_IDS = 30
"""So many fit in an entry of the audit log."""
CHANGE_REFUSALS = (errors.UnknownInstance, errors.InstanceEnded, errors.UnreadableState)


class NewInstance(WithVariables):
    key: Key | None = Field(default=None, examples=["A-1001"])
    """The business key. It need not be unique."""


class _OfProcess(Body):
    process: Name = Field(examples=["order"])


class Start(NewInstance, _OfProcess):
    wait_for_signal: bool = False
    """Only create it: it waits in its start node for a signal."""


class Batch(_OfProcess):
    instances: list[NewInstance] = Field(max_length=LARGEST_BATCH, examples=[[{"key": "A-1001"}, {"key": "A-1002"}]])
    """At most 10,000."""


class AtPlace(WithVariables):
    at: str | None = None
    """An element, of which the oldest wait is meant. Neither this nor `wait` is needed if there is one place."""
    wait: str | None = None
    """The id of a wait; for a repair, also that of an incident."""


class Onward(AtPlace):
    transition: str | None = None
    """The way to leave by."""


@dataclass
class Started:
    id: str


@dataclass
class StartedMany:
    ids: list[str]


@router.post("/instances", status_code=201, responses=refusing(errors.UnknownProcess) | reserved.REFUSAL)
@needs(Role.WORKER)
def start_instance(
    request: Request, response: Response, engine: TheEngine, body: Start, idempotency_key: IdempotencyKey = None
) -> Started:
    """Start the latest version of a process.

    A singleton that is running gives its own id.
    """
    note_change(request, body.process)
    reserved.check_start(body.process)
    start = engine.create if body.wait_for_signal else engine.start
    id = start(body.process, body.values(), key=body.key, idempotency_key=idempotency_key)
    note_change(request, id, body.named(), process=body.process, wait_for_signal=body.wait_for_signal)
    return started(request, response, id)


@router.post("/instances/batch", status_code=201, responses=refusing(errors.UnknownProcess) | reserved.REFUSAL)
@needs(Role.WORKER)
def start_instances(
    request: Request, engine: TheEngine, body: Batch, idempotency_key: IdempotencyKey = None
) -> StartedMany:
    """Start many instances of a process.

    All are checked before any is stored. After an `outcome-unknown`, a repeat with the same key starts only the rest.
    """
    note_change(request, body.process)
    reserved.check_start(body.process)
    values, keys = [each.values() for each in body.instances], [each.key for each in body.instances]
    ids = engine.start_many(body.process, values, keys=keys, idempotency_key=idempotency_key)
    return _started_many(request, body.process, ids)


@router.post("/evaluations")
@needs(Role.WORKER)
def evaluate_conditions(
    request: Request, engine: TheEngine, body: NewInstance, idempotency_key: IdempotencyKey = None
) -> StartedMany:
    """Start an instance at each conditional start event that these variables meet."""
    return _started_many(request, "", engine.evaluate(body.values(), key=body.key, idempotency_key=idempotency_key))


@router.post(
    "/instances/{id}/signal",
    status_code=204,
    responses=refusing(*CHANGE_REFUSALS, errors.NotWaiting, errors.AmbiguousSignal, errors.UnknownTransition),
)
@needs(Role.WORKER)
def signal_instance(
    request: Request,
    engine: TheEngine,
    caller: Caller,
    id: str,
    body: Onward = Onward(),  # noqa: B008 - frozen
    idempotency_key: IdempotencyKey = None,
) -> None:
    """End a wait.

    It needs an operator if that step has failed or waits for a called instance, and in a job or a scheduler.
    """
    note_instance(request, id, body.named(), at=body.at, wait=body.wait, transition=body.transition)
    reserved.check_signal(engine, caller, id, body.at, body.wait)
    way = {"wait": body.wait, "transition": body.transition, "user": caller.name}
    engine.signal(id, body.at, **way, variables=body.values(), idempotency_key=idempotency_key)


@router.post("/instances/{id}/cancel", status_code=204, responses=refusing(*CHANGE_REFUSALS))
@needs(Role.OPERATOR)
def cancel_instance(
    request: Request, engine: TheEngine, caller: Caller, id: str, idempotency_key: IdempotencyKey = None
) -> None:
    """End an instance, its waits and the instances that it called."""
    note_instance(request, id)
    engine.cancel(id, user=caller.name, idempotency_key=idempotency_key)


def note_instance(request: Request, id: str, *facts: object, **named: object) -> None:
    """As the engine spells the id, so that a search of the audit log finds it."""
    note_change(request, id.strip().lower(), *facts, **named)


def started(request: Request, response: Response, id: str) -> Started:
    response.headers["Location"] = f"{prefix_of(request)}/api/instances/{id}"
    return Started(id=id)


def _started_many(request: Request, process: str, ids: list[str]) -> StartedMany:
    target = ids[0] if len(ids) == 1 else process
    note_change(request, target, f"{counted(len(ids), 'instance')}: {' '.join(ids[:MOST_IDS])}".rstrip(": "))
    return StartedMany(ids=ids)
