"""Waits and gaps in plain words."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from wakeful.arguments import unknown_instance
from wakeful.core.data.effects import STEP_QUEUE
from wakeful.core.data.tokens import ROOT, WaitKind, wait_id
from wakeful.core.repair.locate import require_sound
from wakeful.errors import UnreadableState
from wakeful.recovery.watchdog.lost_messages import SEND_AGAIN, fate, lost_among
from wakeful.recovery.watchdog.stranded import Gap, Lack, find_gaps
from wakeful.recovery.watchdog.wait_status import Outlook, Rest, Subject, WaitState
from wakeful.reserved_names import is_users
from wakeful.store.base.records import StoredIncident
from wakeful.store.interface import Store
from wakeful.store.queries.expired_messages import ExpiredMessage
from wakeful.store.queries.external_tasks import StoredCall
from wakeful.text import counted, moment_text

FOR_DAMAGE = "Upgrade Wakeful if a newer one wrote it. Otherwise restore its rows from a backup, or cancel it."
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))
_AWAITED = {
    WaitKind.SIGNAL: "a signal",
    WaitKind.CONDITION: "a condition to hold",
    WaitKind.EVENT: "the first of its events",
    WaitKind.TIMER: "its timer",
    WaitKind.JOIN: "the other branches",
    WaitKind.INCIDENT: "a resume",
    WaitKind.CHILD: "its compensation",
}


def duration(span: timedelta) -> str:
    """In the largest unit of which it has two, or exactly one."""
    seconds = max(0, int(span.total_seconds()))
    name, size = next(((name, size) for name, size in _UNITS if seconds >= 2 * size or seconds == size), ("second", 1))
    return counted(seconds // size, name)


def awaited(rest: Rest) -> str:
    token = rest.token
    if token.stall and token.stall.handler:
        return f"the handler {token.stall.handler}"
    if rest.service:
        return f"the answer of the service {rest.service}"
    if token.wait and token.wait.child:
        return f"the called instance {token.wait.child}"
    if tasks := [task for task in token.tasks if task.phase == "open"]:
        holder = f", assigned to {tasks[0].actors.assignee}" if tasks[0].actors.assignee else ""
        return f"the task {tasks[0].name}{holder}" if len(tasks) == 1 else counted(len(tasks), "task")
    if rest.kind in _AWAITED:
        return _AWAITED[rest.kind]
    for each in token.subscriptions:
        if each.kind == rest.kind:
            return f"the {each.kind} {each.name}" + ("" if each.key is None else f" with the key {each.key}")
    return "a signal"


def work_of(queue: str) -> str:
    role, _, name = queue.partition(":")
    if queue == STEP_QUEUE:
        return "timers and stored steps"
    return f"the {role} {name}" if name else f"the queue {queue}"


def how_to_serve(queue: str, has_code: bool) -> str:
    if queue == STEP_QUEUE:
        return "Start a worker: `wakeful worker`."
    if has_code:
        return "This program has the code, and is not working. Start a worker with it: `wakeful worker --app APP`."
    advice = f"Start a worker whose app binds {work_of(queue)}: `wakeful worker --app APP`."
    role, _, name = queue.partition(":")
    is_topic = role == "service" and is_users(name)
    return f"{advice} An external worker can fetch it too." if is_topic else advice


def how_to_mend(lack: Lack) -> str:
    if lack.can_be_mended:
        return "The watchdog repairs this in its turn, and `wakeful doctor --repair` does so now."
    return "Move the token on with `wakeful move`, or end the instance with `wakeful cancel`."


MOST_LOST = 3
_ENDED_BY = {
    WaitKind.CALL: "A reply or a fault with its reply token.",
    WaitKind.HANDLER: "A worker.",
    WaitKind.CONDITION: "Setting a variable so that the condition holds.",
    WaitKind.EVENT: "Whichever of its events comes first.",
    WaitKind.TIMER: "A worker, once the time has come.",
    WaitKind.JOIN: "The arrival of the other branches.",
    WaitKind.CHILD: "The end of what it has called.",
}


@dataclass(frozen=True, slots=True)
class Explanation:
    """Of one wait, of a token that is stranded without one, or of a step that is stored for a worker."""

    instance_id: str
    wait_id: str | None
    element: str
    awaits: str
    since: datetime | None
    state: WaitState
    overdue: bool
    expected_by: datetime | None
    """None if it may last, or a timer would end it."""
    situation: str
    moved_by: str
    repairable: bool = False
    """It is stranded, and the watchdog can put that right."""


def explain(store: Store, outlook: Outlook, id: str) -> list[Explanation]:
    pictures = store.watch.pictures([id])
    if not pictures:
        raise unknown_instance(id)
    head = pictures[0].head
    try:
        subject = Subject(pictures[0])
        require_sound(subject.state, outlook.graph(head.process, head.version))
        return _explain(store, outlook, subject)
    except UnreadableState as error:
        facts = (id, None, head.process, "a repair", None, WaitState.STRANDED, False, None)
        return [] if head.ended_at else [Explanation(*facts, f"It is damaged: {error}.", FOR_DAMAGE)]


def _explain(store: Store, outlook: Outlook, subject: Subject) -> list[Explanation]:
    id = subject.head.id
    found = find_gaps(store, [subject]).get(id, []) if subject.head.ended_at is None else []
    gaps = {gap.token.id: gap for gap in found}
    incidents = {each.number: each for each in store.incidents([id])} if subject.picture.incidents else {}
    rests = sorted(outlook.rests(subject), key=lambda rest: rest.number)
    explanations = [_of_rest(outlook, subject, rest, gaps.pop(rest.token.id, None), incidents) for rest in rests]
    for position, lost in _lost_messages(store, outlook, subject, rests).items():
        told = " ".join(f"The {fate(each)}." for each in lost[-MOST_LOST:])
        situation = f"{explanations[position].situation} {told} {SEND_AGAIN}"
        explanations[position] = replace(explanations[position], situation=situation)
    for gap in gaps.values():
        facts = (id, None, subject.element(gap.token), "nothing", gap.since, WaitState.STRANDED, False, None)
        explanations.append(Explanation(*facts, *_of_gap(gap), gap.lack.can_be_mended))
    return [*explanations, *_of_stored_step(outlook, subject)]


def _lost_messages(
    store: Store, outlook: Outlook, subject: Subject, rests: list[Rest]
) -> dict[int, list[ExpiredMessage]]:
    """By the position of the wait that would take them. Any others with the instance's key go with its first wait."""
    own = {token.id: position for position, token in enumerate(rest.token for rest in rests)}
    wanted = {
        (each.key or "", each.name): own.get(token.id, 0)
        for token in subject.tokens
        for each in token.subscriptions
        if each.kind == "message"
    }
    keys = {key for key, _ in wanted} | set(filter(None, [subject.head.key]))
    found: dict[int, list[ExpiredMessage]] = defaultdict(list)
    expired = store.expired_messages.with_keys(keys, outlook.now) if keys and rests else []
    for each in lost_among(outlook.environment, expired):
        address = each.message.mailbox, each.message.name
        if address in wanted or address[0] == subject.head.key:
            found[wanted.get(address, 0)].append(each)
    return found


