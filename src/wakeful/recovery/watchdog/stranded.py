"""Finds the tokens that nothing stored could wake. The engine leaves none, but a DELETE by hand or a restore may."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from wakeful.core.data.tokens import ROOT, Token, WaitKind
from wakeful.recovery.watchdog.wait_status import Subject, lineage, next_timer
from wakeful.store.interface import Store

CHILDREN_AT_ONCE = 5_000


class Lack(Enum):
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
    def can_be_mended(self) -> bool:
        """For the others, only a person can say where the token should go."""
        return self not in (Lack.JOIN, Lack.PURPOSE)


@dataclass(frozen=True, slots=True)
class Gap:
    lack: Lack
    token: Token
    number: int = 0
    """Of the wait, block, timer, subscription or task."""

    @property
    def since(self) -> datetime | None:
        rest = self.token.stall or self.token.wait
        return rest.since if rest else None


def find_gaps(store: Store, subjects: Sequence[Subject]) -> dict[str, list[Gap]]:
    """By instance. One with a stored input has a step ahead of it, and is left for the next look."""
    resting = [each for each in subjects if min(each.picture.work, default=0) >= 0]
    found: dict[str, list[Gap]] = defaultdict(list)
    for subject in resting:
        for gap in (*_in_rows(subject), *_in_tree(subject), *_among_failed_calls(store, subject)):
            found[subject.head.id].append(gap)
    for subject, gap in _among_children(store, resting):
        found[subject.head.id].append(gap)
    return dict(found)


def _in_rows(subject: Subject) -> Iterator[Gap]:
    picture, state = subject.picture, subject.state

    def will_run(number: int) -> bool:
        work = picture.work.get(number)
        return (work is not None and work.due is not None) or number in picture.incidents

    if (state.continuation or state.agenda or state.new_subscriptions) and not will_run(state.continuation):
        yield Gap(Lack.STEP, state.tokens.get(state.agenda[-1] if state.agenda else ROOT) or state.tokens[ROOT])
    for token in subject.tokens:
        wait, stall = token.wait, token.stall
        is_call = wait and wait.call and not (wait.call.faulted or token.todo)
        if wait and is_call and wait.number not in picture.work and wait.number not in picture.incidents:
            yield Gap(Lack.CALL, token, wait.number)
        if stall and not will_run(stall.number):
            yield Gap(Lack.HANDLER if stall.handler else Lack.INCIDENT, token, stall.number)
        for armed in token.timers:
            if not (armed.held or will_run(armed.number)):
                yield Gap(Lack.TIMER, token, armed.number)
        for subscription in token.subscriptions:
            if subscription.listed and subscription.number not in picture.subscriptions:
                yield Gap(Lack.SUBSCRIPTION, token, subscription.number)
        for task in token.tasks:
            if task.phase == "open" and task.number not in picture.tasks:
                yield Gap(Lack.TASK, token, task.number)


def _in_tree(subject: Subject) -> Iterator[Gap]:
    state = subject.state
    if state.agenda or state.new_subscriptions:
        return
    joined: dict[int, list[Token]] = defaultdict(list)
    for token in subject.tokens:
        if token.stall:
            continue
        if token.todo:
            yield Gap(Lack.STEP, token)
        elif token.wait and token.wait.kind is WaitKind.JOIN:
            joined[token.parent].append(token)
        elif not (token.wait or token.has_children):
            yield Gap(Lack.PURPOSE, token)
    for parent, tokens in joined.items():
        scope = state.tokens[parent]
        if len(tokens) == len(scope.children) and not (scope.todo or any(next_timer(state, each) for each in tokens)):
            yield from (Gap(Lack.JOIN, token) for token in {each.node: each for each in reversed(tokens)}.values())


def _among_failed_calls(store: Store, subject: Subject) -> Iterator[Gap]:
    """A call that has lost its incident is stored like one that will answer later. That one has been renewed.

    So may one have been that was parked for killing its workers, and an undelivered one may have been left to a timer.
    There the history tells them apart.
    """
    picture, crowd = subject.picture, None
    for token in subject.tokens:
        wait = token.wait
        if not (wait and wait.call) or token.todo or wait.number in picture.incidents:
            continue
        work = picture.work.get(wait.number)
        is_laid_aside = work and work.due is None and work.tries
        may_rest = wait.call.renewed_at or any(each.timers for each in lineage(subject.state, token))
        if wait.call.faulted or (is_laid_aside and not may_rest):
            yield Gap(Lack.INCIDENT, token, wait.number)
        elif is_laid_aside:
            crowd = crowd or Counter(each.node for each in subject.tokens)
            is_parked = crowd[token.node] == 1 and store.watch.last_event(subject.head.id, token.node) == "incident"
            if is_parked and not _has_failed_send(subject) and _is_unchanged(store, subject):
                yield Gap(Lack.INCIDENT, token, wait.number)


def _has_failed_send(subject: Subject) -> bool:
    """Then an incident in the history may be that of a one-way call from the same element."""
    held = {rest.number for token in subject.tokens for rest in (token.wait, token.stall) if rest}
    return bool(subject.picture.incidents - held)


def _among_children(store: Store, subjects: Sequence[Subject]) -> Iterator[tuple[Subject, Gap]]:
    callers = [
        (wait.child, wait.number, token, subject)
        for subject in subjects
        for token in subject.tokens
        if (wait := token.wait) and wait.child
    ]
    for first in range(0, len(callers), CHILDREN_AT_ONCE):
        chunk = callers[first : first + CHILDREN_AT_ONCE]
        statuses = store.watch.statuses([child for child, *_ in chunk])
        gone = [caller for caller in chunk if statuses.get(caller[0]) != "active"]
        # A child ends in the commit that stores its report, which by now is an input or has changed the caller.
        unchanged = {subject for subject in {caller[-1] for caller in gone} if _is_unchanged(store, subject)}
        for child, number, token, subject in gone:
            if subject in unchanged:
                yield subject, Gap(Lack.REPORT if child in statuses else Lack.CHILD, token, number)


def _is_unchanged(store: Store, subject: Subject) -> bool:
    heads = store.heads([subject.head.id])
    return any(head.revision == subject.head.revision and not head.has_inputs for head in heads)
