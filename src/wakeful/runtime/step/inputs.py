"""The inputs that callers send, each to one instance."""

import logging
from collections.abc import Sequence
from typing import Any

from wakeful.arguments import unknown_task
from wakeful.core import accept
from wakeful.core.accept import Outcome
from wakeful.core.data import reply_tokens
from wakeful.core.data.tokens import wait_id
from wakeful.core.kernel.step import Step
from wakeful.errors import NoReceiver, StoreError, WakefulError
from wakeful.failure import Failure
from wakeful.model import Invoke
from wakeful.runtime.step import damage
from wakeful.runtime.step.draft import Draft
from wakeful.store.base.records import StartEvent
from wakeful.values import Encoded, Payload

log = logging.getLogger("wakeful")

MOST_ROUNDS = 1_000


class Command:
    """It may be applied several times, to fresh drafts. Only the last counts, and only once it is stored."""

    receipt: str | None = None
    """An idempotency key. A later command with the same one gets this one's result."""
    is_repeat = False
    is_new = False
    """There is no stored instance to read for it."""
    needs_fresh_head = False
    has_caller = True
    """Someone waits for it, and is told if the database fails. Otherwise it is kept and tried again."""
    result: Any = None
    error: BaseException | None = None
    done = False
    rounds = 0
    losing_since: float | None = None
    halt: Failure | None = None
    """What follows from it has killed its worker too often. It is accepted, and parks the tokens it would move."""
    followers: "Sequence[Command]" = ()
    """They read the letters that its commit has sent. Its caller waits for them too."""
    hops = 0
    """How many commits lie between it and a command that follows none."""
    trace: str | None = None

    def __init__(self, instance_id: str) -> None:
        self.instance_id = instance_id

    def apply(self, draft: Draft) -> Any:
        raise NotImplementedError

    def refuse(self, error: Exception) -> None:
        """`apply` raised, and the draft is thrown away."""
        self.error = error

    def refuse_for_good(self, error: Exception) -> None:
        """The database will not take what came of this command."""
        self.error = error
        self.settle()

    def reset(self, lost_lease: bool) -> None:
        """The draft lost a race, so all that was concluded from it is void."""
        self.result = self.error = None

    def count_lost_round(self) -> bool:
        """True, with the error set, once it has lost too many to go round again."""
        self.rounds += 1
        if self.rounds > MOST_ROUNDS:
            self.error = StoreError(f"instance {self.instance_id} kept changing; nothing was stored")
        return self.rounds > MOST_ROUNDS

    def settle(self) -> None:
        self.done = True

    def outcome(self) -> Any:
        if self.error:
            raise self.error
        return self.result


class Start(Command):
    is_new = True

    def __init__(
        self,
        identity: tuple[str, bytes],
        process: str,
        key: str | None,
        values: Encoded,
        hold: bool,
        version: int | None = None,
    ) -> None:
        """With no version, it is the latest."""
        self.instance_id, self.secret = identity
        self.process, self.key, self.values, self.hold, self.version = process, key, values, hold, version

    def apply(self, draft: Draft) -> str:
        latest = draft.environment.definitions.latest
        try:
            version = self.version or latest(self.process)
            if draft.holder(self.process, version, self.key):
                # No commit will show whether this version is still the latest, and the next may be no singleton.
                latest.cache_clear()
                version = self.version or latest(self.process)
                if running := draft.holder(self.process, version, self.key):
                    draft.running = running
                    return running
            step = draft.create(self.process, version, self.key, self.secret, needs_latest=not self.version)
        except WakefulError:
            latest.cache_clear()
            raise
        accept.start(step, self.values, hold=self.hold)
        return self.instance_id


class StartIfMet(Command):
    """At a conditional start event."""

    is_new = True

    def __init__(self, identity: tuple[str, bytes], start: StartEvent, key: str | None, values: Encoded) -> None:
        self.instance_id, self.secret = identity
        self.start, self.key, self.values = start, key, values

    def apply(self, draft: Draft) -> str:
        step = draft.create(self.start.process, self.start.version, self.key, self.secret, needs_latest=False)
        accept.start(step, self.values, hold=False, node=self.start.element)
        if not accept.meets_start_condition(step, self.start.element):
            raise NoReceiver(f"the start condition of {self.start.process!r} does not hold")
        if running := draft.holder(self.start.process, self.start.version, self.key):
            draft.discard()
        return running or self.instance_id


class TaskCommand(Command):
    def __init__(self, instance_id: str, number: int) -> None:
        self.instance_id, self.number = instance_id, number

    def step(self, draft: Draft) -> Step:
        if not draft.exists:
            raise unknown_task(wait_id(self.instance_id, self.number))
        return draft.step()


