"""Finds the tokens that nothing stored could wake. The engine leaves none, but a DELETE by hand or a restore may."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from wakeful.core.data.tokens import ROOT, Token, WaitKind
from wakeful.recovery.watchdog.wait_status import InspectedInstance, lineage, next_timer
from wakeful.store.store import Store

CHILD_BATCH = 5_000


class DefectKind(Enum):
    CALL = "the stored call is missing"
    TIMER = "the stored timer is missing"
    HANDLER = "the stored work for its handler is missing"
    STEP = "it has more to do, and no stored work takes that up"
    SUBSCRIPTION = "the stored subscription is missing"
    TASK = "its task is missing from the task list"
    INCIDENT = "it is parked, and its incident is missing"
    REPORT = "the instance that it called has ended, and the report of that is missing"
    CHILD = "the instance that it called is missing"
    JOIN = "the join can never fire, as no branch is left that could arrive"
    PURPOSE = "it has nothing to wait for and nothing to do"

    @property
    def is_repairable(self) -> bool:
        """For the others, only a person can say where the token should go."""
        return self not in (DefectKind.JOIN, DefectKind.PURPOSE)


@dataclass(frozen=True, slots=True)
class Defect:
    """Why one token is stranded."""

    kind: DefectKind
    token: Token
    number: int = 0
    """Of the wait, stall, timer, subscription or task."""

    @property
    def since(self) -> datetime | None:
        pause = self.token.stall or self.token.wait
        return pause.since if pause else None


def find_stranded(store: Store, instances: Sequence[InspectedInstance]) -> dict[str, list[Defect]]:
    """By instance. One with a stored input has a step ahead of it, and is left for the next look."""
    resting = [each for each in instances if min(each.rows.work, default=0) >= 0]
    found: dict[str, list[Defect]] = defaultdict(list)
    for instance in resting:
        for defect in (*_in_rows(instance), *_in_tree(instance), *_among_failed_calls(store, instance)):
            found[instance.head.id].append(defect)
    for instance, defect in _among_children(store, resting):
        found[instance.head.id].append(defect)
    return dict(found)


def _in_rows(instance: InspectedInstance) -> Iterator[Defect]:
    rows, state = instance.rows, instance.state

    def will_run(number: int) -> bool:
        work = rows.work.get(number)
        return (work is not None and work.due is not None) or number in rows.incidents

    if (state.continuation or state.agenda or state.new_subscriptions) and not will_run(state.continuation):
        yield Defect(
            DefectKind.STEP, state.tokens.get(state.agenda[-1] if state.agenda else ROOT) or state.tokens[ROOT]
        )
    for token in instance.tokens:
        wait, stall = token.wait, token.stall
        is_call = wait and wait.call and not (wait.call.faulted or token.todo)
        if wait and is_call and wait.number not in rows.work and wait.number not in rows.incidents:
            yield Defect(DefectKind.CALL, token, wait.number)
        if stall and not will_run(stall.number):
            yield Defect(DefectKind.HANDLER if stall.handler else DefectKind.INCIDENT, token, stall.number)
        for armed in token.timers:
            if not (armed.held or will_run(armed.number)):
                yield Defect(DefectKind.TIMER, token, armed.number)
        for subscription in token.subscriptions:
            if subscription.listed and subscription.number not in rows.subscriptions:
                yield Defect(DefectKind.SUBSCRIPTION, token, subscription.number)
        for task in token.tasks:
            if task.phase == "open" and task.number not in rows.tasks:
                yield Defect(DefectKind.TASK, token, task.number)


def _in_tree(instance: InspectedInstance) -> Iterator[Defect]:
    state = instance.state
    if state.agenda or state.new_subscriptions:
        return
    joined: dict[int, list[Token]] = defaultdict(list)
    for token in instance.tokens:
        if token.stall:
            continue
        if token.todo:
            yield Defect(DefectKind.STEP, token)
        elif token.wait and token.wait.kind is WaitKind.JOIN:
            joined[token.parent].append(token)
        elif not (token.wait or token.has_children):
            yield Defect(DefectKind.PURPOSE, token)
    for parent, tokens in joined.items():
        scope = state.tokens[parent]
        if len(tokens) == len(scope.children) and not (scope.todo or any(next_timer(state, each) for each in tokens)):
            yield from (
                Defect(DefectKind.JOIN, token) for token in {each.node: each for each in reversed(tokens)}.values()
            )


def _among_failed_calls(store: Store, instance: InspectedInstance) -> Iterator[Defect]:
    """A call that has lost its incident is stored like one that will answer later. That one has been renewed.

    So may one have been that was parked for killing its workers, and an undelivered one may have been left to a timer.
    There the history tells them apart.
    """
    rows, tokens_at = instance.rows, None
    for token in instance.tokens:
        wait = token.wait
        if not (wait and wait.call) or token.todo or wait.number in rows.incidents:
            continue
        work = rows.work.get(wait.number)
        is_laid_aside = work and work.due is None and work.tries
        may_rest = wait.call.renewed_at or any(each.timers for each in lineage(instance.state, token))
        if wait.call.faulted or (is_laid_aside and not may_rest):
            yield Defect(DefectKind.INCIDENT, token, wait.number)
        elif is_laid_aside:
            tokens_at = tokens_at or Counter(each.node for each in instance.tokens)
            is_parked = (
                tokens_at[token.node] == 1 and store.history.last_event(instance.head.id, token.node) == "incident"
            )
            if is_parked and not _has_failed_send(instance) and _is_unchanged(store, instance):
                yield Defect(DefectKind.INCIDENT, token, wait.number)


def _has_failed_send(instance: InspectedInstance) -> bool:
    """Then an incident in the history may be that of a one-way call from the same element."""
    held = {each.number for token in instance.tokens for each in (token.wait, token.stall) if each}
    return bool(instance.rows.incidents - held)


def _among_children(store: Store, instances: Sequence[InspectedInstance]) -> Iterator[tuple[InspectedInstance, Defect]]:
    callers = [
        (wait.child, wait.number, token, instance)
        for instance in instances
        for token in instance.tokens
        if (wait := token.wait) and wait.child
    ]
    for first in range(0, len(callers), CHILD_BATCH):
        chunk = callers[first : first + CHILD_BATCH]
        statuses = store.instances.statuses_with_pending([child for child, *_ in chunk])
        gone = [caller for caller in chunk if statuses.get(caller[0]) != "active"]
        # A child ends in the commit that stores its report, which by now is an input or has changed the caller.
        unchanged = {instance for instance in {caller[-1] for caller in gone} if _is_unchanged(store, instance)}
        for child, number, token, instance in gone:
            if instance in unchanged:
                yield instance, Defect(DefectKind.REPORT if child in statuses else DefectKind.CHILD, token, number)


def _is_unchanged(store: Store, instance: InspectedInstance) -> bool:
    heads = store.instances.heads([instance.head.id])
    return any(head.revision == instance.head.revision and not head.has_inputs for head in heads)
