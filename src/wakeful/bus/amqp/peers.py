"""Passes an answer from database to database, until one takes it or none is left to ask."""

import asyncio
import logging
import math
import re
from dataclasses import replace
from secrets import token_hex

from aiormq import spec
from aiormq.abc import AbstractChannel, DeliveredMessage
from aiormq.exceptions import ChannelAccessRefused

from wakeful.bus.amqp.base import SHORT_TIMEOUT, DatabaseQueue, ForeignAnswer
from wakeful.bus.amqp.connection import (
    CONNECT_SECONDS,
    RECONNECT_AFTER,
    SINCE,
    Broker,
    ignoring_outage,
    minutes_now,
    register,
)
from wakeful.bus.amqp.redelivery import ASKED, copied, count_in
from wakeful.errors import BadMessage
from wakeful.runtime.worker.maintenance import LOOK_EVERY, IsStopping

log = logging.getLogger("wakeful")

WAITS_FOR = 24 * 60
"""For so many minutes an answer waits for a database whose workers are stopped."""
LISTED_FOR = 30 * 24 * 60
FRESH_FOR = TIME_TO_END = 1.0
"""In seconds."""


class Peers:
    def __init__(self, broker: Broker, database_queue: DatabaseQueue) -> None:
        self._broker, self._own = broker, database_queue
        self._is_running: dict[DatabaseQueue, bool] = {}
        """Of each other database, as last read."""
        self._read_at, self._lock = -math.inf, asyncio.Lock()
        self._has_warned = False

    async def pass_on(self, message: DeliveredMessage, error: ForeignAnswer) -> None:
        """Raises BadMessage if it is to be dead-lettered."""
        asked, since = {*_asked(message), self._own.database}, count_in(message, SINCE) or minutes_now()
        properties = copied(message, {ASKED: " ".join(sorted(asked)), SINCE: since})

        while True:
            with ignoring_outage("an answer will be passed on later"):
                others = await self._others(asked)
                if not others:
                    raise error
                peer = max(others, key=others.__getitem__)
                if not others[peer] and minutes_now() - since >= WAITS_FOR:
                    raise BadMessage(f"{error}; it has waited a day for the database that reads {peer.queue!r}")
                return await self._broker.publish(peer.queue, message.body, properties, None)
            self._read_at = -math.inf
            await asyncio.sleep(RECONNECT_AFTER)

    def take_back(self, is_stopping: IsStopping) -> None:
        """What waits for a stopped database goes round again, as another may have come back, or its time be up."""

        async def until_stopped() -> None:
            task = asyncio.create_task(self._take_back())
            while not (task.done() or is_stopping()):
                await asyncio.wait([task], timeout=LOOK_EVERY)
            await asyncio.wait([task], timeout=TIME_TO_END)
            task.cancel()  # Its end is not awaited, as a broker with an alarm does not let a channel close.

        self._broker.run(until_stopped())

    async def _take_back(self) -> None:
        with ignoring_outage("answers will be taken back later"):
            await self._broker.consuming.ensure_queue(self._own.callbacks)
            for peer, is_running in (await self._others(set(), fresh_for=0)).items():
                if not is_running:
                    await self._empty(peer)

    async def _empty(self, peer: DatabaseQueue) -> None:
        channel = await self._broker.consuming.channel()
        try:
            for _ in range((await channel.queue_declare(peer.queue, passive=True)).message_count or 0):
                message = await channel.basic_get(peer.queue)
                if not isinstance(message.delivery, spec.Basic.GetOk):
                    break
                properties = copied(message, {ASKED: " ".join(_asked(message)), SINCE: count_in(message, SINCE)})
                queue = peer.callbacks
                await self._broker.publish(queue, message.body, properties, SHORT_TIMEOUT, needs=[queue])
                await channel.basic_ack(message.delivery_tag or 0)
        finally:
            await channel.close()

    async def _others(self, asked: set[str], fresh_for: float = FRESH_FOR) -> dict[DatabaseQueue, bool]:
        def unasked() -> dict[DatabaseQueue, bool]:
            return {peer: runs for peer, runs in self._is_running.items() if peer.database not in asked}

        clock = asyncio.get_running_loop().time
        began = clock()
        async with self._lock:
            # That there is none must be read anew, as a database may just have joined.
            if self._read_at < began - (fresh_for if unasked() else 0):
                now = clock()
                async with asyncio.timeout(CONNECT_SECONDS):
                    self._is_running, self._read_at = await self._read(), now
        if any(self._is_running.values()) and not self._has_warned:
            self._has_warned = True
            log.warning("another database uses %r too, so answers are passed on", self._own.callbacks)
        return unasked()

    async def _read(self) -> dict[DatabaseQueue, bool]:
        while True:
            # Not on the consuming connection, which a memory alarm would block once it had published.
            channel = await self._broker.publishing.channel(confirms=True)
            try:
                return await self._look_up(channel, await self._entries(channel))
            except ChannelAccessRefused as error:
                if "exclusive use" not in str(error):
                    return {}  # The broker's user may not share a prefix.
            finally:
                await channel.close()
            await asyncio.sleep(0.02)

    async def _entries(self, channel: AbstractChannel) -> list[DeliveredMessage]:
        """Newest first. One program reads at a time, and a new entry for its own database shows it the end."""
        delivered: asyncio.Queue[DeliveredMessage] = asyncio.Queue()  # No more come than the directory holds.
        own = token_hex(8)
        await self._broker.consuming.ensure_directory(self._own)
        await channel.basic_consume(self._own.directory, delivered.put, exclusive=True)
        await register(channel, self._own, own)
        entries = [await delivered.get()]
        while entries[-1].header.properties.message_id != own:
            entries.append(await delivered.get())
        return entries[::-1]

    async def _look_up(self, channel: AbstractChannel, entries: list[DeliveredMessage]) -> dict[DatabaseQueue, bool]:
        """An entry is removed by acknowledging it. The rest go back when the channel is closed."""
        seen, found = set(), {}
        for entry in entries:
            peer = replace(self._own, database=entry.body.decode(errors="replace"))
            is_kept = peer not in seen and bool(re.fullmatch("[0-9a-f]{8}", peer.database))
            seen.add(peer)
            if is_kept and peer != self._own:
                state = await self._broker.consuming.state(peer.queue)
                is_unused = not (state and (state.message_count or state.consumer_count))
                if is_unused and minutes_now() - (count_in(entry, SINCE) or 0) > LISTED_FOR:
                    is_kept = False
                    await channel.queue_delete(peer.queue, if_unused=True, if_empty=True)
                elif state:
                    found[peer] = bool(state.consumer_count)
            if not is_kept:
                await channel.basic_ack(entry.delivery_tag or 0)
        return found


def _asked(message: DeliveredMessage) -> list[str]:
    asked = (message.header.properties.headers or {}).get(ASKED)
    return asked.split() if isinstance(asked, str) else []
