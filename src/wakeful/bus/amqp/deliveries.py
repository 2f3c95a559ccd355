"""Decides whether a delivered message is handled now, put back or only acknowledged, as it may have come before."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

from aiormq.abc import DeliveredMessage
from aiormq.exceptions import ChannelLockedResource

from wakeful.bus.amqp.base import SHORT_TIMEOUT, ConsumerConfig, on_thread
from wakeful.bus.amqp.connection import UNSENT, Broker, LazyConnection, ignoring_outage
from wakeful.bus.amqp.dispatch import Handler
from wakeful.bus.amqp.redelivery import CRASHES, DELIVERIES, Quarantine, copied, count_in, identity
from wakeful.failure import Failure

log = logging.getLogger("wakeful")

MAX_REMEMBERED = 70_000
"""More than the broker hands to a consumer at once."""
MAX_DELIVERIES = 10
"""Half of the limit that RabbitMQ 4 gives a quorum queue."""
TIME_TO_MARK = 0.25
"""The host that has lost a request hears of it only as the next one gets it."""
ASK_AGAIN_AFTER = 0.75


class Deliveries:
    def __init__(
        self, broker: Broker, config: ConsumerConfig, quarantine: Quarantine, switch: Callable[[], Awaitable[None]]
    ) -> None:
        """`switch` pauses the consumer, if that is due."""
        self._broker, self._quarantine, self._switch = broker, quarantine, switch
        self._config, self._queue, self._handler = config, config.queue, Handler(broker, config)
        self._running = RunningCalls(broker.consuming, self._queue)
        self._unacknowledged: dict[str, asyncio.Future[bool] | None] = {}
        """By identity, and once its handling has begun, with whether that came to its end.

        The broker takes a message back when the connection is lost or `consumer_timeout` passes. Its handling goes on.
        """
        self.slots, self.prefetch = asyncio.Semaphore(config.concurrency), min(config.concurrency, 65_535)
        self.is_stopping = False

    async def mark_running(self) -> None:
        """The broker has taken back every message."""
        if self._config.has_effects and (ids := [id for id, begun in self._unacknowledged.items() if begun]):
            await self._running.mark(ids)

    async def unmark_all(self) -> None:
        for id in list(self._running.marked):
            await self._running.unmark(id)

    async def take(self, message: DeliveredMessage) -> None:
        id, crashes, is_again = identity(message), count_in(message, CRASHES), bool(message.redelivered)
        was_here = id in self._unacknowledged and (is_again or crashes is not None)
        if was_here and (earlier := self._unacknowledged[id]):
            await self._follow(message, id, earlier)
            return
        if crashes is not None and not is_again and await self._leave_to_its_host(message, id):
            return
        crashes, counts = crashes or 0, self._config.crash_counts
        if is_again:
            crashes += not was_here
            if self._config.has_effects and not was_here:
                await asyncio.sleep(TIME_TO_MARK)
            keeps_place = counts and (count_in(message, DELIVERIES) or 0) < MAX_DELIVERIES
            if not keeps_place and await self._put_back(message, 0 if counts else crashes):
                self._unacknowledged.pop(id, None)
                return
            if counts and not was_here:
                crashes = await self._handler.retrying_outages(partial(on_thread, counts.count_crash, id))
        self._unacknowledged[id] = None
        if len(self._unacknowledged) > MAX_REMEMBERED:
            del self._unacknowledged[next(iter(self._unacknowledged))]
        if await self._handle_in_turn(message, id, crashes):
            if counts and is_again:
                await self._handler.retrying_outages(partial(on_thread, counts.forget_crashes, id))
            await self._acknowledge(message, id)
        elif await self.hand_back(message):
            self._unacknowledged.pop(id, None)

    async def _follow(self, message: DeliveredMessage, id: str, earlier: "asyncio.Future[bool]") -> None:
        """It has come again while it is being handled here, or after. So it has killed nobody."""
        is_counted = message.redelivered or count_in(message, CRASHES)
        if not earlier.done() and is_counted and await self._put_back(message, 0):
            return
        if await asyncio.shield(earlier):
            await self._acknowledge(message, id)

    async def _leave_to_its_host(self, message: DeliveredMessage, id: str) -> bool:
        if not (self._config.has_effects and await self._running.is_elsewhere(id)):
            return False
        await asyncio.sleep(ASK_AGAIN_AFTER)
        return await self._put_back(message, 0)

    async def _handle_in_turn(self, message: DeliveredMessage, id: str, crashes: int) -> bool:
        """False if it was not begun."""
        quarantine, config = self._quarantine, self._config
        async with AsyncExitStack() as stack:
            if config.give_up and crashes >= quarantine.suspect_after:
                if quarantine.is_on and not config.is_ordered:
                    return False
                await stack.enter_async_context(quarantine.alone())
            elif config.is_ordered:
                await quarantine.until_over()
            await stack.enter_async_context(self.slots)
            await quarantine.until_settled()
            if self.is_stopping or message.channel.is_closed:
                return False
            self._unacknowledged[id] = ended = asyncio.get_running_loop().create_future()
            stack.callback(lambda: None if ended.done() else ended.set_result(False))
            cause = f"the program that took the message died or hung {crashes} times in a row"
            crash = Failure("WorkerCrashed", cause) if crashes >= quarantine.give_up_after else None
            await self._handler.handle(message, crash)
            ended.set_result(True)
            return True

    async def _acknowledge(self, message: DeliveredMessage, id: str) -> None:
        with ignoring_outage(f"a message from {self._queue!r} will come again"):
            await message.channel.basic_ack(message.delivery_tag or 0)
            self._unacknowledged.pop(id, None)
            await self._running.unmark(id)

    async def hand_back(self, message: DeliveredMessage) -> bool:
        """So that it counts as no crash. One that must keep its place goes back when the channel is closed."""
        if self._config.is_ordered:
            return False
        await self._switch()  # Or the copy would come straight back.
        return await self._put_back(message, count_in(message, CRASHES) or 0)

    async def _put_back(self, message: DeliveredMessage, crashes: int) -> bool:
        """Replace it by a copy at the end of the queue, which is also new to a delivery limit."""
        if message.channel.is_closed:
            return False
        with self._quarantine.moving():
            try:
                properties = copied(message, {CRASHES: crashes})
                await self._broker.publish(self._queue, message.body, properties, SHORT_TIMEOUT)
            except UNSENT as error:
                log.warning("a message cannot be put back into %r: %s", self._queue, error)
                return False
            with ignoring_outage(f"a message from {self._queue!r} will come twice"):
                await message.channel.basic_ack(message.delivery_tag or 0)
                # An acknowledgement has no answer, so only a later one shows that the broker has it.
                await message.channel.basic_qos(prefetch_count=self.prefetch)
            return True


class RunningCalls:
    """The broker takes a request back after `consumer_timeout`, though its host is still working on it.

    That host then marks it with an exclusive queue, which goes if the host dies. The others leave the request to it.
    """

    def __init__(self, connection: LazyConnection, queue: str) -> None:
        self._connection, self._prefix = connection, f"{queue}.running."
        self.marked: set[str] = set()

    async def mark(self, ids: list[str]) -> None:
        with ignoring_outage("another host may run a request that is running here"):
            channel = await self._connection.channel()
            for id in ids:
                self.marked.add(id)
                await channel.queue_declare(self._prefix + id, exclusive=True)
            await channel.close()

    async def unmark(self, id: str) -> None:
        if id in self.marked:
            self.marked.remove(id)
            with ignoring_outage("the mark of a request goes with its connection"):
                channel = await self._connection.channel()
                await channel.queue_delete(self._prefix + id)
                await channel.close()

    async def is_elsewhere(self, id: str) -> bool:
        with ignoring_outage("it is not known whether another host runs a request"):
            try:
                await self._connection.state(self._prefix + id)
            except ChannelLockedResource:
                return True
        return False
