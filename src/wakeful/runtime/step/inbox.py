"""Inputs that a caller's transaction or another instance has stored. The instance's next step applies them first."""

import logging
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from wakeful.core import accept
from wakeful.core.data import instance_messages
from wakeful.core.data.state import UNDECODABLE
from wakeful.core.flow import termination
from wakeful.errors import (
    AmbiguousSignal,
    CannotRepair,
    Conflict,
    ExpressionError,
    InstanceEnded,
    InvalidArgument,
    Misuse,
    NotWaiting,
    TaskClaimed,
    UnknownTask,
    UnknownTransition,
    UnreadableState,
    UnstorableValue,
)
from wakeful.failure import Failure
from wakeful.runtime.base import type_info
from wakeful.runtime.step import correlation, damage, inputs, repairs, shared_messages
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import Command
from wakeful.store.base.records import StoredInput
from wakeful.values import Encoded, Payload

log = logging.getLogger("wakeful")

_REFUSALS = (
    AmbiguousSignal,
    CannotRepair,
    Conflict,
    ExpressionError,
    InstanceEnded,
    NotWaiting,
    UnknownTransition,
    UnstorableValue,
    InvalidArgument,
    Misuse,
    TaskClaimed,
    UnknownTask,
)


# Tags and field names are the stored format.
class _Signal(Struct, tag="signal"):
    at: str | None
    wait: str | None
    transition: str | None
    values: Encoded
    user: str | None = None


class _Reply(Struct, tag="reply"):
    token: str
    payload: Payload
    transition: str | None


class _Fault(Struct, tag="fault"):
    token: str
    fault: Failure
    values: Encoded


class _Cancel(Struct, tag="cancel"):
    user: str | None = None


class _Assign(Struct, tag="assign"):
    task: int
    user: str | None
    only_if_free: bool
    expected: str | None = None
    by: str | None = None


class _Complete(Struct, tag="complete"):
    task: int
    transition: str | None
    values: Encoded
    user: str | None = None
    expected: Encoded = {}


class _Collect(Struct, tag="collect"):
    mailbox: str
    message: int
    subscription: int


class _GoOn(Struct, tag="go-on"):
    pass


class GoOn(Command):
    """Has an instance that a caller's transaction has started take its first step."""

    def apply(self, draft: Draft) -> None:
        draft.step()


_Stored = (
    _Collect
    | _GoOn
    | _Signal
    | _Reply
    | _Fault
    | _Cancel
    | _Assign
    | _Complete
    | repairs.Order
    | instance_messages.InstanceMessage
)
_decode = msgspec.msgpack.Decoder(_Stored).decode
_GIVE_WAY = msgspec.msgpack.encode(instance_messages.YieldRequest(0, 0)).partition(b"program")[0]
"""How each such letter begins, which saves decoding all the others twice."""


class _ReadLetter(Command):
    def __init__(self, instance_id: str, letter: instance_messages.InstanceMessage) -> None:
        self.instance_id, self._letter = instance_id, letter

    def apply(self, draft: Draft) -> None:
        if isinstance(self._letter, instance_messages.Begin):
            draft.begin(self._letter)
        elif isinstance(self._letter, instance_messages.Share):
            shared_messages.receive(draft, self._letter)
        elif isinstance(self._letter, instance_messages.NotifyOnEnd):
            termination.add_end_notification(draft.step(), self._letter.on_end)
        elif draft.head.ended_at is None:
            accept.receive(draft.step(), self._letter)
            if isinstance(signal := self._letter, instance_messages.Broadcast) and signal.labels:
                given = type_info.read(signal.labels)
                type_info.replace(draft.environment.store, draft.head, draft.effects, signal.values, given)


class _ReadEnding(inputs.Ending):
    def __init__(
        self, instance_id: str, letter: instance_messages.CallerGone | instance_messages.CancelRequest
    ) -> None:
        self.instance_id, self._letter = instance_id, letter

    def apply(self, draft: Draft) -> None:
        author = {"user": self._letter.user} if self._letter.user else {}
        if draft.head.ended_at:
            return
        if self.found_damage is None:
            accept.receive(damage.sound_step(draft), self._letter)
        elif isinstance(self._letter, instance_messages.CancelRequest):
            damage.cancel(draft, self.found_damage, {"by": self._letter.by} | author)
        else:
            damage.cancel(draft, self.found_damage, {"by": "caller"} | author, tells_caller=False)


