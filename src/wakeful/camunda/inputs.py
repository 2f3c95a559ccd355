"""The inputs by which a client starts an instance, or brings variables to one."""

from collections.abc import Collection

from wakeful.camunda.typed_variables import Cargo, Carrier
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
from wakeful.store.base.records import StartEvent, WorkKey


class StartVersion(Carrier):
    """Gives the id of the instance, or of the singleton that is running already."""

    is_new = True

    def __init__(self, identity: tuple[str, bytes], process: str, version: int, key: str | None, cargo: Cargo) -> None:
        super().__init__(identity[0], cargo)
        self._secret, self._target = identity[1], (process, version, key)

    def accept(self, draft: Draft) -> str:
        if running := draft.holder(*self._target):
            return running
        accept.start(draft.create(*self._target, self._secret, needs_latest=False), self.cargo.values, hold=False)
        return self.instance_id


class StartByMessage(Carrier):
    is_new = True

    def __init__(
        self,
        identity: tuple[str, bytes],
        start: StartEvent,
        name: str,
        key: str | None,
        cargo: Cargo,
        local: Cargo,
        user: str,
    ) -> None:
        super().__init__(identity[0], cargo, local)
        self._secret, self._start, self._name, self._key, self._user = identity[1], start, name, key, user

    def accept(self, draft: Draft) -> None:
        start, key = self._start, self._key
        if running := draft.holder(start.process, start.version, key, by_message=True):
            raise kept_from_starting(draft, self._name, start, key, running)
        step = draft.create(start.process, start.version, key, self._secret, needs_latest=False, by_message=True)
        accept.start_by_message(step, start.element, self._name, self.cargo.values | self.local.values, self._user)


class Deliver(Carrier):
    """Gives the id of the token that has got the message."""

    def __init__(self, subscription: WorkKey, name: str, cargo: Cargo, local: Cargo, user: str) -> None:
        super().__init__(subscription[0], cargo, local)
        self._number, self._name, self._user = subscription[1], name, user

    def accept(self, draft: Draft) -> int:
        token = draft.step().owner(self._number) if draft.exists else None
        if token:
            variables.write(draft.step(), variables.local_scope(draft.step(), token), self.local.values)
            message = Message("", self._name, self.cargo.values, draft.now, user=self._user)
            if accept.deliver(draft.step(), self._number, message):
                return token.id
        raise NotWaiting(f"instance {self.instance_id} no longer waits for the message {self._name!r}")


class SignalOne(Carrier):
    """A BPMN signal that no other instance hears."""

    needs_fresh_head = True

    def __init__(self, instance_id: str, name: str, cargo: Cargo, user: str) -> None:
        super().__init__(instance_id, cargo)
        self._name, self._user = name, user

    def accept(self, draft: Draft) -> None:
        step = draft.step()
        if not step.lookups.listeners(BROADCASTS, self._name):
            raise NotWaiting(f"instance {self.instance_id} does not wait for the signal {self._name!r}")
        accept.receive(step, instance_messages.Broadcast(self._name, self.cargo.values, self._user))


class FinishTask(Carrier):
    def __init__(self, task: WorkKey, cargo: Cargo, user: str) -> None:
        super().__init__(task[0], cargo)
        self._completion = CompleteTask(*task, None, cargo.values, user, {})

    def accept(self, draft: Draft) -> None:
        self._completion.apply(draft)


class EditVariables(Carrier):
    def __init__(self, instance_id: str, cargo: Cargo, deletions: Collection[str], user: str) -> None:
        super().__init__(instance_id, cargo)
        self._deletions, self._user = deletions, user

    def accept(self, draft: Draft) -> None:
        with correcting_unsent_calls(draft):
            if self.cargo.values:
                set_variables.set_variables(draft.step(), Place(), {}, self.cargo.values, self._user)
            set_variables.delete_variables(draft.step(), self._deletions, self._user)
