"""Routing messages and BPMN signals. A round routes at most one for each mailbox, which keeps their order."""

import logging
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from wakeful.core import accept
from wakeful.core.data import instance_messages
from wakeful.core.data.effects import BROADCASTS, Message, NewInstance, Routed
from wakeful.core.kernel import new_instances
from wakeful.errors import AmbiguousMessage, Misuse, NoReceiver
from wakeful.failure import Failure
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.base.leased_work import Job
from wakeful.runtime.step import shared_messages
from wakeful.runtime.step.draft import Draft, holder_of
from wakeful.runtime.step.inputs import Command
from wakeful.store.base.records import Change, StartEvent, WorkKey, claim_of
from wakeful.store.interface import Directory

log = logging.getLogger("wakeful")

MOST_LISTENERS = 1_000_000
COLLECTED_AT_ONCE = 100


class _Missed(Exception):
    """The wait ended between the routing and the step."""


class Flush(Command):
    """Routes, oldest first, the messages that were stored in a mailbox before it."""

    is_new = True
    _ahead: "Send | None" = None

    def __init__(self, mailbox: str, up_to: int | None = None) -> None:
        self.mailbox, self._up_to = mailbox, up_to
        self.instance_id = f"mailbox {mailbox}"

    def next_command(self, environment: Environment, now: datetime) -> Command | None:
        """What to do for it in this round."""
        if self._ahead and self._ahead.done:
            self.followers, self._ahead = [*self.followers, *self._ahead.followers], None
        oldest, newest = (self._up_to != 0 and environment.store.unrouted(self.mailbox)) or (None, 0)
        self._up_to = newest if self._up_to is None else self._up_to
        if oldest is None or oldest.id > self._up_to:
            self._up_to = 0
            return self.when_flushed(environment, now)
        if self._ahead is None or self._ahead.message.id != oldest.id:
            self._ahead = _SendStored(oldest)
            self._ahead.hops, self._ahead.halt = self.hops, self.halt
        return self._ahead.when_flushed(environment, now)

    def when_flushed(self, environment: Environment, now: datetime) -> Command | None:
        self.settle()
        return None


class RouteJob(Flush):
    """Whoever routes the message removes this job's work, so it needs no lease."""

    has_caller = False

    def __init__(self, job: Job) -> None:
        super().__init__(job.element, job.number)
        self._job = job

    def settle(self) -> None:
        self._job.let_go()
        self.done = True