def _of_stored_step(outlook: Outlook, subject: Subject) -> Iterator[Explanation]:
    """The rest of a long step, or else the oldest input from a caller's transaction or another instance."""
    picture = subject.picture
    number = subject.state.continuation or max((each for each in picture.work if each < 0), default=0)
    work = picture.work.get(number)
    if work and work.due:
        rest = Rest(subject.state.tokens[ROOT], number, WaitKind.HANDLER, work.due, None, work, outlook.state_of(work))
        awaits = "a worker to take its next step" if number > 0 else "a worker to apply a stored input"
        facts = (subject.head.id, None, subject.head.process, awaits, work.due, rest.state, False, None)
        yield Explanation(*facts, *_of_state(outlook, rest))


def _of_rest(
    outlook: Outlook, subject: Subject, rest: Rest, gap: Gap | None, incidents: dict[int, StoredIncident]
) -> Explanation:
    situation, moved_by = _of_gap(gap) if gap else _of_state(outlook, rest)
    if not gap and rest.service and rest.work and (rest.work.tries or rest.work.lease_until):
        call = outlook.external_call((subject.head.id, rest.number))
        situation, moved_by = _of_external(call, rest, situation, moved_by) if call else (situation, moved_by)
    if not gap and (incident := incidents.get(rest.token.stall.number if rest.token.stall else rest.number)):
        if incident.needs_person:
            situation += " It is left for a person: the engine resumes it no more."
        elif hold := outlook.hold_over(incident.service, incident.cause_id):
            moved_by = f"The engine resumes it when {hold.service} is released."
    if rest.expected_by and not gap:
        late = f"It is overdue by {duration(outlook.now - rest.expected_by)}."
        situation += f" {late}" if rest.is_overdue else f" It is expected by {moment_text(rest.expected_by)}."
    if rest.timer and rest.kind is not WaitKind.TIMER:
        moved_by += f" A timer is set for {moment_text(rest.timer)}."
    return Explanation(
        subject.head.id,
        wait_id(subject.head.id, rest.number),
        subject.element(rest.token),
        awaited(rest),
        rest.since,
        WaitState.STRANDED if gap else rest.state,
        rest.is_overdue,
        rest.expected_by,
        situation,
        moved_by,
        gap is not None and gap.lack.can_be_mended,
    )


