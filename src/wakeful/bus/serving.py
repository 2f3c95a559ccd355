"""Runs a service for a message from a queue, with its tries, and sends the answer where the message says."""

import asyncio
import logging
from collections.abc import Awaitable
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from functools import partial
from random import SystemRandom
from typing import Any

from msgspec import structs

from wakeful.bus import envelope
from wakeful.bus.envelope import Envelope, Problem
from wakeful.bus.post import Post
from wakeful.bus.threads import on_thread
from wakeful.errors import BadMessage, DeliveryError, Fault, UnstorableValue
from wakeful.failure import Failure
from wakeful.runtime import attempt
from wakeful.runtime.call import Call, End, Later
from wakeful.runtime.lane import MOST_ABANDONED
from wakeful.runtime.registry import Registry, Service
from wakeful.runtime.tracing import facts_of
from wakeful.store.interface import is_outage
from wakeful.telemetry.contexts import current_trace

log = logging.getLogger("wakeful")

_Ending = tuple[Any, BaseException | None]
"""A result or an error. Raising the error into a task would let SystemExit end the loop."""


class Server:
    def __init__(self, registry: Registry, post: Post, *, for_commands: bool) -> None:
        """For commands, a fault is dead-lettered as well as answered, and an absent database costs no try."""
        self._registry, self._post, self._for_commands = registry, post, for_commands
        self._threads: dict[str, asyncio.Semaphore] = {}

    async def serve(self, service: Service, request: Envelope) -> None:
        try:
            call = envelope.as_call(request, service.name)
        except BadMessage as unusable:
            await self.refuse(request, unusable)
            raise
        call.trace = current_trace()
        answer = partial(self._answer, structs.replace(request, service=service.name))
        result, error = await self._tries(service, call)
        try:
            if error is None:
                await answer(_reply(result))
                return
            if isinstance(error, Fault):
                fault = Envelope(body=error.variables or {}, fault=Problem(error.code, error.message))
                if await answer(fault) and not self._for_commands:
                    return
                raise BadMessage(str(error))
        except UnstorableValue as unstorable:
            error = unstorable
        failure = Failure.of(error)
        id = call.idempotency_key
        log.error("%r has failed for good on the message %s", service.name, id, exc_info=error, extra=facts_of(call))
        is_told = await answer(Envelope(failure=Problem(failure.code, failure.message)))
        if self._for_commands or not is_told:
            raise BadMessage(str(failure))

    async def refuse(self, request: Envelope, error: BadMessage) -> None:
        if self._for_commands:
            await self._answer(request, Envelope(body={}, fault=Problem(error.code, str(error))))
        else:
            await self._answer(request, Envelope(failure=Problem(type(error).__name__, str(error))))

    async def _answer(self, request: Envelope, answer: Envelope | None) -> bool:
        """False if there is no address for it."""
        sender = envelope.sender_of(request)
        if answer is None or sender is None:
            return False
        is_trouble = answer.fault or answer.failure
        queue = (is_trouble and sender.fault_to) or sender.reply_to
        if not queue:
            return False
        answer.message_id = None if request.message_id is None else f"{request.message_id}-answer"
        answer.service, answer.correlation_id = request.service, sender.correlation_id or None
        try:
            await self._post.broker.send(queue, answer, patience=None)
        except DeliveryError as error:
            trouble = f" ({is_trouble.code}: {is_trouble.message})" if is_trouble else ""
            raise BadMessage(f"its answer{trouble} cannot be delivered: {error}") from None
        return True

    async def _tries(self, service: Service, first: Call) -> _Ending:
        tries = 0
        while True:
            tries += 1
            result, error = await self._try(service, replace(first, attempt=tries, variables=deepcopy(first.variables)))
            if is_outage(error) and self._for_commands:
                raise error
            delay = None if error is None else attempt.next_delay(service, error, tries, SystemRandom())
            if delay is None:
                return result, error
            kind = type(error).__name__
            log.warning("try %d of %r failed: %s: %s", tries, service.name, kind, error, extra=facts_of(first))
            await asyncio.sleep(delay / timedelta(seconds=1))

    async def _try(self, service: Service, call: Call) -> _Ending:
        running: Awaitable[_Ending]
        if service.is_async:
            running = self._try_async(service, call)
        else:
            # A thread past its limit keeps its place until it ends, so that those that hang do not pile up.
            places = self._threads.setdefault(service.name, asyncio.Semaphore(service.concurrency + MOST_ABANDONED))
            await places.acquire()
            thread = on_thread(partial(self._try_plain, service, call))
            thread.add_done_callback(lambda _: places.release())
            running = asyncio.shield(thread)
        try:
            async with asyncio.timeout(service.timeout):
                return await running
        except TimeoutError:
            return None, attempt.too_slow(service)

    def _try_plain(self, service: Service, call: Call) -> _Ending:
        try:
            return attempt.call_plain(self._registry, service, call), None
        except BaseException as error:
            return None, error

    async def _try_async(self, service: Service, call: Call) -> _Ending:
        try:
            return await attempt.call_async(self._registry, service, call), None
        except BaseException as error:
            if attempt.is_own_cancellation(error):
                raise
            return None, error


def _reply(result: Any) -> Envelope | None:
    if isinstance(result, Later):
        return None if result.ref is None else Envelope(ref=result.ref)
    return Envelope(body=result.reply if isinstance(result, End) else result)
