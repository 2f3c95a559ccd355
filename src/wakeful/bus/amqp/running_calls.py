"""The broker takes a request back after `consumer_timeout`, though its host is still working on it.

That host then marks it with an exclusive queue, which goes if the host dies, and the others leave the request to it.
"""

from collections.abc import Iterable

from aiormq.exceptions import ChannelLockedResource

from wakeful.bus.amqp.connection import LazyConnection, unless_closed


class RunningCalls:
    def __init__(self, connection: LazyConnection, queue: str) -> None:
        self._connection, self._prefix = connection, f"{queue}.running."
        self.marked: set[str] = set()

    async def mark(self, ids: Iterable[str]) -> None:
        async def declare(ids: list[str]) -> None:
            channel = await self._connection.channel()
            for id in ids:
                self.marked.add(id)
                await channel.queue_declare(self._prefix + id, exclusive=True)
            await channel.close()

        if ids := list(ids):
            await unless_closed(declare(ids), "another host may run a request that is running here")

    async def unmark(self, id: str) -> None:
        async def delete() -> None:
            channel = await self._connection.channel()
            await channel.queue_delete(self._prefix + id)
            await channel.close()

        if id in self.marked:
            self.marked.remove(id)
            await unless_closed(delete(), "the mark of a request goes with its connection")

    async def is_elsewhere(self, id: str) -> bool:
        is_locked = False

        async def ask() -> None:
            nonlocal is_locked
            try:
                await self._connection.state(self._prefix + id)
            except ChannelLockedResource:
                is_locked = True

        await unless_closed(ask(), "it is not known whether another host runs a request")
        return is_locked