def _of_external(call: StoredCall, rest: Rest, situation: str, moved_by: str) -> tuple[str, str]:
    worker = f"The external worker {call.worker!r}"
    if rest.state is WaitState.RUNNING and call.locked_until:
        return f"{worker} has locked it until {moment_text(call.locked_until)}.", "Its report, or the end of its lock."
    if rest.state is WaitState.PARKED:
        return situation, "A resume, or raising its retries, once the cause is mended."
    if call.retries and rest.state is not WaitState.RUNNING:
        situation += f" {worker} has left it {counted(call.retries, 'retry', 'retries')}."
    return situation, moved_by


def _of_gap(gap: Gap) -> tuple[str, str]:
    return f"It is stranded: {gap.lack.value}.", how_to_mend(gap.lack)


def _of_state(outlook: Outlook, rest: Rest) -> tuple[str, str]:
    work, waited = rest.work, duration(outlook.now - rest.since)
    if rest.state is WaitState.PARKED:
        return "It has failed, and is parked with an incident.", "A resume, once the cause is mended."
    if rest.state is WaitState.WAITING or work is None:
        sent = "The call was made, and its answer is to come later. " if rest.service else ""
        return f"{sent}It has waited {waited}.", _ended_by(rest)
    if rest.state is WaitState.HELD:
        hold = outlook.holds[work.queue]
        held = (
            f"The call is held: {hold.held_by or 'the engine'} has held {hold.service} since {moment_text(hold.since)}"
        )
        if hold.state == "releasing":
            return f"{held}.", "The release, which is under way."
        release = "`wakeful release`." if hold.held_by else "The engine releases it when its probes pass."
        return f"{held} ({hold.reason})." if hold.reason else f"{held}.", release
    if rest.state is WaitState.RUNNING:
        return f"A worker has it now. It has waited {waited}.", "The end of that try."
    assert work.due
    if rest.state is WaitState.BACKOFF:
        failed = counted(work.tries, "failed try", "failed tries")
        situation = f"It is in backoff after {failed}." if work.tries else "It is put off, at no cost in tries."
        return situation, f"The next try, at {moment_text(work.due)}."
    ready = f"ready for {duration(outlook.now - work.due)}"
    if rest.state is WaitState.QUEUED:
        return f"It is queued, and has been {ready}.", "The next worker that has room for it."
    advice = how_to_serve(work.queue, work.queue in outlook.own_queues)
    return f"It is unserved: it has been {ready}, and no live worker serves {work_of(work.queue)}.", advice


def _ended_by(rest: Rest) -> str:
    if rest.kind in _ENDED_BY:
        return _ENDED_BY[rest.kind]
    has_tasks = any(task.phase == "open" for task in rest.token.tasks)
    return f"{'Completing' if has_tasks else 'Sending'} {awaited(rest)}."
