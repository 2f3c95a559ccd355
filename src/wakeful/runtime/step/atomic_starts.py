"""A change with those of the instances that it creates, which are stored together or not at all."""

from msgspec.structs import replace

from wakeful.core.data import instance_messages
from wakeful.core.data.effects import NewInstance
from wakeful.core.data.state import Status
from wakeful.errors import UnknownProcess, UnreadableState
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.lookups import Taken
from wakeful.store.base.records import SINGLETON_LOCK, Change, singleton_lock


def family_of(draft: Draft, change: Change, taken: Taken) -> list[Change]:
    """The given change comes last."""
    family: list[Change] = []
    holder = _add_born(draft, change, taken, family, may_advance=draft.budget > 0 and not draft.halt)
    for born in family:
        born.tied_to = change.id
    if draft.holds_key and holder != draft.id:
        change.passed = {singleton_lock(draft.head.process, draft.head.key): holder}
    return [*family, change]


def _add_born(draft: Draft, change: Change, taken: Taken, family: list[Change], may_advance: bool) -> str | None:
    """Gives who holds the draft's key in the end.

    A successor takes its first step at once, so that no message finds nobody listening. The others are told to by a
    letter: their code must not bring down their starter.
    """
    effects, holder = draft.effects, None
    if draft.holds_key:
        step = draft.step()
        if step.state.status is Status.ACTIVE:
            holder = draft.id if step.graph.model.singleton or step.state.holds_key else None
        elif step.state.next_id is None:
            _start_for_waiting_message(draft)
    taken = taken | {(message.mailbox, message.name, effects.sharer): message.id for message in effects.consumed}
    for new in effects.new_instances:
        born = Draft(draft.environment, new.id, None, draft.now, taken)
        born.kin, born.effects.inherited = (*effects.new_instances, *draft.kin), (*effects.inherited, *effects.consumed)
        born.begin(new.begin)
        both_hold_keys = draft.holds_key and born.holds_key
        is_heir = both_hold_keys and (new.begin.process, new.begin.key) == (draft.head.process, draft.head.key)
        if is_heir:
            born.receipts.clear()
        if not (may_advance and new.is_successor):
            born.budget = 0
            effects.outbox.insert(0, (new.id, instance_messages.Proceed()))
        born.advance()
        its_change = born.change()
        assert its_change
        its_holder = _add_born(born, its_change, taken, family, may_advance=False)
        family.append(its_change)
        if is_heir:
            holder = its_holder
        elif born.holds_key and its_holder != born.id:
            its_change.passed = {singleton_lock(born.head.process, born.head.key): its_holder}
    return holder


def _start_for_waiting_message(draft: Draft) -> None:
    """A message that would have started the process was buffered while this held the key. The oldest starts it now."""
    head, lookups = draft.head, draft.step().lookups
    try:
        version = lookups.version_to_call(head.process, "latest", None)
        starts, mailbox = lookups.graph(head.process, version).message_starts, head.key or ""
        message = lookups.take_message(mailbox, starts, draft.step().state.delays) if starts else None
    except (UnreadableState, UnknownProcess) as error:
        draft.effects.record("stale", None, {"answer": "message", "reason": str(error)})
        return
    if message is None:
        draft.effects.drained += tuple((mailbox, name) for name in starts)
        return
    id, secret = lookups.new_identity()
    begin = instance_messages.Begin(head.process, version, head.key, secret, message.values, starts[message.name])
    # It was held up only from its message on. What was kept from before then was for the instance that has ended.
    came = message.published_at
    delays = [(max(since, came), until) for since, until in draft.step().state.delays if until > came]
    begin = replace(begin, origin={"message": message.name}, trace=message.trace, delays=delays, by_message=True)
    draft.effects.consumed += (message,)
    draft.effects.new_instances += (NewInstance(id, begin),)


def without_rivals(changes: list[Change]) -> list[Change]:
    """Guards see only what is stored. So of two that claim one key in this commit, the later goes round again."""
    claimed: dict[str, str] = {}
    rivals = {
        change.commit_unit
        for change in changes
        for receipt in change.receipts
        if receipt.startswith(SINGLETON_LOCK) and claimed.setdefault(receipt, change.commit_unit) != change.commit_unit
    }
    return [change for change in changes if change.commit_unit not in rivals] if rivals else changes
