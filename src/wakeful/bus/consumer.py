"""Takes envelopes from a queue, and acknowledges each only when it has been dealt with or dead-lettered."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass

from aiormq.abc import AbstractChannel, DeliveredMessage

from wakeful.bus import envelope
from wakeful.bus.broker import RECONNECT_AFTER, Broker, Properties
from wakeful.bus.envelope import Envelope
from wakeful.core.reply_tokens import hidden
from wakeful.errors import BadMessage, DeliveryError, OutcomeUnknown, StoreError
from wakeful.failure import storable
from wakeful.runtime.attempt import is_own_cancellation
from wakeful.store.interface import DataRefused
from wakeful.telemetry.contexts import continuing, from_headers

log = logging.getLogger("wakeful")

LONGEST_PAUSE = 2.0
MOST_PROPERTY_BYTES = 32_768
"""All properties must fit in one frame."""


@dataclass(frozen=True, slots=True)
class Subscription:
    queue: str
    handle: Callable[[Envelope], Awaitable[None]]
    """If it raises, the message is dead-lettered, unless the database is the cause: then it is tried again."""
    refuse: Callable[[Envelope, BadMessage], Awaitable[None]]
    """Tells whoever waits for a message that cannot be read. It gets the ids and addresses that could be."""
    concurrency: int


@contextmanager
def consuming(
    broker: Broker, subscriptions: Sequence[Subscription], dead_letters: str, grace: Callable[[], float]
) -> Iterator[None]:
    consumers = [_Consumer(broker, subscription, dead_letters) for subscription in subscriptions]

    async def start() -> None:
        for consumer in consumers:
            consumer.start()

    async def stop() -> None:
        await asyncio.gather(*(consumer.stop(grace) for consumer in consumers))

    broker.run(start())
    try:
        yield
    finally:
        broker.run(stop())


class _Consumer:
    def __init__(self, broker: Broker, subscription: Subscription, dead_letters: str) -> None:
        self._broker, self._dead_letters = broker, dead_letters
        self._subscription, self._queue, self._concurrency = subscription, subscription.queue, subscription.concurrency
        self._places = asyncio.Semaphore(self._concurrency)
        self._under_way: set[asyncio.Task[None]] = set()
        self._channel: AbstractChannel | None = None
        self._is_stopping = self._is_held_up = False

    def start(self) -> None:
        self._task = asyncio.create_task(self._keep_consuming())

    async def stop(self, grace: Callable[[], float]) -> None:
        """What is unfinished after the grace stays unacknowledged, so the broker gives it to another."""
        self._is_stopping = True
        self._task.cancel()
        clock = asyncio.get_running_loop().time
        began = clock()
        while self._under_way and clock() - began < grace():
            await asyncio.wait(self._under_way, timeout=0.1)
        for task in self._under_way:
            task.cancel()
        closing = [asyncio.ensure_future(self._channel.close())] if self._channel else []
        await asyncio.wait([self._task, *self._under_way, *closing], timeout=2)

    async def _keep_consuming(self) -> None:
        said = None
        while True:
            try:
                await self._consume()
                said = None
            except (Exception, asyncio.CancelledError) as error:
                if is_own_cancellation(error):
                    raise
                # The link reports an outage itself.
                if repr(error) != said and not self._broker.consuming.trouble:
                    log.warning("the queue %r cannot be read, and will be tried again: %r", self._queue, error)
                said = repr(error)
            await asyncio.sleep(RECONNECT_AFTER)

    async def _consume(self) -> None:
        """Returns when the channel is closed, or the queue deleted."""
        link, ended = self._broker.consuming, asyncio.Event()
        for name in (self._dead_letters, self._queue):
            await link.ensure_queue(name)
        self._channel = channel = await link.channel()
        channel.closing.add_done_callback(lambda _: ended.set())
        channel.on_consumer_cancel_callbacks.add(lambda _: ended.set())
        await channel.basic_qos(prefetch_count=min(self._concurrency, 65_535))
        await channel.basic_consume(self._queue, self._receive)
        await ended.wait()
        await channel.close()

    async def _receive(self, message: DeliveredMessage) -> None:
        # A task of our own, which unlike the channel's is not cancelled when the connection is lost.
        task = asyncio.create_task(self._take(message))
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)

    async def _take(self, message: DeliveredMessage) -> None:
        async with self._places:
            if self._is_stopping or message.channel.is_closed:
                return
            with continuing(from_headers(message.header.properties.headers or {})):
                try:
                    await self._handle_patiently(message)
                except Exception as error:
                    await self._dead_letter(message, error)
            try:
                await message.channel.basic_ack(message.delivery_tag or 0)
            except Exception as error:
                log.info("a message from %r could not be acknowledged, and will come again: %r", self._queue, error)

    async def _handle_patiently(self, message: DeliveredMessage) -> None:
        pause = 0.1
        while not message.channel.is_closed:
            try:
                await self._handle(message)
                self._is_held_up = False
                return
            except DataRefused:
                raise
            except (StoreError, OutcomeUnknown) as error:
                if not self._is_held_up:
                    log.warning("the queue %r waits for the database: %s", self._queue, error)
                self._is_held_up = True
                await asyncio.sleep(pause)
                pause = min(pause * 2, LONGEST_PAUSE)

    async def _handle(self, message: DeliveredMessage) -> None:
        try:
            found = envelope.decode(envelope.read(message.body))
        except BadMessage as error:
            await self._subscription.refuse(_with_properties(envelope.salvage(message.body), message), error)
            raise
        await self._subscription.handle(_with_properties(found, message))

    async def _dead_letter(self, message: DeliveredMessage, error: Exception) -> None:
        is_expected = isinstance(error, BadMessage)
        reason = hidden(storable(str(error) if is_expected else f"{type(error).__name__}: {error}"))[:2_000]
        log.error("a message from %r is dead-lettered: %s", self._queue, reason, exc_info=not is_expected)
        properties = _for_dead_letter(message.header.properties, reason, self._queue)
        while True:
            try:
                queue = self._dead_letters
                return await self._broker.publish(queue, message.body, properties, patience=None, needs=[queue])
            except DeliveryError as refusal:
                log.error("the dead-letter queue takes nothing, so the message is kept: %s", refusal)
                await asyncio.sleep(LONGEST_PAUSE)


def _for_dead_letter(given: Properties, reason: str, queue: str) -> Properties:
    """Without what the broker would act on: it would expire the letter, refuse it, or send copies elsewhere."""
    properties, own = copy(given), {"x-wakeful-reason": reason, "x-wakeful-queue": queue}
    properties.expiration = properties.user_id = None
    properties.headers = {name: each for name, each in (given.headers or {}).items() if name not in ("CC", "BCC")} | own
    try:
        if len(properties.marshal()) > MOST_PROPERTY_BYTES:
            raise ValueError("they are too long")
    except Exception as error:
        log.warning("a dead letter cannot keep its sender's headers: %s", error)
        properties.headers = dict(own)
    return properties


def _with_properties(found: Envelope, message: DeliveredMessage) -> Envelope:
    """The AMQP properties stand in for what the envelope leaves out."""
    given = message.header.properties
    for name in ("message_id", "correlation_id", "reply_to"):
        if getattr(found, name) is None:
            setattr(found, name, getattr(given, name))
    return found
