"""Commands given with `connection=`. They are checked and written in the caller's transaction, and run no user code."""

from collections.abc import Sequence

from wakeful.core.accept import Outcome
from wakeful.core.kernel.step import StepAborted
from wakeful.errors import InstanceEnded, StoreError
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.step import correlation, inbox
from wakeful.runtime.step.atomic_starts import without_rivals
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inputs import Cancel, Command, Signal
from wakeful.runtime.step.trace_context import note_trace
from wakeful.store.interface import Transaction

_MOST_TRIALS = 20


def execute(environment: Environment, commands: Sequence[Command], connection: object) -> None:
    """Several starts, or one command of another kind."""
    note_trace(commands)
    with environment.store.join(connection) as transaction:
        if isinstance(commands[0], correlation.Send):
            _store_message(environment, transaction, commands[0])
        elif not commands[0].is_new:
            _store_input_patiently(environment, transaction, commands[0])
        elif fresh := _without_repeats(transaction, commands):
            _start(environment, transaction, fresh)


def _without_repeats(transaction: Transaction, commands: Sequence[Command]) -> list[Command]:
    keys = [command.receipt for command in commands if command.receipt]
    results = transaction.receipts(keys) if keys else {}
    for command in commands:
        command.result, command.is_repeat = results.get(command.receipt or ""), command.receipt in results
    return [command for command in commands if command.receipt not in results]


def _start(environment: Environment, transaction: Transaction, starts: list[Command]) -> None:
    """Those that lose find out in the next round who has won: a repeat's first, or a singleton's other starter."""
    environment.definitions.latest.cache_clear()
    for _ in range(_MOST_TRIALS):
        if not (starts := _without_repeats(transaction, _add_instances(environment, transaction, starts))):
            return
    raise StoreError("another transaction has used this idempotency key or singleton; roll back and try again")


def _add_instances(environment: Environment, transaction: Transaction, starts: list[Command]) -> list[Command]:
    """Each is stored with its first step still to do, so that it can be read as soon as it is committed.

    Gives those that were not stored.
    """
    now, changes, listeners = environment.now(), [], []
    for start in starts:
        draft = Draft(environment, start.instance_id, None, now)
        draft.transaction, draft.budget, draft.trace = transaction, 0, start.trace
        start.result = start.apply(draft)
        draft.advance()
        if start.receipt:
            draft.receipts[start.receipt] = start.result
        if change := draft.change():
            # The version was read just now, and the caller's snapshot may be too old to show it.
            change.needs_latest = False
            changes.append(change)
        if draft.exists and draft.step().graph.hears_broadcasts:
            listeners.append(draft.id)
    first = without_rivals(changes)
    losers = {change.id for change in changes} - {change.id for change in first}
    losers |= transaction.add_instances(first).instances if first else set()
    # They listen only after their first step. With an input, a signal that is sent before then follows them.
    for id in listeners:
        if id not in losers:
            transaction.add_input(id, now, inbox.encode(inbox.GoOn(id)), None, True)
    return [start for start in starts if start.instance_id in losers]


def _store_message(environment: Environment, transaction: Transaction, send: correlation.Send) -> None:
    if not _without_repeats(transaction, [send]):
        return
    receiver = send.require_receiver(environment, transaction)
    id = transaction.add_message(send.message, send.receipt)
    if id and isinstance(receiver, tuple):
        collect = correlation.Collect(receiver[0], send.mailbox, id, receiver[1])
        transaction.add_input(collect.instance_id, environment.now(), inbox.encode(collect), None, True)


def _store_input_patiently(environment: Environment, transaction: Transaction, command: Command) -> None:
    """The pages of a large loop are read outside the transaction, and so may be newer than its head."""
    for _ in range(_MOST_TRIALS):
        try:
            _store_input(environment, transaction, command)
            return
        except StepAborted as aborted:
            if aborted.__cause__:
                raise aborted.__cause__ from None
    raise StoreError(f"instance {command.instance_id} kept changing; nothing was stored")


def _store_input(environment: Environment, transaction: Transaction, command: Command) -> None:
    """A trial on a draft that is thrown away gives the refusals that are certain already."""
    now = environment.now()
    draft = Draft(environment, command.instance_id, next(iter(transaction.heads([command.instance_id])), None), now)
    if not _without_repeats(transaction, [command]):
        return
    if isinstance(command, Cancel):
        # It needs no state, which may be damaged.
        if draft.head.ended_at:
            raise InstanceEnded(f"instance {draft.id} is already {draft.head.status}")
    elif not isinstance(command, Signal):
        outcome = command.apply(draft)
        command.result = Outcome.ACCEPTED if outcome is Outcome.APPLIED else outcome
    elif draft.head.ended_at or not (draft.head.has_inputs or draft.step().state.continuation):
        command.accept(draft)
    may_listen = environment.definitions.graph_or_blank(draft.head.process, draft.head.version).hears_broadcasts
    transaction.add_input(command.instance_id, now, inbox.encode(command), command.receipt, may_listen)
