"""Publishing messages and BPMN signals, and forgetting the messages that were never delivered."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from wakeful.core.data.effects import BROADCASTS, Message
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.base.message_expiry import still_awaited
from wakeful.runtime.step import correlation
from wakeful.runtime.step.submission import Submission, scoped_key
from wakeful.runtime.submitter import Submitter
from wakeful.runtime.worker.maintenance import IsStopping, MaintenanceTask
from wakeful.runtime.worker.supervisor import Supervisor
from wakeful.values import Encoded
from wakeful.views import messages_and_tasks

DISCARD_BATCH = 100


class MessageService:
    def __init__(self, environment: Environment, supervisor: Supervisor, submitter: Submitter) -> None:
        self._environment, self._submitter = environment, submitter
        supervisor.maintenance.add(
            MaintenanceTask("expired messages", environment.settings.retention.every, self._forget_expired)
        )

    def publish(self, message: Message, idempotency_key: object, connection: object) -> messages_and_tasks.Receipt:
        send = correlation.Send(message)
        submission = Submission(send, "", scoped_key(send.key_scope(""), idempotency_key))
        message.idempotency_key = submission.idempotency_key or ""
        self._submitter.submit_all((submission,), connection)
        if not submission.outcome() and submission.is_repeat and self._is_lost(message):
            submission = Submission(correlation.Send(replace(message, is_repeat=True)), "")
            self._submitter.submit_all((submission,), connection)
        return messages_and_tasks.Receipt(submission.outcome() or None, submission.is_repeat)

    def broadcast(
        self, name: str, values: Encoded, user: str, idempotency_key: object, connection: object, types: bytes = b""
    ) -> None:
        """`types` is the encoded type info of the values."""
        message = Message(BROADCASTS, name, values, self._environment.now(), user=user, labels=types)
        self._submitter.submit(correlation.Send(message), "", idempotency_key, connection)

    def discard_lost(self, found: Iterator[messages_and_tasks.Message]) -> int:
        lost, count = (each.id for each in found if each.status in ("expired", "refused")), 0
        while ids := list(islice(lost, DISCARD_BATCH)):
            count += self._environment.store.messages.discard(ids)
        return count

    def _forget_expired(self, is_stopping: IsStopping) -> None:
        while self._environment.store.messages.forget(self._environment.now()) and not is_stopping():
            pass

    def _is_lost(self, repeat: Message) -> bool:
        """Whether the message that was first sent under its idempotency key has expired undelivered."""
        store, now = self._environment.store, repeat.published_at
        first = store.messages.first_sent(repeat, now)
        return first is not None and not still_awaited(self._environment, [first], or_perhaps=False)