def encode(command: Command) -> bytes:
    stored: Struct
    match command:
        case inputs.Signal():
            stored = _Signal(command.at, command.wait, command.transition, command.values, command.user)
        case inputs.Reply():
            stored = _Reply(command.token, command.payload, command.transition)
        case inputs.ReportFault():
            stored = _Fault(command.token, command.fault, command.values)
        case repairs.Repair():
            stored = command.exact
        case inputs.AssignTask():
            stored = _Assign(command.number, command.user, command.only_if_free, command.expected, command.by)
        case inputs.CompleteTask():
            stored = _Complete(command.number, command.transition, command.values, command.user, command.expected)
        case correlation.Collect():
            stored = _Collect(command.mailbox, command.message, command.subscription)
        case GoOn():
            stored = _GoOn()
        case _:
            assert isinstance(command, inputs.Cancel)
            stored = _Cancel(command.user)
    return msgspec.msgpack.encode(stored)


def decode(stored: StoredInput) -> tuple[str, Command]:
    try:
        decoded = _decode(stored.data)
    except UNDECODABLE as error:
        raise UnreadableState(f"a stored input cannot be read: {error}") from error
    match decoded:
        case _Signal(at, wait, transition, values, user):
            return "signal", inputs.Signal(stored.instance_id, at, wait, transition, values, user)
        case _Reply(token, payload, transition):
            return "reply", inputs.Reply(token, payload, transition)
        case _Fault(token, fault, values):
            return "fault", inputs.ReportFault(token, fault, values)
        case _Cancel(user):
            return "cancel", inputs.Cancel(stored.instance_id, user)
        case repairs.Set() | repairs.Skip() | repairs.Move():
            return type(decoded).__name__.lower(), repairs.Repair(stored.instance_id, decoded)
        case _Assign(task, user, only_if_free, assignee, by):
            return "assign", inputs.AssignTask(stored.instance_id, task, user, only_if_free, assignee, by)
        case _Complete(task, transition, values, user, expected):
            return "complete", inputs.CompleteTask(stored.instance_id, task, transition, values, user, expected)
        case _Collect(mailbox, message, subscription):
            return "message", correlation.Collect(stored.instance_id, mailbox, message, subscription)
        case _GoOn():
            return "start", GoOn(stored.instance_id)
        case instance_messages.CallerGone() | instance_messages.CancelRequest():
            return "letter", _ReadEnding(stored.instance_id, decoded)
        case letter:
            return "letter", _ReadLetter(stored.instance_id, letter)


class ApplyStored(Command):
    """Lives for one round. Its caller has long returned, so a refusal goes into the history."""

    def __init__(self, stored: StoredInput) -> None:
        self.instance_id, self._stored = stored.instance_id, stored
        self._kind = "input"
        self._command: Command | None = None
        self._trouble: Exception | None = None

    def request_for_a_turn(self) -> instance_messages.YieldRequest | None:
        data = self._stored.data
        with suppress(*UNDECODABLE):  # Applying it tells of the damage.
            return (
                msgspec.msgpack.decode(data, type=instance_messages.YieldRequest)
                if data[: len(_GIVE_WAY)] == _GIVE_WAY
                else None
            )
        return None

    def apply(self, draft: Draft) -> Any:
        if self._trouble is None:
            if self._command is None:
                self._kind, self._command = decode(self._stored)
            draft.effects.release(self._stored.number)
            return self._command.apply(draft)
        if self._kind == "letter" or not isinstance(self._trouble, _REFUSALS):
            draft.stuck_input = self._trouble
            return None
        draft.effects.release(self._stored.number)
        draft.effects.record("stale", None, {"answer": self._kind, "reason": str(self._trouble)})
        return "stale"

    def refuse(self, error: Exception) -> None:
        if isinstance(self._command, inputs.Ending):
            self._command.refuse(error)
            if self._command.error is None:
                return
        self._trouble = error

    def settle(self) -> None:
        if self.result in ("stale", "duplicate"):
            log.warning("%s %s for instance %s changed nothing", self.result, self._kind, self.instance_id)
