"""From an instance's commands to the changes that they would make. Nothing is committed here."""

from datetime import datetime

from wakeful.errors import StoreError, UnreadableState
from wakeful.runtime.base.environment import Environment
from wakeful.runtime.step import atomic_starts
from wakeful.runtime.step.draft import Draft
from wakeful.runtime.step.inbox import ApplyStored
from wakeful.runtime.step.inputs import Command
from wakeful.runtime.step.lookups import Taken
from wakeful.runtime.step.orphaned_inputs import without_strays
from wakeful.store.base.records import Change, Head
from wakeful.store.interface import Store

INPUTS_AT_ONCE = 10_000


def read_heads(store: Store, ids: list[str], groups: dict[str, list[Command]]) -> dict[str, Head]:
    """Puts each instance's stored inputs before its commands. They are read after the head, which guards them."""
    heads = {head.id: head for head in store.heads(ids)}
    # A letter may be what creates its instance.
    if behind := [id for id in ids if id not in heads or heads[id].has_inputs]:
        for stored in reversed(without_strays(store, store.inputs(behind, INPUTS_AT_ONCE), heads)):
            groups[stored.instance_id].insert(0, ApplyStored(stored))
    return heads


def interpret(
    environment: Environment,
    id: str,
    head: Head | None,
    commands: list[Command],
    now: datetime,
    taken: Taken,
    is_preview: bool = False,
) -> list[Change]:
    """Gives each command its result or its error. After an error the others are applied again, to a new draft.

    A handler may then decide otherwise, so an error must not rest on what earlier commands have done to the draft.
    Such a command is taken off the list with all that follow it, to go round again once the earlier ones are stored.
    """
    halt = None
    for command in commands:
        halt = halt or command.halt
    while True:
        draft = Draft(environment, id, head, now, taken)
        draft.halt = halt
        for command in commands:
            if command.error:
                continue
            is_behind_others = bool(draft.effects.history)
            try:
                command.result = command.apply(draft)
                draft.advance()
            except StoreError:
                raise
            except Exception as error:
                if is_behind_others and not is_preview:
                    del commands[commands.index(command) :]
                else:
                    command.refuse(error)
                break
            if command.receipt:
                draft.receipts[command.receipt] = command.result or ""
        else:
            try:
                change = draft.change()
                if change and (draft.holds_key or draft.effects.new_instances):
                    return atomic_starts.family_of(draft, change, taken)
                return [change] if change else []
            except UnreadableState as error:
                for command in commands:
                    command.refuse(error)