class Send(Flush):
    _target: WorkKey | StartEvent | None = None
    _holder: str | None = None
    """The running instance that keeps it from starting another."""
    _has_several_waits = False
    _trouble: Exception | None = None
    """Raised only when it is applied: by then it is known whether it is a repeat, which no one refuses."""
    _replaced: Message | None = None

    def __init__(self, message: Message) -> None:
        super().__init__(message.mailbox)
        self.message = message

    def when_flushed(self, environment: Environment, now: datetime) -> Command:
        self.instance_id, self._target, self._trouble = f"mailbox {self.mailbox}", None, None
        if self.message.is_repeat:
            self._replaced = environment.store.expired_messages.first_sent(self.message, now)
            self.is_repeat = self._replaced is None
        if self.is_deliverable(now) and not self._is_needless():
            try:
                self._target = self.require_receiver(environment, environment.store)
            except (AmbiguousMessage, NoReceiver) as refusal:
                self._trouble = refusal
        if isinstance(target := self._target, StartEvent):
            self._choose_start(environment)
        elif target:
            self.instance_id = target[0]
        self.needs_fresh_head = isinstance(self._target, tuple)
        self.is_new = not self.needs_fresh_head
        return self

    def _choose_start(self, environment: Environment) -> None:
        """The first process whose key is free."""
        for start in self._starts:
            self._target, key = start, self.mailbox or None
            self._holder = holder_of(environment, environment.store, start.process, start.version, key, by_message=True)
            if self._holder is None:
                ((self.instance_id, self._secret),) = environment.new_identities(1)
                return

    def is_deliverable(self, now: datetime) -> bool:
        return True

    def _is_needless(self) -> bool:
        return self.message.is_repeat and self._replaced is None

    def require_receiver(self, environment: Environment, directory: Directory) -> WorkKey | StartEvent | None:
        """None if it is to be buffered, or is a signal."""
        message = self.message
        if message.mailbox == BROADCASTS:
            return None
        waits = directory.subscribers(message.mailbox, message.name, 2)
        what = f"the message {message.name!r} with {f'the key {message.mailbox!r}' if message.mailbox else 'no key'}"
        self._has_several_waits = len(waits) > 1
        if self._has_several_waits:
            if first := shared_messages.first_wait(environment, directory, message):
                return first.instance_id, first.number
            where = " and ".join(sorted({id for id, _ in waits}))
            raise AmbiguousMessage(f"{what} matches several waits, such as in {where}")
        self._starts = [] if waits else directory.starts("message", message.name)
        receivers = waits or self._starts
        if not receivers and message.expires_at is None:
            raise NoReceiver(f"nothing waits for {what}, and it starts no process")
        return receivers[0] if receivers else None

    def apply(self, draft: Draft) -> str | None:
        if self._is_needless():
            draft.effects.routed = Routed(self.message, "dropped") if self.message.id else None
            return None
        if self._replaced and any(each.id == self._replaced.id for each in draft.effects.consumed):
            raise _Missed
        receiver = self._route(draft)
        assert draft.effects.routed
        draft.effects.routed.replaced = self._replaced
        return receiver

    def _route(self, draft: Draft) -> str | None:
        message, target, key = self.message, self._target, self.mailbox or None
        if self._trouble:
            raise self._trouble
        fate: Literal["delivered", "started", "buffered"] = "delivered"
        if message.mailbox == BROADCASTS:
            _fan_out(draft, message)
        elif isinstance(target, StartEvent) and self._holder:
            if message.expires_at is None:
                raise kept_from_starting(draft, message.name, target, key, self._holder)
            draft.effects.routed = Routed(message, "buffered")
            draft.effects.behind += tuple(claim_of(start.process, key) for start in self._starts)
            return None
        elif isinstance(target, StartEvent):
            step = draft.create(target.process, target.version, key, self._secret, by_message=True)
            accept.start_by_message(step, target.element, message.name, message.values, message.user)
            fate = "started"
        elif target is None:
            fate = "buffered"
        elif _is_collected(draft, message) or not accept.deliver(draft.step(), target[1], message):
            raise _Missed
        if target:
            message = shared_messages.share(draft, message, may_have_other_waits=self._has_several_waits)
        draft.effects.routed = Routed(message, fate)
        return self.instance_id if target else None

    def settle(self) -> None:
        if isinstance(self.error, _Missed) and not self.count_lost_round():
            self.error = None
        else:
            self.done = True


class _SendStored(Send):
    """Its sender has long returned, so what cannot be delivered is kept with the reason."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self._refusal = message.damage

    def when_flushed(self, environment: Environment, now: datetime) -> Command:
        self.error = None
        return super().when_flushed(environment, now)

    def is_deliverable(self, now: datetime) -> bool:
        # The default ttl does not run out for want of a worker.
        return self._refusal is None and (self.message.has_default_ttl or not self.message.has_expired(now))

    def _route(self, draft: Draft) -> str | None:
        if self.is_deliverable(draft.now):
            return super()._route(draft)
        draft.effects.routed = Routed(self.message, "refused" if self._refusal else "expired", self._refusal)
        return None

    def settle(self) -> None:
        super().settle()
        if self.error and self._refusal is None:
            self._refusal, self.done, self.rounds = str(Failure.of(self.error)), False, 0
            log.warning("the message %r cannot be delivered: %s", self.message.name, self._refusal)


class Collect(Command):
    """Stored beside a message from a caller's transaction whose wait was open, so that no later input overtakes it."""

    def __init__(self, instance_id: str, mailbox: str, message: int, subscription: int) -> None:
        self.instance_id, self.mailbox, self.message, self.subscription = instance_id, mailbox, message, subscription

    def apply(self, draft: Draft) -> None:
        step = draft.step()
        for message in draft.environment.store.pending(self.mailbox, self.message, COLLECTED_AT_ONCE):
            if message.is_repeat:
                return  # Only its routing can tell whether it counts, and later ones must not overtake it.
            listener = None if _is_collected(draft, message) else accept.listener_for(step, message, self.subscription)
            # It has not waited for its receiver, so it has not expired.
            was_awaited = (message.id, listener) == (self.message, self.subscription)
            is_alive = was_awaited or message.has_default_ttl or not message.has_expired(draft.now)
            if listener and is_alive and not message.damage:
                if step.graph.model.shares_messages and step.lookups.take_message(self.mailbox, [message.name], ()):
                    return  # An earlier one, which another process has got, is on its way here.
                accept.deliver(step, listener, message)
                draft.effects.collected += (shared_messages.share(draft, message, may_have_other_waits=True),)
                draft.advance()


