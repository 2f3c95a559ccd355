"""Reads one message and has it dealt with. What cannot be is passed on or dead-lettered."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from aiormq.abc import DeliveredMessage

from wakeful.bus import envelope
from wakeful.bus.amqp.base import ConsumerConfig, ForeignAnswer
from wakeful.bus.amqp.connection import UNSENT, Broker
from wakeful.bus.amqp.redelivery import copied
from wakeful.bus.envelope import Envelope
from wakeful.errors import BadMessage
from wakeful.failure import Failure, storable
from wakeful.store.store import is_outage
from wakeful.telemetry.redaction import hidden
from wakeful.telemetry.tracing import continuing, from_headers

log = logging.getLogger("wakeful")

_T = TypeVar("_T")

MAX_PAUSE = 2.0


class Handler:
    def __init__(self, broker: Broker, config: ConsumerConfig) -> None:
        self._broker, self._config, self._queue = broker, config, config.queue
        self._is_held_up = False

    async def handle(self, message: DeliveredMessage, crash: Failure | None) -> None:
        """When it returns, the message may be acknowledged. With a `crash`, it is given up."""
        with continuing(from_headers(message.header.properties.headers or {})):
            try:
                await self._handle_or_pass_on(message, crash)
            except Exception as error:
                await self._dead_letter(message, error)

    async def _handle_or_pass_on(self, message: DeliveredMessage, crash: Failure | None) -> None:
        try:
            await self.retrying_outages(partial(self._handle, message, crash))
        except ForeignAnswer as error:
            if self._config.pass_on is None:
                raise
            await self._config.pass_on(message, error)

    async def retrying_outages(self, work: Callable[[], Awaitable[_T]]) -> _T:
        pause = 0.1
        while True:
            try:
                result = await work()
            except Exception as error:
                if not is_outage(error):
                    raise
                if not self._is_held_up:
                    log.warning("the queue %r waits for the database: %s", self._queue, error)
                self._is_held_up = True
                await asyncio.sleep(pause)
                pause = min(pause * 2, MAX_PAUSE)
            else:
                self._is_held_up = False
                return result

    async def _handle(self, message: DeliveredMessage, crash: Failure | None) -> None:
        config = self._config
        try:
            document = envelope.read(message.body)
            found = _with_properties(envelope.decode(document), message)
            if config.check:
                config.check(document)
        except BadMessage as error:
            await config.refuse(_with_properties(envelope.salvage(message.body), message), error)
            raise
        if config.give_up and crash:
            await config.give_up(found, crash)
        else:
            await config.handle(found)

    async def _dead_letter(self, message: DeliveredMessage, error: Exception) -> None:
        is_expected = isinstance(error, BadMessage)
        reason = hidden(storable(str(error) if is_expected else f"{type(error).__name__}: {error}"))[:2_000]
        log.error("a message from %r is dead-lettered: %s", self._queue, reason, exc_info=not is_expected)
        properties = copied(message, {"x-wakeful-reason": reason, "x-wakeful-queue": self._queue})
        properties.expiration = None
        while True:
            try:
                queue = self._broker.dead_letters
                return await self._broker.publish(queue, message.body, properties, max_wait=None, needs=[queue])
            except UNSENT as refusal:
                log.error("the dead-letter queue takes nothing, so the message is kept: %s", refusal)
                await asyncio.sleep(MAX_PAUSE)


def _with_properties(found: Envelope, message: DeliveredMessage) -> Envelope:
    """The AMQP properties stand in for what the envelope leaves out."""
    given = message.header.properties
    # Some clients make up an id each time they publish, so it cannot tell a repeated failure from a new one.
    for name in ("correlation_id", "reply_to") if found.failure else ("message_id", "correlation_id", "reply_to"):
        if getattr(found, name) is None:
            setattr(found, name, getattr(given, name))
    return found
