"""The inputs by which a client starts an instance, or brings variables to one."""

from collections.abc import Collection

from wakeful.camunda.typed_variables import TypedInput
from wakeful.core import accept
from wakeful.core.data import instance_messages
from wakeful.core.data.effects import BROADCASTS, Message
from wakeful.core.kernel import variables
from wakeful.core.repair import set_variables
from wakeful.core.repair.locate import Place
from wakeful.errors import NotWaiting
from wakeful.runtime.step.correlation import kept_from_starting
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import CompleteTask
from wakeful.runtime.step.unsent_calls import correcting_unsent_calls
from wakeful.store.base.records import StartEvent


class StartVersion(TypedInput, frozen=True):
    """Gives the id of the instance, or of the singleton that is running already."""

    is_new = True

    process: str
    version: int
    key: str | None
    secret: bytes

    def accept(self, draft: Draft) -> str:
        if running := draft.holder(self.process, self.version, self.key):
            return running
        accept.start(
            draft.create(self.process, self.version, self.key, self.secret, needs_latest=False),
            self.typed.values,
            waits_for_signal=False,
        )
        return draft.id


class StartByMessage(TypedInput, frozen=True):
    is_new = True

    start: StartEvent
    name: str
    key: str | None
    secret: bytes
    user: str

    def accept(self, draft: Draft) -> None:
        start, key = self.start, self.key
        if running := draft.holder(start.process, start.version, key, by_message=True):
            raise kept_from_starting(draft.environment, self.name, start, key, running)
        step = draft.create(start.process, start.version, key, self.secret, needs_latest=False, by_message=True)
        accept.start_by_message(step, start.element, self.name, self.typed.values | self.local.values, self.user)


class Deliver(TypedInput, frozen=True):
    """Gives the id of the token that has got the message."""

    subscription: int
    name: str
    user: str

    def accept(self, draft: Draft) -> int:
        token = draft.step().owner(self.subscription) if draft.exists else None
        if token:
            variables.write(draft.step(), variables.local_scope(draft.step(), token), self.local.values)
            message = Message("", self.name, self.typed.values, draft.now, user=self.user)
            if accept.deliver(draft.step(), self.subscription, message):
                return token.id
        raise NotWaiting(f"instance {draft.id} no longer waits for the message {self.name!r}")


class SignalOne(TypedInput, frozen=True):
    """A BPMN signal that no other instance hears."""

    needs_fresh_head = True

    name: str
    user: str

    def accept(self, draft: Draft) -> None:
        step = draft.step()
        if not step.lookups.listeners(BROADCASTS, self.name):
            raise NotWaiting(f"instance {draft.id} does not wait for the signal {self.name!r}")
        accept.receive(step, instance_messages.Broadcast(self.name, self.typed.values, self.user))


class FinishTask(TypedInput, frozen=True):
    task: int
    user: str

    def accept(self, draft: Draft) -> None:
        CompleteTask(self.task, None, self.typed.values, self.user).apply(draft)


class EditVariables(TypedInput, frozen=True):
    deletions: Collection[str]
    user: str

    def accept(self, draft: Draft) -> None:
        with correcting_unsent_calls(draft):
            if self.typed.values:
                set_variables.set_variables(draft.step(), Place(), {}, self.typed.values, self.user)
            set_variables.delete_variables(draft.step(), self.deletions, self.user)
