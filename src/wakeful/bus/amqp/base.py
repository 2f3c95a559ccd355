"""What the rest of the bus needs to know of RabbitMQ. It does not import aiormq, which is an optional extra."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from wakeful.errors import BadMessage


class ForeignAnswer(BadMessage):
    """An answer names an instance that this database does not have."""


@dataclass(frozen=True, slots=True)
class DatabaseQueue:
    """One database's own queue, for what the others pass on."""

    callbacks: str
    database: str

    @property
    def queue(self) -> str:
        return f"{self.callbacks}.{self.database}"

    @property
    def directory(self) -> str:
        """AMQP cannot list queues, so this one holds a message with the id of each database."""
        return f"{self.callbacks}.databases"


_T = TypeVar("_T")


def on_thread(function: Callable[[], _T]) -> "asyncio.Future[_T]":
    """A daemon thread of its own, as one that hangs must not keep the program from ending."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="wakeful message", daemon=True).start()
    return asyncio.wrap_future(future)


SEND_TIMEOUT = 60.0
"""For how many seconds a try waits out a broker's absence, unless its route has a timeout."""
SHORT_TIMEOUT = 5.0
"""For what can be done without, or holds up other work."""