class AssignTask(TaskCommand):
    def __init__(
        self, instance_id: str, number: int, user: str | None, only_if_free: bool, expected: str | None, by: str | None
    ) -> None:
        super().__init__(instance_id, number)
        self.user, self.only_if_free, self.expected, self.by = user, only_if_free, expected, by

    def apply(self, draft: Draft) -> None:
        step = self.step(draft)
        accept.assign_task(
            step, self.number, self.user, self.by, only_if_free=self.only_if_free, expected=self.expected
        )


class CompleteTask(TaskCommand):
    def __init__(
        self,
        instance_id: str,
        number: int,
        transition: str | None,
        values: Encoded,
        user: str | None,
        expected: Encoded,
    ) -> None:
        super().__init__(instance_id, number)
        self.transition, self.values, self.user, self.expected = transition, values, user, expected

    def apply(self, draft: Draft) -> None:
        accept.complete_task(self.step(draft), self.number, self.transition, self.values, self.user, self.expected)


class ReadLetters(Command):
    """Every step applies its instance's stored inputs first, so this has only to bring a step about."""

    needs_fresh_head = True

    def apply(self, draft: Draft) -> None:
        return None


class Signal(Command):
    def __init__(
        self,
        instance_id: str,
        at: str | None,
        wait: str | None,
        transition: str | None,
        values: Encoded,
        user: str | None = None,
    ) -> None:
        self.instance_id, self.at, self.wait, self.transition, self.values = (instance_id, at, wait, transition, values)
        self.user = user

    def apply(self, draft: Draft) -> None:
        step = draft.step()
        if step.state.continuation:
            draft.advance()  # The wait that is meant may lie ahead, as after a start in a caller's transaction.
        self.accept(draft)

    def accept(self, draft: Draft) -> None:
        accept.signal(draft.step(), self.at, self.wait, self.transition, self.values, self.user)


class Ending(Command):
    """It cancels its instance, even one that proves to be damaged."""

    found_damage: Exception | None = None

    def refuse(self, error: Exception) -> None:
        if self.found_damage is None and isinstance(error, damage.DAMAGE):
            self.found_damage = error
        else:
            super().refuse(error)

    def reset(self, lost_lease: bool) -> None:
        super().reset(lost_lease)
        self.found_damage = None


class Cancel(Ending):
    def __init__(self, instance_id: str, user: str | None = None) -> None:
        self.instance_id, self.user = instance_id, user

    def apply(self, draft: Draft) -> None:
        if self.found_damage:
            damage.cancel(draft, self.found_damage, {"user": self.user} if self.user else {})
        else:
            accept.cancel(damage.sound_step(draft), self.user)


class Answer(Command):
    element = ""

    def __init__(self, token: str) -> None:
        self.token = token
        self.instance_id = reply_tokens.read_unverified(token).instance_id

    def visit(self, draft: Draft) -> int:
        if not draft.exists:
            raise reply_tokens.unknown_token()
        step = draft.step()
        claim = reply_tokens.verify(step.state.secret, self.token)
        if accept.is_call_elsewhere(step, claim):
            raise reply_tokens.unknown_token()
        former = step.state.former_version(claim.visit)
        graph = draft.environment.definitions.graph(draft.head.process, former) if former else step.graph
        # After a restore, the visit may be of a version that this state has not reached.
        self.element = graph.model.nodes[claim.node_position].id if claim.visit <= step.state.serial else ""
        return claim.visit

    def settle(self) -> None:
        warn_if_late(self, self.element)
        self.done = True


class Reply(Answer):
    def __init__(self, token: str, payload: Payload, transition: str | None) -> None:
        super().__init__(token)
        self.payload, self.transition = payload, transition

    def apply(self, draft: Draft) -> Outcome:
        visit, step = self.visit(draft), draft.step()
        outcome = accept.reply(step, visit, self.element, self.payload, self.transition)
        node = step.graph.nodes.get(self.element) if outcome is Outcome.STALE else None
        if node and isinstance(node.behaviour, Invoke):
            step.effects.note_answer(node.behaviour.request.service)  # It is slow, but not silent.
        return outcome


class ReportFault(Answer):
    def __init__(self, token: str, fault: Failure, values: Encoded) -> None:
        super().__init__(token)
        self.fault, self.values = fault, values

    def apply(self, draft: Draft) -> Outcome:
        visit = self.visit(draft)
        return accept.fail(draft.step(), visit, self.element, self.fault, self.values)


class Refer(Answer):
    """A service in another program will answer later, and has given its provider's reference."""

    def __init__(self, token: str, ref: str) -> None:
        super().__init__(token)
        self.ref = ref

    def apply(self, draft: Draft) -> None:
        visit = self.visit(draft)
        token = accept.caller(draft.step(), visit)
        if token and token.wait and token.wait.call:
            draft.references[token.wait.call.service, self.ref] = self.token


def warn_if_late(command: Command, element: str) -> None:
    if command.result in (Outcome.STALE, Outcome.DUPLICATE) and not command.error:
        log.warning("%s answer for %r of instance %s changed nothing", command.result, element, command.instance_id)
