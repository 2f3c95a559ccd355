"""A program's access to the broker, opened on first use."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from wakeful.bus.amqp.base import SEND_TIMEOUT, ConsumerConfig, DatabaseQueue
from wakeful.bus.envelope import Envelope
from wakeful.errors import DeliveryError, GiveUp, UnstorableValue
from wakeful.settings import Settings, needing_extra

if TYPE_CHECKING:
    from wakeful.bus.amqp.connection import Broker


class AmqpClient:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.url = settings.amqp if settings.routing else None
        self.callbacks, self.commands = f"{settings.queue_prefix}.callbacks", f"{settings.queue_prefix}.commands"
        self._brokers: dict[int, Broker] = {}
        """By process: a forked child has no use for its parent's, whose thread is gone."""
        self._lock = threading.Lock()
        if self.url:
            with needing_extra("amqp", "RabbitMQ"):
                from wakeful.bus.amqp.connection import Broker as make_broker
            self._make_broker = make_broker

    @property
    def broker(self) -> "Broker":
        if not self.url:
            raise DeliveryError("this program has no broker: set `amqp`")
        with self._lock:
            if os.getpid() not in self._brokers:
                self._brokers[os.getpid()] = self._make_broker(self.url, f"{self._settings.queue_prefix}.dead")
            return self._brokers[os.getpid()]

    def close(self) -> None:
        if broker := self._brokers.pop(os.getpid(), None):
            broker.close()

    def send(
        self,
        queue: str,
        message: Envelope,
        max_wait: float = SEND_TIMEOUT,
        exchange: str = "",
        declare: bool = False,
        database_queue: DatabaseQueue | None = None,
    ) -> None:
        """Blocks until the broker has confirmed. A request from the engine comes with its `database_queue`."""
        # An answer to a queue that no worker has made yet would be dropped.
        needs: list[str | DatabaseQueue] = [self.callbacks, database_queue] if database_queue else []
        if declare or queue == self.commands:
            needs.append(queue)
        try:
            broker = self.broker
            room_within = max_wait if queue == self.callbacks else 0
            broker.run(broker.send(queue, message, max_wait, exchange, needs, room_within))
        except UnstorableValue as error:
            raise GiveUp(str(error)) from None

    def count_dead_letters(self) -> dict[str, int]:
        """By queue. Raises ConnectionError if the broker cannot be asked."""
        return self.broker.run(self.broker.count_dead_letters()) if self.url else {}

    def consuming(self, configs: Sequence[ConsumerConfig], grace: Callable[[], float]) -> AbstractContextManager[None]:
        from wakeful.bus.amqp.consumer import consuming

        return consuming(self.broker, configs, self._settings, grace)