def _is_collected(draft: Draft, message: Message) -> bool:
    return any(each.id == message.id for each in draft.effects.collected)


def kept_from_starting(draft: Draft, name: str, start: StartEvent, key: str | None, holder: str) -> NoReceiver:
    if draft.environment.definitions.graph(start.process, start.version).model.singleton:
        reason = new_instances.taken(start.process, key, holder)
    else:
        reason = f"a message with the key {key!r} has started {holder} of {start.process!r}, which is still running"
    return NoReceiver(f"nothing waits for the message {name!r}: {reason}")


def _fan_out(draft: Draft, message: Message) -> None:
    environment = draft.environment
    signal = instance_messages.Broadcast(message.name, message.values, message.user, message.relays, message.labels)
    audience = environment.store.audience(message.name, MOST_LISTENERS + 1)
    if len(audience) > MOST_LISTENERS:
        raise Misuse(f"a signal can reach at most {MOST_LISTENERS:,} instances")
    served = set(message.served)
    draft.effects.outbox += ((id, signal) for id in audience if id not in served)
    starts = environment.store.starts("broadcast", message.name)
    for start, (id, secret) in zip(starts, environment.new_identities(len(starts)), strict=True):
        begin = instance_messages.Begin(start.process, start.version, None, secret, message.values, start.element)
        origin = {"user": message.user} if message.user else None
        begin = replace(begin, relays=message.relays, labels=message.labels, depth=message.depth, origin=origin)
        # With a damaged model, the letter waits until that is restored.
        graph = environment.definitions.graph_or_blank(start.process, start.version)
        begin = replace(begin, listens=graph.hears_broadcasts)
        if not graph.model.singleton:
            draft.effects.outbox.append((id, begin))
        elif not draft.holder(start.process, start.version, None):
            draft.effects.new_instances += (NewInstance(id, begin),)


def route(environment: Environment, batch: list[Command], now: datetime) -> list[Command]:
    """The commands for this round, each with its instance. The rest of the batch waits for another."""
    routed, mailboxes = [], set()
    for command in batch:
        if not isinstance(command, Flush):
            routed.append(command)
        elif command.mailbox not in mailboxes and (chosen := command.next_command(environment, now)):
            mailboxes.add(command.mailbox)
            routed.append(chosen)
    return routed


def without_clashes(changes: list[Change]) -> list[Change]:
    """Guards see only what is stored. So a message whose wait opens in this same commit goes round again.

    So does a repeat whose first is delivered in it.
    """
    unheard = {
        (routed.message.mailbox, routed.message.name): change.family
        for change in changes
        if (routed := change.effects.routed) and routed.fate in ("started", "buffered")
    }
    clashing = {
        unheard[address]
        for change in (changes if unheard else ())
        for address in (*change.effects.subscriptions.values(), *change.effects.drained)
        if address in unheard and unheard[address] != change.family
    }
    for change in changes:
        replaced = change.effects.routed and change.effects.routed.replaced
        if replaced and any(each.id == replaced.id for other in changes for each in other.effects.consumed):
            clashing.add(change.family)
    if any(change.effects.shared or change.effects.sharer for change in changes):
        clashing |= shared_messages.clashes(changes)
    return [change for change in changes if change.family not in clashing] if clashing else changes
