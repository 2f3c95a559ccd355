"""One try of a service, and what its ending means."""

import asyncio
from contextlib import AbstractContextManager, ExitStack, nullcontext
from datetime import timedelta
from types import CoroutineType
from typing import Any

from wakeful.core.effects import WorkKind
from wakeful.errors import Fault, GiveUp, Misuse, Retry, UnreadableState, WakefulError
from wakeful.failure import Failure
from wakeful.runtime.arguments import LONGEST_SPAN
from wakeful.runtime.call import Call, Later
from wakeful.runtime.environment import Environment
from wakeful.runtime.job import Job
from wakeful.runtime.outcomes import AnswersLater, Delivered, Failed, Interrupted, JobOutcome, Park, Returned, TryAgain
from wakeful.runtime.registry import Service
from wakeful.values import Encoded, decode_value, encode_payload, encode_variables

_UNWRAPPED = nullcontext()


def try_plain(environment: Environment, service: Service, job: Job) -> JobOutcome:
    try:
        call = _call(environment, job)
        with _wrapped(environment, call):
            result = service.function(call)
            if type(result) is CoroutineType:
                # An async function behind a plain decorator.
                result = asyncio.run(result)
            return _returned(job, result)
        raise _suppressed()
    except BaseException as error:
        return raised(environment, service, job, error)


async def try_async(environment: Environment, service: Service, job: Job) -> JobOutcome:
    try:
        call = _call(environment, job)
        with _wrapped(environment, call):
            return _returned(job, await service.function(call))
        raise _suppressed()
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            return Interrupted(job)
        return raised(environment, service, job, error)


def raised(environment: Environment, service: Service, job: Job, error: BaseException) -> JobOutcome:
    if isinstance(error, Fault):
        try:
            return _failed(job, error, encode_variables(error.variables, "the fault's variables"))
        except WakefulError as unstorable:
            return _failed(job, unstorable, {})
    if isinstance(error, GiveUp) or job.tries >= service.retries:
        return _failed(job, error, {})
    if isinstance(error, Retry):
        delay = max(timedelta(0), min(error.after, LONGEST_SPAN))
    else:
        delay = service.delay(job.tries + 1, environment.random)
    return TryAgain(job, Failure.of(error), delay)


def _suppressed() -> Misuse:
    return Misuse("an around_call hook swallowed the service's error, so the try has no result")


def _returned(job: Job, result: Any) -> JobOutcome:
    if job.kind is WorkKind.SEND:
        return Delivered(job)
    if isinstance(result, Later):
        return AnswersLater(job, result.ref)
    try:
        return Returned(job, encode_payload(result))
    except WakefulError as unstorable:
        # The service has done its work, and another try would return the same.
        return _failed(job, unstorable, {})


def _failed(job: Job, error: BaseException, values: Encoded) -> JobOutcome:
    failure = Failure.of(error)
    return Park(job, failure) if job.kind is WorkKind.SEND else Failed(job, failure, values)


def _call(environment: Environment, job: Job) -> Call:
    request = job.request
    assert request
    variables = {
        name: decode_value(slot if isinstance(slot, bytes) else _part(environment, job, slot.digest))
        for name, slot in request.variables.items()
    }
    return Call(
        request.service, variables, job.instance_id, request.process, request.key,
        job.element, job.tries + 1, job.number, request.token, request.reply_token,
    )  # fmt: skip


def _part(environment: Environment, job: Job, digest: str) -> bytes:
    value = environment.store.part(job.instance_id, digest)
    if value is None:
        raise UnreadableState("a large value of the request is no longer in the database")
    return value


def _wrapped(environment: Environment, call: Call) -> AbstractContextManager[Any]:
    if not environment.registry.wrappers:
        return _UNWRAPPED
    with ExitStack() as stack:
        for wrapper in environment.registry.wrappers:
            stack.enter_context(wrapper(call))
        return stack.pop_all()
