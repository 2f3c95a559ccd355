"""The Engine's messages and BPMN signals."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

from msgspec.structs import replace

from wakeful.core.data.effects import BROADCASTS, Message
from wakeful.core.data.state import DEFAULT_TTL
from wakeful.engine import queries
from wakeful.engine.base import EngineBase, receipt_for
from wakeful.runtime.base.arguments import Span, seconds
from wakeful.runtime.base.message_expiry import still_awaited
from wakeful.runtime.step import correlation
from wakeful.runtime.worker.maintenance import Chore, IsStopping
from wakeful.values import as_key, check_name, encode_variables
from wakeful.views import messages_and_tasks


class Messaging(EngineBase):
    def publish(
        self,
        name: str,
        *,
        key: object = None,
        variables: object = None,
        ttl: Span | None = None,
        user: str | None = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> messages_and_tasks.Receipt:
        """Send a message to the one wait with its name and key, else start a process with it, else buffer it.

        It is buffered for `ttl`. With a `ttl` of 0 it is delivered now, or refused. With none it is buffered for a day,
        and longer for an instance that is suspended or held.
        """
        name, mailbox = check_name(name, "a message's name"), as_key(key, "key") or ""
        now, lasts = self._environment.now(), DEFAULT_TTL if ttl is None else timedelta(seconds=seconds(ttl, "ttl"))
        message = Message(mailbox, name, encode_variables(variables), now, now + lasts if lasts else None)
        receipt = receipt_for("publish", f"{name}\n{mailbox}", idempotency_key)
        message.has_default_ttl, message.receipt = ttl is None, receipt or ""
        message.user = self._environment.user(user)
        send = correlation.Send(message)
        receiver = self._execute(send, connection, receipt)
        if send.is_repeat and not receiver and self._is_lost(message):
            send = correlation.Send(replace(message, is_repeat=True))
            receiver = self._execute(send, connection)
        return messages_and_tasks.Receipt(receiver or None, send.is_repeat)

    def broadcast(
        self,
        name: str,
        variables: object = None,
        *,
        user: str | None = None,
        idempotency_key: object = None,
        connection: object = None,
    ) -> None:
        """Send a BPMN signal to all that listen for it now, and start the processes that begin with it."""
        name = check_name(name, "a signal's name")
        values, author = encode_variables(variables), self._environment.user(user)
        send = correlation.Send(Message(BROADCASTS, name, values, self._environment.now(), user=author))
        self._execute(send, connection, receipt_for("broadcast", name, idempotency_key))

    def messages(self, name: str | None = None, key: object = None) -> Iterator[messages_and_tasks.Message]:
        """Those that are not delivered, oldest first, read a page at a time."""
        return queries.messages(self._environment, as_key(name, "name"), as_key(key, "key"))

    def discard_messages(self, name: str, key: object = None) -> int:
        """Delete those that have expired or were refused, which ends their finding and alert. Gives their number."""
        found, count = self.messages(check_name(name, "a message's name"), key), 0
        lost = (each.id for each in found if each.status in ("expired", "refused"))
        while ids := list(islice(lost, queries.PAGE)):
            count += self._environment.store.expired_messages.discard(ids)
        return count

    def _wire(self) -> None:
        self._host.chores.add(Chore("expired messages", self.settings.retention.every, self._forget_expired_messages))
        super()._wire()

    def _forget_expired_messages(self, is_stopping: IsStopping) -> None:
        while self._environment.store.expired_messages.forget(self._environment.now()) and not is_stopping():
            pass

    def _is_lost(self, repeat: Message) -> bool:
        """Whether the message that was first sent under its idempotency key has expired undelivered."""
        store, now = self._environment.store, repeat.published_at
        first = store.expired_messages.first_sent(repeat, now)
        return first is not None and not still_awaited(self._environment, [first], or_perhaps=False)
